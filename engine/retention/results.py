"""Finds out what the runs of a results folder hold, removes what was judged to go, and pins runs."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from msgspec import Raw, Struct, field, msgpack

from engine import derived, log
from engine.errors import FlowError
from engine.files import remove_tree
from engine.permissions import locked, make_shared_folders
from engine.results.captures import unlisted_captures
from engine.results.folder import ACCEPTANCE_PREFIX, PIN, Results
from engine.results.journal import is_held
from engine.results.records import RunHead
from engine.retention.ownership import ForeignRun, Owner, find_foreign_runs
from engine.retention.policy import Item, Verdict
from engine.retention.removal import Remarks, check_removable, log_verdict, size_of
from engine.retention.results_policy import (
    ACCEPTED,
    PINNED,
    RUNNING,
    CaptureFiles,
    GroupVerdicts,
    RunContents,
    RunGroup,
    Runs,
    group_of,
    holding,
)

_INDEX = "retention-4"


def read_runs(results: Results, heads: Sequence[RunHead], *, use_index: bool) -> Runs:
    """Leaves out a run that has gone or cannot be read. With the index, only changed runs are read."""
    index = results.index / _INDEX
    known = (use_index and derived.read(index, msgpack.Decoder(dict[str, RunContents]))) or {}
    runs, has_changed = {}, False
    for head in heads:
        with results.skipping_damaged(head.id):
            stamp = os.stat(f"{results.runs}/{head.id}").st_mtime_ns, head.stamp[1]
            run = known.get(head.id)
            if run is None or run.stamp != stamp:
                run, has_changed = _read_run(results, head.id, stamp), True
            runs[head.id] = run
    if has_changed and use_index:
        derived.write(index, runs)
    return runs


def _read_run(results: Results, run_id: str, stamp: tuple[int, int]) -> RunContents:
    run, folder = results.load(run_id), results.run_folder(run_id)
    # Of a linked run only the link is flow's, and not the logs behind it.
    has_logs = os.path.lexists(folder / "logs") and not folder.is_symlink()
    logs = size_of(f"{folder}/logs") if has_logs else None
    unlisted = unlisted_captures(results, run)
    users_files = results.users_files(run)
    traces = []
    for capture in (*run.captures, *unlisted):
        if files := [name for name in capture.files if _is_trace_file(results, run_id, name)]:
            size = size_of(*(f"{results.root}/{name}" for name in files))
            traces.append(CaptureFiles(capture.step, capture.subject, capture.tracer, files, size))
    return RunContents(
        # These can grow without a change to the run's folder, so no stamp may vouch for them.
        stamp=(0, 0) if run.status == "running" or unlisted else stamp,
        size=max(0, size_of(str(folder)) - (logs or 0)),
        logs=logs,
        traces=traces,
        owner=Owner.of(run),
        pinned=results.is_pinned(run_id),
        accepted=_has_acceptance(folder),
        imported=run.source.startswith("import:"),
        selection=repr(run.targets) if run.partial else "",
        relies_on=Raw(msgpack.encode(run.relies_on)),
        users_file=min(users_files, default=""),
        users_log=_first_log(users_files),
    )


def _is_trace_file(results: Results, run_id: str, name: str) -> bool:
    """A record may come from anywhere, so what it lists counts only if that is a file within `traces/`.

    A benchmark's folder may be a link to anywhere. There, a name must also start with the run's time.
    """
    path = f"{results.root}/{name}"
    if not os.path.lexists(path) or (os.path.isdir(path) and not os.path.islink(path)):
        return False
    tops = [str(results.traces)]
    match name.split("/"):
        case ["traces", benchmark, first, *_] if not benchmark.startswith("."):
            if first.lstrip(".").startswith(f"{run_id.rpartition('_')[0]}_"):
                tops.append(f"{results.traces}/{benchmark}")
    folder = f"{os.path.realpath(os.path.dirname(path))}/"
    return folder.startswith(tuple(f"{os.path.realpath(top)}/" for top in tops))


def _has_acceptance(folder: Path) -> bool:
    return any(name.startswith(ACCEPTANCE_PREFIX) for name in os.listdir(folder))


def _first_log(names: list[str]) -> str:
    return next((name for name in names if name.startswith("logs/")), "")


def listed_traces(runs: Runs) -> Iterator[tuple[str, str]]:
    """Yields each trace file that a run lists, after that run's id."""
    for run_id, run in runs.items():
        yield from ((run_id, name) for trace in run.traces for name in trace.files)


def foreign_runs(
    results: Results,
    heads: Sequence[RunHead],
    runs: Runs,
    workflows: Mapping[RunGroup, Owner],
    adopted: Collection[str] = (),
) -> dict[str, ForeignRun]:
    """Finds, in each of these groups, the runs that are not known to be its workflow's own."""
    owners: dict[RunGroup, dict[str, Owner]] = defaultdict(dict)
    for head in reversed(heads):
        if head.id in runs:
            owners[group_of(head)][head.id] = runs[head.id].owner
    foreign: dict[str, ForeignRun] = {}
    for group, workflow in workflows.items():
        foreign |= find_foreign_runs(owners[group], workflow, results.root, adopted)
    return foreign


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
            with log.ignoring(OSError, while_="writing the text of a pin"):
                marker.write_text("Retention keeps this run, with its logs and traces.\n")


