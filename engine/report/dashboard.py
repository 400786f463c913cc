"""Writes the static dashboard into the results folder, and keeps it up to date with the least work."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path

from msgspec import Struct

from engine import __version__
from engine.errors import FlowError
from engine.files import write_atomically
from engine.report.datafiles import keep_only, read_data, short_digest, write_data
from engine.results.folder import DamagedFile, Results
from engine.results.records import RunHead, RunRecord

_PAGE = Path(__file__).parent / "page"
_DATA_FORMAT = 1
"""The data files are derived, so a change to their shape only needs a new number here."""


class _Run(Struct, kw_only=True):
    """A line of the list of runs."""

    id: str
    workflow: str
    label: str
    scope: str
    host: str
    timestamp: datetime
    status: str
    seconds: float
    measured: bool
    partial: bool
    headline: str
    version: str
    """It changes whenever the run's data files must."""


class _Runs(Struct):
    runs: list[_Run]
    damaged: list[str]


def write(results: Results, live: RunRecord | None = None) -> Path:
    """Returns the page. `live` is the run that asks, whose record on disk is behind."""
    results.report.mkdir(parents=True, exist_ok=True)
    with _locked(results.report):
        return _update(results, live, with_history=True)


def refresh(results: Results) -> None:
    """Tells a dashboard that exists how its last run ended, and what retention then removed."""
    if (results.report / "index.html").exists():
        with _locked(results.report):
            _update(results, None, with_history=False)


def _update(results: Results, live: RunRecord | None, *, with_history: bool) -> Path:
    data = results.report / "data"
    (data / "runs").mkdir(parents=True, exist_ok=True)
    before = read_data(data / "runs.js", _Runs)
    known = {run.id: run for run in before.runs} if before else {}
    runs = list(_write_runs(results, data / "runs", known, live))
    is_behind = any(
        run.measured and (run.id not in known or not known[run.id].version.startswith(_release()))
        for run in runs
    )
    if with_history or is_behind:
        from engine.report.history_data import write_history

        write_history(results, data)
    traces = [str(path.relative_to(results.root)) for path in results.traces.rglob("*")]
    write_data(data / "traces.js", traces)
    # Last, so that an update that is cut short is done again.
    write_data(data / "runs.js", _Runs(runs, [error.problem for error in results.damaged.values()]))
    keep_only(data / "runs", {run.id for run in runs})
    return _copy_page(results.report)


def _write_runs(
    results: Results, folder: Path, known: dict[str, _Run], live: RunRecord | None
) -> Iterator[_Run]:
    for head in results.heads():
        try:
            version = _version(results, head)
            run = known.get(head.id)
            if not run or run.version != version or not (folder / head.id).is_dir():
                record = live if live and live.id == head.id else results.load(head.id)
                run = _write_run(results, record, folder / head.id, version)
            yield run
        except DamagedFile as error:
            results.damaged[head.id] = error
        except FileNotFoundError:
            if results.run_folder(head.id).exists():
                raise  # Otherwise retention took it just now.


def _release() -> str:
    return f"{__version__}-{_DATA_FORMAT}-"


def _version(results: Results, head: RunHead) -> str:
    with os.scandir(results.run_folder(head.id)) as entries:
        stamps = sorted((entry.name, entry.stat().st_mtime_ns) for entry in entries if entry.name[0] != ".")
    return _release() + short_digest(stamps, head.status, head.status == "running" and time.time())


def _write_run(results: Results, run: RunRecord, folder: Path, version: str) -> _Run:
    from engine.report.run_data import write_run
    from engine.report.story import tell

    story = tell(results, run)
    write_run(results, story, folder)
    return _Run(
        id=run.id,
        workflow=run.workflow,
        label=run.label,
        scope=short_digest(run.workflow, run.label),
        host=run.host,
        timestamp=run.timestamp,
        status=run.status,
        seconds=run.seconds,
        measured=bool(story.measurements.benchmarks),
        partial=run.partial,
        headline=story.headline,
        version=version,
    )


def _copy_page(report: Path) -> Path:
    plotly = find_spec("plotly")
    if not plotly or not plotly.origin:
        raise FlowError("the dashboard needs the Python package plotly", "install flow with its dependencies")
    (report / "page").mkdir(exist_ok=True)
    parts = [path for path in _PAGE.iterdir() if path.name != "index.html"]
    for source in [*parts, Path(plotly.origin).parent / "package_data" / "plotly.min.js"]:
        _copy(source, report / "page" / source.name)
    _copy(_PAGE / "index.html", report / "index.html")
    return report / "index.html"


def _copy(source: Path, target: Path) -> None:
    content = source.read_bytes()
    with suppress(FileNotFoundError):
        if target.read_bytes() == content:
            return
    write_atomically(target, content)


@contextmanager
def _locked(report: Path) -> Iterator[None]:
    with open(report / ".lock", "ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
