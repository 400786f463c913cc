"""What `flow bisect` says as it goes, and at its end."""

import math
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager
from statistics import median
from typing import Any, Self, TextIO

from engine.actions.git.mirrors import without_credentials
from engine.cli.terminal.progress import ProgressPrinter
from engine.commands.against.bisect import Bisection, Listener
from engine.commands.against.search import Outcome, Trial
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
    """A commit's first run. Only failures, waits and new warnings leave a line."""

    def __init__(self, plan: Plan, warned: set[str]) -> None:
        super().__init__(plan, sys.stderr)
        self._warned = warned

    def started(self, *event: Any) -> None:
        if sys.stderr.isatty():
            super().started(*event)

    def finished(self, step: StepRecord) -> None:
        super().finished(step if step.status == "failed" else StepRecord(step.id, "cached"))

    def warned(self, text: str) -> None:
        kind = "".join(filter(str.isalpha, text))
        if kind not in self._warned:
            self._warned.add(kind)
            super().warned(text)


class Narrator(Listener):
    _bisection: Bisection

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._warned: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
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

    def began(self, bisection: Bisection) -> None:
        self._bisection, state = bisection, bisection.state
        count = len(bisection.line(state.good, state.bad))
        span = f"{counted(count, 'commit')}, {state.good[:10]}..{state.bad[:10]}"
        self.noted(f"bisecting {bisection.target.benchmark.name} over {span}")

    def compared_ends(self, ends: Change) -> None:
        state = self._bisection.state
        rounds = state.rounds[f"{state.good} {state.bad}"]
        values = _values(self._bisection, state.good, state.bad)
        self.noted(f"ends     {state.metric} {_change(ends)}: {values}, {counted(len(rounds), 'round')}")

    def tried(self, trial: Trial) -> None:
        bisection = self._bisection
        if trial.side == "skipped":
            note = bisection.state.skipped.get(trial.commit, "")
        else:
            unsure = "" if trial.sure else ", between the ends"
            note = f"{format_change(trial.ratio)} in {counted(trial.rounds, 'round')}{unsure}"
        subject = bisection.repository.describe(trial.commit).subject
        self.noted(f"{trial.side:8} {trial.commit[:10]} {subject[:50]} ({note})")

    def _status(self, text: str) -> None:
        if self._stream.isatty():
            print(f"\r\x1b[K{text}", end="", file=self._stream, flush=True)


def _change(change: Change) -> str:
    if change.low is None or change.high is None:
        return format_change(change.ratio)
    return f"{format_change(change.ratio)} (99% interval {format_interval(change.low, change.high)})"


def _values(bisection: Bisection, old: str, new: str) -> str:
    before, after = map(median, zip(*bisection.state.rounds[f"{old} {new}"], strict=True))
    return " → ".join(
        format_value(value, bisection.state.unit or "", like=before or after) for value in (before, after)
    )


def _got_worse(bisection: Bisection, ends: Change) -> bool:
    return (ends.sign > 0) == (bisection.better == "lower")


def conclusion(bisection: Bisection, outcome: Outcome, threshold: float) -> Iterator[str]:
    return map(printable, _conclusion(bisection, outcome, threshold))


def _conclusion(bisection: Bisection, outcome: Outcome, threshold: float) -> Iterator[str]:
    subject = f"{bisection.target.benchmark.name}: {bisection.state.metric}"
    ends, step = outcome.ends, outcome.step
    if outcome.status == "same":
        yield f"The two ends do not differ by {threshold * 100:g}% or more: {subject} {_change(ends)}."
        yield "If a run showed a change, look at what else changed: packages, other repositories, the host."
    if outcome.status == "unsure":
        yield f"The two ends do not differ by more than their noise: {subject} {_change(ends)}."
        yield "Raise --max-rounds, or quieten the machine: `flow doctor` says how."
    if step is None:
        return
    commits = [bisection.repository.describe(commit) for commit in outcome.candidates]
    first = "first bad commit" if _got_worse(bisection, ends) else "first commit that is better"
    if outcome.status == "unconfirmed":
        yield f"No one commit accounts for the change of {format_change(ends.ratio)}."
        yield f"The search led to {commits[-1].commit[:10]}, which measured afresh gives {_change(step)}."
        yield "The change may be spread over many commits, or the machine may be too noisy."
        return
    if outcome.status == "ambiguous":
        yield f"The {first} is one of these {len(commits)}, of which only the last can be measured:"
        yield from (f"  {commit.commit[:10]} {commit.subject}" for commit in commits[:_LISTED])
        yield from [f"  and {len(commits) - _LISTED:,} more"] * (len(commits) > _LISTED)
    else:
        yield f"The {first} is {commits[0].commit}"
        yield f"  {commits[0].subject}"
        yield f"  {commits[0].author}, {commits[0].date[:10]}"
        if page := repository_page(bisection.target.url):
            yield f"  {page}/commit/{commits[0].commit}"
    values = _values(bisection, outcome.last_good, commits[-1].commit)
    yield f"{subject} {_change(step)} against {outcome.last_good[:10]}: {values}"
    if _is_only_part(step, ends):
        yield f"That is only a part of the ends' {format_change(ends.ratio)}: other commits add to it."


def _is_only_part(step: Change, ends: Change) -> bool:
    if not (step.low and step.high and ends.ratio) or min(step.low, ends.ratio) < 0:
        return False
    return max(math.log(bound) / math.log(ends.ratio) for bound in (step.low, step.high)) < _MOST_OF_IT


def document(bisection: Bisection, outcome: Outcome) -> dict[str, Any]:
    state = bisection.state

    def interval(change: Change | None) -> dict[str, float | None]:
        return {key: change and getattr(change, key) for key in ("ratio", "low", "high")}

    return {
        "status": outcome.status,
        "commit": outcome.candidates[0] if outcome.status == "found" else None,
        **interval(outcome.step),
        "last_good": outcome.last_good or None,
        "candidates": [bisection.repository.describe(commit) for commit in outcome.candidates],
        "benchmark": bisection.target.benchmark.name,
        "metric": state.metric,
        "better": state.better,
        "url": without_credentials(bisection.target.url),
        "good": state.good,
        "bad": state.bad,
        "ends": interval(outcome.ends),
        "trials": [
            {key: getattr(trial, key) for key in ("commit", "side", "rounds", "ratio", "sure")}
            for trial in outcome.trials
        ],
        "skipped": state.skipped,
        "folder": bisection.folder,
    }
