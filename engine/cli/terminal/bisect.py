"""What `flow bisect` says as it goes, and at its end."""

import math
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from statistics import median
from typing import Any, TextIO

from engine.cli.terminal.progress import ProgressPrinter
from engine.commands.against.bisect import Bisection
from engine.commands.against.commits import Commit
from engine.commands.against.sampler import BisectState
from engine.commands.against.search import CommitTrial
from engine.execute.context import Observer
from engine.measure.comparison import Change
from engine.measure.units import format_change, format_interval, format_value
from engine.quantities import counted
from engine.report.evidence import repository_page
from engine.results.logs import printable
from engine.results.records import StepRecord
from engine.session.planning import Plan

_LISTED = 20
_MOST_OF_IT = 0.6
"""Below this share of the ends' difference, a commit is said to explain only a part."""


class _Build(ProgressPrinter):
    """Shows a commit's first run. Only failures, waits and new warnings leave a line."""

    def __init__(self, plan: Plan, warned: set[str]) -> None:
        super().__init__(plan, sys.stderr)
        self._warned = warned

    def started(self, step_id: str, why: list[str], log: Path) -> None:
        if sys.stderr.isatty():
            super().started(step_id, why, log)

    def finished(self, step: StepRecord) -> None:
        super().finished(step if step.status == "failed" else StepRecord(step.id, "cached"))

    def warned(self, text: str) -> None:
        kind = "".join(filter(str.isalpha, text))
        if kind not in self._warned:
            self._warned.add(kind)
            super().warned(text)


class Narrator:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._warned: set[str] = set()

    def close(self) -> None:
        self._status("")

    def building(self, plan: Plan) -> AbstractContextManager[Observer]:
        self._status("")
        return _Build(plan, self._warned)

    def sampling(self, number: int) -> None:
        self._status(f"measuring, round {number}")

    def waiting(self, for_what: str) -> None:
        if for_what not in self._warned:
            self._warned.add(for_what)
            self.noted(f"waiting for {for_what}")

    def noted(self, text: str) -> None:
        self._status("")
        print(printable(text), file=self._stream, flush=True)

    def compared_ends(self, state: BisectState, ends: Change) -> None:
        rounds = counted(len(state.rounds_of([state.good, state.bad])), "round")
        self.noted(
            f"ends     {state.metric} {_change(ends)}: {_values(state, state.good, state.bad)}, {rounds}"
        )

    def tried(self, state: BisectState, trial: CommitTrial, commit: Commit) -> None:
        if trial.side == "skipped":
            note = state.skipped.get(trial.commit, "")
        else:
            unsure = "" if trial.sure else ", between the ends"
            note = f"{format_change(trial.ratio)} in {counted(trial.rounds, 'round')}{unsure}"
        self.noted(f"{trial.side:8} {trial.commit[:10]} {commit.subject[:50]} ({note})")

    def _status(self, text: str) -> None:
        if self._stream.isatty():
            print(f"\r\x1b[K{text}", end="", file=self._stream, flush=True)


def _change(change: Change) -> str:
    if change.low is None or change.high is None:
        return format_change(change.ratio)
    return f"{format_change(change.ratio)} (99% interval {format_interval(change.low, change.high)})"


def _values(state: BisectState, old: str, new: str) -> str:
    before, after = map(median, zip(*state.rounds_of([old, new]), strict=True))
    return " → ".join(
        format_value(value, state.unit or "", like=before or after) for value in (before, after)
    )


def conclusion(bisection: Bisection, threshold: float) -> Iterator[str]:
    result, commits = bisection.result, bisection.commits
    subject = f"{bisection.benchmark}: {bisection.state.metric}"
    ends, step = result.ends, result.step
    if result.status == "same":
        yield f"The two ends do not differ by {threshold * 100:g}% or more: {subject} {_change(ends)}."
        yield "If a run showed a change, look at what else changed: packages, other repositories, the host."
    if result.status == "unsure":
        yield f"The two ends do not differ by more than their noise: {subject} {_change(ends)}."
        yield "Raise --max-rounds, or quieten the machine: `flow doctor` says how."
    if step is None:
        return
    got_worse = (ends.sign > 0) == (bisection.state.better == "lower")
    first = "first bad commit" if got_worse else "first commit that is better"
    if result.status == "unconfirmed":
        yield f"No one commit accounts for the change of {format_change(ends.ratio)}."
        yield f"The search led to {commits[-1].commit[:10]}, which measured afresh gives {_change(step)}."
        yield "The change may be spread over many commits, or the machine may be too noisy."
        return
    if result.status == "ambiguous":
        yield f"The {first} is one of these {len(commits)}, of which only the last can be measured:"
        yield from (f"  {commit.commit[:10]} {commit.subject}" for commit in commits[:_LISTED])
        if len(commits) > _LISTED:
            yield f"  and {len(commits) - _LISTED:,} more"
    else:
        yield f"The {first} is {commits[0].commit}"
        yield f"  {commits[0].subject}"
        yield f"  {commits[0].author}, {commits[0].date[:10]}"
        if page := repository_page(bisection.url):
            yield f"  {page}/commit/{commits[0].commit}"
    values = _values(bisection.state, result.last_good, commits[-1].commit)
    yield f"{subject} {_change(step)} against {result.last_good[:10]}: {values}"
    if _is_only_part(step, ends):
        yield f"That is only a part of the ends' {format_change(ends.ratio)}: other commits add to it."


def _is_only_part(step: Change, ends: Change) -> bool:
    if not (step.low and step.high and ends.ratio) or min(step.low, ends.ratio) < 0:
        return False
    return max(math.log(bound) / math.log(ends.ratio) for bound in (step.low, step.high)) < _MOST_OF_IT


def document(bisection: Bisection) -> dict[str, Any]:
    state, result = bisection.state, bisection.result

    def interval(change: Change | None) -> dict[str, float | None]:
        return {key: change and getattr(change, key) for key in ("ratio", "low", "high")}

    return {
        "status": result.status,
        "commit": result.candidates[0] if result.status == "found" else None,
        **interval(result.step),
        "last_good": result.last_good or None,
        "candidates": bisection.commits,
        "benchmark": bisection.benchmark,
        "metric": state.metric,
        "better": state.better,
        "url": bisection.url,
        "good": state.good,
        "bad": state.bad,
        "ends": interval(result.ends),
        "trials": result.trials,
        "skipped": state.skipped,
        "folder": bisection.folder,
    }
