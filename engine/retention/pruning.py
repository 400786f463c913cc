"""Removes from a results folder what was judged to go, and pins runs against that."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from engine.errors import FlowError, describe
from engine.files import remove_tree
from engine.results.folder import Results
from engine.results.permissions import locked, make_folder
from engine.retention.ledger import is_trace_file
from engine.retention.marks import PIN, is_held, marks
from engine.retention.policy import Verdict
from engine.retention.runs import Judged, Ledger
from engine.retention.sizes import names_in


def _locked(results: Results) -> AbstractContextManager[None]:
    return locked(results.index / "retention.lock", results.check_stopped)


def set_pinned(results: Results, run_id: str, pinned: bool) -> None:
    marker = results.run_folder(run_id) / PIN
    with _locked(results):
        if not marker.parent.is_dir():
            raise FlowError(f"retention has just removed run {run_id}")
        if pinned:
            # Not empty, since some ways of copying a folder drop empty files.
            marker.write_text("Retention keeps this run, with its logs and traces.\n")
        else:
            marker.unlink(missing_ok=True)


def doomed_paths(results: Results, judged: Sequence[Judged]) -> Iterator[str]:
    for line in judged:
        runs = {verdict.item.run for verdict in line.runs if not verdict.keep}
        yield from (f"{results.runs}/{run}" for run in runs)
        yield from (
            f"{results.runs}/{v.item.run}/logs" for v in line.logs if not (v.keep or v.item.run in runs)
        )
        yield from (f"{results.root}/{name}" for v in line.traces if not v.keep for name in v.item.files)


def prune(results: Results, judged: Sequence[Judged], ledger: Ledger) -> list[str]:
    """Returns what went wrong. What has to stay after all has its verdict changed."""
    with _locked(results):
        pruner = _Pruner(results, judged, ledger)
        for line in judged:
            # A run goes last, since only its record tells which traces are its own.
            steps = (line.traces, pruner.trace), (line.logs, pruner.logs), (line.runs, pruner.run)
            for verdicts, remove in steps:
                for verdict in verdicts:
                    if not verdict.keep and not pruner.spares(verdict, whole=verdicts is line.runs):
                        with pruner.reporting(verdict):
                            remove(verdict)
        try:
            remove_tree(pruner.trash)
        except OSError as error:
            pruner.problems.append(f"cannot remove {describe(error)}")
    return pruner.problems


class _Pruner:
    def __init__(self, results: Results, judged: Sequence[Judged], ledger: Ledger) -> None:
        self.problems: list[str] = []
        self.trash = results.runs / ".trash"
        self._results = results
        self._stuck: set[str] = set()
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

    def spares(self, verdict: Verdict, *, whole: bool) -> bool:
        """Looks once more, now that nothing can be pinned. True also if the run has gone already."""
        folder = str(self._results.run_folder(verdict.item.run))
        try:
            pinned, accepted = marks(folder)
        except FileNotFoundError:
            return True
        if pinned or (whole and accepted):
            verdict.keep, verdict.reason = True, "pinned" if pinned else "a level was accepted in it"
        elif is_held(folder):
            verdict.keep, verdict.reason = True, "running"
        elif whole and verdict.item.run in self._stuck:
            verdict.keep, verdict.reason = True, "some of its files cannot be removed"
        return verdict.keep

    @contextmanager
    def reporting(self, verdict: Verdict) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._stuck.add(verdict.item.run)
            self.problems.append(f"cannot remove {describe(error)}")
            verdict.keep, verdict.reason = True, f"it cannot be removed: {error.strerror}"

    def trace(self, verdict: Verdict) -> None:
        results = self._results
        for name in verdict.item.files:
            if name not in self._kept_files and is_trace_file(results, name):
                (results.root / name).unlink(missing_ok=True)
                self._remove_empty_folders((results.root / name).parent)
        # This tells the ledger.
        os.utime(results.run_folder(verdict.item.run))

    def _remove_empty_folders(self, folder: Path) -> None:
        with suppress(OSError):
            while self._results.traces in folder.parents and not names_in(folder):
                folder.rmdir()
                folder = folder.parent

    def logs(self, verdict: Verdict) -> None:
        remove_tree(self._results.run_folder(verdict.item.run) / "logs")

    def run(self, verdict: Verdict) -> None:
        # In one step, so that no reader finds half a run.
        make_folder(self.trash)
        self._results.run_folder(verdict.item.run).rename(self.trash / os.urandom(8).hex())
