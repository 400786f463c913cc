"""Removes from a results folder what was judged to go, and pins runs against that."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from msgspec import Struct, field

from engine.errors import FlowError
from engine.files import remove_tree
from engine.permissions import locked, make_shared_folders
from engine.results.folder import Results
from engine.retention.ledger import Ledger, is_trace_file
from engine.retention.marks import PIN, is_held, is_readable, marks, users_file, users_log
from engine.retention.policy import Verdict
from engine.retention.removal import check_removable
from engine.retention.runs import Judged
from engine.retention.sizes import names_in


def _locked(results: Results) -> AbstractContextManager[None]:
    return locked(results.index / "retention.lock", results.check_stopped)


def set_pinned(results: Results, run_id: str, pinned: bool) -> None:
    marker = results.run_folder(run_id) / PIN
    with _locked(results):
        if not marker.parent.is_dir():
            raise FlowError(f"retention has just removed run {run_id}")
        if not pinned:
            marker.unlink(missing_ok=True)
        elif not marker.exists():
            marker.touch()
            # The empty file pins already. The text is for ways of copying a folder that drop empty files.
            with suppress(OSError):
                marker.write_text("Retention keeps this run, with its logs and traces.\n")


def doomed_paths(results: Results, judged: Sequence[Judged]) -> Iterator[str]:
    for line in judged:
        runs = {verdict.item.run for verdict in line.runs if not verdict.keep}
        yield from (f"{results.runs}/{run}" for run in runs)
        yield from (
            f"{results.runs}/{v.item.run}/logs" for v in line.logs if not (v.keep or v.item.run in runs)
        )
        yield from (f"{results.root}/{name}" for v in line.traces if not v.keep for name in v.item.files)


def prune(results: Results, judged: Sequence[Judged], ledger: Ledger) -> list[Exception]:
    """Returns what went wrong. What has to stay after all has its verdict changed."""
    pruner = _Pruner(results, judged, ledger)
    try:
        with _locked(results):
            for line in judged:
                for run_id, doomed in _by_run(line).items():
                    pruner.prune(run_id, doomed)
            remove_tree(pruner.trash)
    except PermissionError as error:
        pruner.problems.append(error)
        for line in judged:
            for run_id, doomed in _by_run(line).items():
                if run_id not in pruner.done:
                    doomed.keep(f"it cannot be removed: {error.strerror}")
    return pruner.problems


class _Doomed(Struct):
    """What is to go of one run."""

    run: Verdict | None = None
    logs: Verdict | None = None
    traces: list[Verdict] = field(default_factory=list)

    def keep(self, reason: str) -> None:
        for verdict in filter(None, (self.run, self.logs, *self.traces)):
            verdict.keep, verdict.reason = True, reason


def _by_run(line: Judged) -> dict[str, _Doomed]:
    doomed: dict[str, _Doomed] = defaultdict(_Doomed)
    for verdict in line.runs:
        if not verdict.keep:
            doomed[verdict.item.run].run = verdict
    for verdict in line.logs:
        if not verdict.keep:
            doomed[verdict.item.run].logs = verdict
    for verdict in line.traces:
        if not verdict.keep:
            doomed[verdict.item.run].traces.append(verdict)
    return doomed


class _Pruner:
    def __init__(self, results: Results, judged: Sequence[Judged], ledger: Ledger) -> None:
        self.problems: list[Exception] = []
        self.done: set[str] = set()
        # One for each user, since a killed collection leaves it behind.
        self.trash = results.runs / f".trash-{os.geteuid()}"
        self._results = results
        going = {
            (v.item.run, name) for line in judged for v in line.traces if not v.keep for name in v.item.files
        }
        # Folders that were merged can have two runs that list one file.
        self._kept_files = {
            name
            for run, holdings in ledger.items()
            for trace in holdings.traces
            for name in trace.files
            if (run, name) not in going
        }

    def prune(self, run_id: str, doomed: _Doomed) -> None:
        try:
            if reason := self._reason_to_spare(run_id, doomed):
                doomed.keep(reason)
            else:
                self._remove(run_id, doomed)
        except FileNotFoundError:
            pass  # Another collection was quicker.
        except OSError as error:
            self.problems.append(error)
            doomed.keep(f"it cannot be removed: {error.strerror}")
        self.done.add(run_id)

    def _reason_to_spare(self, run_id: str, doomed: _Doomed) -> str:
        """Looks once more, now that nothing can be pinned."""
        folder = str(self._results.run_folder(run_id))
        pinned, accepted = marks(folder)
        if pinned or (doomed.run and accepted):
            return "pinned" if pinned else "a level was accepted in it"
        if not is_readable(folder):
            return "some of its files cannot be read"
        if name := (doomed.run and users_file(folder)) or (doomed.logs and users_log(folder)):
            return f"it holds {name}, which flow did not write"
        return "running" if is_held(folder) else ""

    def _remove(self, run_id: str, doomed: _Doomed) -> None:
        """All of it or, as far as permissions tell, none."""
        results, folder = self._results, self._results.run_folder(run_id)
        names = (name for verdict in doomed.traces for name in verdict.item.files)
        traces = [
            results.root / n for n in names if n not in self._kept_files and is_trace_file(results, run_id, n)
        ]
        # The record stands for the right to change the folder, by which the ledger is told.
        within = [folder / "run.json", folder / "logs"] if doomed.logs else [folder / "run.json"]
        check_removable(map(str, [*([folder] if doomed.run else within), *traces]))
        for path in traces:
            path.unlink(missing_ok=True)
            self._remove_empty_folders(path.parent)
        if doomed.run:
            # Last, since only its record tells which traces are its own. In one step, so that no reader
            # finds half a run.
            make_shared_folders(self.trash)
            folder.rename(self.trash / os.urandom(8).hex())
            return
        if doomed.logs:
            remove_tree(folder / "logs")
        os.utime(folder)

    def _remove_empty_folders(self, folder: Path) -> None:
        with suppress(OSError):
            while self._results.traces in folder.parents and not names_in(folder):
                folder.rmdir()
                folder = folder.parent