class _Removal(Struct):
    """What is to go of one run."""

    verdicts: list[Verdict[Item]] = field(default_factory=list)
    kinds: set[str] = field(default_factory=set)

    @property
    def trace_files(self) -> list[str]:
        return [name for verdict in self.verdicts for name in verdict.item.files]


def _removals(groups: Sequence[GroupVerdicts]) -> dict[str, _Removal]:
    removals: dict[str, _Removal] = defaultdict(_Removal)
    for group in groups:
        for kind, verdict in group.by_kind():
            if not verdict.keep:
                removals[verdict.item.run].verdicts.append(verdict)
                removals[verdict.item.run].kinds.add(kind)
    return removals


def paths_to_remove(results: Results, groups: Sequence[GroupVerdicts]) -> Iterator[str]:
    for run_id, removal in _removals(groups).items():
        if "run" in removal.kinds:
            yield f"{results.runs}/{run_id}"
        elif "logs" in removal.kinds:
            yield f"{results.runs}/{run_id}/logs"
        yield from (f"{results.root}/{name}" for name in removal.trace_files)


def remove_runs(results: Results, groups: Sequence[GroupVerdicts], runs: Runs, remarks: Remarks) -> bool:
    """Returns whether anything was removed. What has to stay after all has its verdict changed."""
    if removals := _removals(groups):
        _remove_all(results, removals, runs, remarks)
    if log.is_on():
        for group in groups:
            for kind, verdict in group.by_kind():
                log_verdict(
                    verdict, kind, " ".join([verdict.item.run, *verdict.item.group]), verdict.item.size
                )
    return any(not verdict.keep for removal in removals.values() for verdict in removal.verdicts)


def _remove_all(results: Results, removals: dict[str, _Removal], runs: Runs, remarks: Remarks) -> None:
    going = {(run_id, name) for run_id, removal in removals.items() for name in removal.trace_files}
    # Folders that were merged can have two runs that list one file.
    kept_traces = {name for run_id, name in listed_traces(runs) if (run_id, name) not in going}
    untried = dict(removals)
    try:
        with _locked(results):
            for run_id, removal in removals.items():
                del untried[run_id]
                try:
                    _remove(results, run_id, removal, kept_traces)
                except FileNotFoundError:
                    continue  # Another gc was quicker.
                except OSError as error:
                    remarks.give_up(removal.verdicts, error)
            remove_tree(_trash(results))
    except PermissionError as error:
        remarks.give_up([verdict for removal in untried.values() for verdict in removal.verdicts], error)


def _trash(results: Results) -> Path:
    """Each user has their own, since a killed gc leaves it behind."""
    return results.runs / f".trash-{os.geteuid()}"


def _reason_to_spare(results: Results, run_id: str, kinds: set[str]) -> str:
    """Looks once more, now that nothing can be pinned."""
    folder = results.run_folder(run_id)
    if os.path.lexists(folder / PIN):
        return PINNED
    if "run" in kinds and _has_acceptance(folder):
        return ACCEPTED
    if not all(os.access(path, os.R_OK, follow_symlinks=False) for path in folder.iterdir()):
        return "some of its files cannot be read"
    users_files = results.users_files(results.load(run_id))
    if "run" in kinds and users_files:
        return holding(users_files[0])
    if "logs" in kinds and (name := _first_log(users_files)):
        return holding(name)
    return RUNNING if is_held(folder) else ""


def _remove(results: Results, run_id: str, removal: _Removal, kept_traces: set[str]) -> None:
    """Removes all of it or, as far as permissions tell beforehand, none."""
    folder = results.run_folder(run_id)
    if reason := _reason_to_spare(results, run_id, removal.kinds):
        for verdict in removal.verdicts:
            verdict.keep, verdict.reason = True, reason
        return
    names = (name for name in removal.trace_files if name not in kept_traces)
    traces = [results.root / name for name in names if _is_trace_file(results, run_id, name)]
    # The record stands for the right to touch the folder, which tells the index of the change.
    within = [folder / "run.json", folder / "logs"] if "logs" in removal.kinds else [folder / "run.json"]
    check_removable(map(str, [*([folder] if "run" in removal.kinds else within), *traces]))
    for path in traces:
        path.unlink(missing_ok=True)
        _remove_empty_folders(path.parent, below=results.traces)
    if "run" in removal.kinds:
        # Last, since only its record tells which traces are its own. In one step, so that no reader
        # finds half a run.
        make_shared_folders(_trash(results))
        folder.rename(_trash(results) / os.urandom(8).hex())
        return
    if "logs" in removal.kinds:
        remove_tree(folder / "logs")
    os.utime(folder)


def _remove_empty_folders(folder: Path, below: Path) -> None:
    with suppress(OSError):  # It ends at the first that is not empty.
        while below in folder.parents:
            folder.rmdir()
            folder = folder.parent
