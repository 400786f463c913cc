"""Finds and removes what killed commands have left in a results folder, and that no run's record lists.

A thing is taken only if it has a name that flow gives, and has long been untouched: its writer may be
alive on another host.
"""

import fcntl
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from engine.files import remove_tree
from engine.results.captures import files_of
from engine.results.folder import DamagedFile, Results
from engine.results.journal import EVENTS
from engine.retention.ledger import Ledger
from engine.retention.marks import STAGED_FILE
from engine.retention.removal import check_removable
from engine.retention.sizes import last_change
from engine.store.locks import try_lock

_DAY = 86400
_RESUMABLE_SECONDS = 30 * _DAY

_RUN_ID = re.compile(r"\d{8}_\d{6}_[0-9a-f]{6}")
_STAGING_FOLDER = re.compile(r"\.(pulling|doctor)-[a-z0-9_]{8}")
_STAGED_COPY = re.compile(r"\.publishing-[0-9a-f]{8}")
_TRASH = re.compile(r"\.trash(-\d+)?")
_IN_TRASH = re.compile(r"[0-9a-f]{16}")
_BISECTION = re.compile(r"[0-9a-f]{12}")
_CLAIM = re.compile(r"\.(?P<prefix>(?P<time>\d{8}_\d{6})_.+\.\d+\..+)\.claim")


class Leftover(Struct):
    paths: list[Path]
    """In the order of removal. The last one names it."""
    reason: str
    quiet_seconds: float = _DAY
    """For how long it must have been untouched."""
    size: int = 0
    keep: bool = False


class _Bisection(Struct):
    finished: bool = False


def find_leftovers(results: Results, ledger: Ledger, now: float) -> list[Leftover]:
    found = (
        *_staged(results),
        *_publishing(results),
        *_trash(results),
        *_unrecorded_runs(results),
        *_claimed_traces(results, ledger),
        *_bisections(results),
    )
    return [each for each in found if now - last_change(map(str, each.paths)) >= each.quiet_seconds]


def remove_leftovers(leftovers: Sequence[Leftover]) -> list[Exception]:
    """Returns what went wrong, and marks what stays for that reason."""
    problems: list[Exception] = []
    for leftover in (each for each in leftovers if not each.keep):
        try:
            check_removable(map(str, leftover.paths))
            for path in leftover.paths:
                remove_tree(path)
        except OSError as error:
            problems.append(error)
            leftover.keep, leftover.reason = True, f"it cannot be removed: {error.strerror}"
    return problems


def _within(folder: Path) -> list[Path]:
    """Nothing in a folder that cannot be read is known to be a leftover."""
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _named(folder: Path, name: re.Pattern[str]) -> list[Path]:
    return [path for path in _within(folder) if name.fullmatch(path.name)]


def _staged(results: Results) -> Iterator[Leftover]:
    flat = results.report, results.report / "page", results.packages
    files = [file for folder in flat for file in _named(folder, STAGED_FILE)]
    for tree in (results.index, results.runs, results.report / "data", results.root / "bisections"):
        for folder, folders, names in os.walk(tree):
            folders[:] = [name for name in folders if name != "logs" and not _TRASH.fullmatch(name)]
            files += [Path(folder, name) for name in names if STAGED_FILE.fullmatch(name)]
    yield from (Leftover([file], "it was never written to its end") for file in files)
    yield from (
        Leftover([path], "a killed command left it") for path in _named(results.root, _STAGING_FOLDER)
    )


def _publishing(results: Results) -> list[Leftover]:
    staging = results.root / ".publishing"
    with suppress(OSError), open(staging / "lock", "rb") as lock:
        if try_lock(lock.fileno(), fcntl.LOCK_SH):
            # The last two are where earlier releases staged.
            copies = [*_named(results.published, _STAGED_COPY), staging / "new", staging / "old"]
            return [Leftover([path], "a killed run was publishing it") for path in copies if path.exists()]
    return []


def _trash(results: Results) -> Iterator[Leftover]:
    for trash in _named(results.runs, _TRASH):
        yield from (Leftover([path], "its removal was cut short", 0) for path in _named(trash, _IN_TRASH))


def _unrecorded_runs(results: Results) -> Iterator[Leftover]:
    for folder in _named(results.runs, _RUN_ID):
        with suppress(OSError, DamagedFile):
            names = {name for name in os.listdir(folder) if not STAGED_FILE.fullmatch(name)}
            if "run.json" in names or results.is_running(folder.name):
                continue
            if _holds_nothing(folder, names):
                yield Leftover([folder], "its run was killed before it began")
            elif names == {"measurements.json"}:
                yield Leftover([folder], "its import was killed", _RESUMABLE_SECONDS)
            else:
                yield Leftover([folder], "it has no run.json, but holds other files", keep=True)


def _holds_nothing(run_folder: Path, names: set[str]) -> bool:
    return (
        names <= {"logs", ".running", EVENTS}
        and not ("logs" in names and os.listdir(run_folder / "logs"))
        and not (EVENTS in names and (run_folder / EVENTS).stat().st_size)
    )


def _claimed_traces(results: Results, ledger: Ledger) -> Iterator[Leftover]:
    """The files of a claim that no run has a note of. Their names tell only the time of their run."""
    listed = {name for holdings in ledger.values() for trace in holdings.traces for name in trace.files}
    protected = [
        run.name
        for run in _named(results.runs, _RUN_ID)
        if run.name not in ledger or ledger[run.name].pinned or results.is_running(run.name)
    ]
    for path in (path for folder in _within(results.traces) for path in _within(folder)):
        claim = _CLAIM.fullmatch(path.name)
        if claim and not any(run.startswith(claim["time"]) for run in protected):
            with suppress(OSError):
                paths = [*files_of(path.with_name(claim["prefix"])), path]
                if listed.isdisjoint(os.path.relpath(file, results.root) for file in paths):
                    yield Leftover(paths, "a killed run was tracing into it")


def _bisections(results: Results) -> Iterator[Leftover]:
    for folder in _named(results.root / "bisections", _BISECTION):
        with suppress(OSError, msgspec.DecodeError, DamagedFile):
            yield from _of_bisection(Results(results.root, folder / "runs"), folder / "bisection.json")


def _of_bisection(samples: Results, state: Path) -> Iterator[Leftover]:
    runs = _named(samples.runs, _RUN_ID)
    if any(samples.is_running(run.name) for run in runs):
        return
    is_finished = state.exists() and msgspec.json.decode(state.read_bytes(), type=_Bisection).finished
    own = {state, samples.runs, *runs}
    if not is_finished and own.issuperset([*_within(state.parent), *_within(samples.runs)]):
        yield Leftover([state.parent], "its bisection was not resumed for 30 days", _RESUMABLE_SECONDS)
    yield from _unrecorded_runs(samples)
    for run in runs:
        if (run / "run.json").exists() and samples.load(run.name).status == "interrupted":
            yield Leftover([run], "its bisection was killed in this sample")
