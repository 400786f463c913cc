"""Tells which steps failed in the same way, so that their error is shown once."""

import re
from pathlib import Path

from engine.results.folder import Results
from engine.results.logs import tail
from engine.results.records import RunRecord, StepRecord

LOG_LINES = 20
_MOST_COMPARED = 50
"""A failure is compared with only this many groups, or thousands of them would take quadratic time."""
# Patterns as text, so that a run without failures compiles none.
_NAME = r"[^\W_]+"
_TOKEN = r"[^\W_]+|\S"
_RUN_HEADING = r"flow: .*, (?:run \d+|which failed:)"
_REST_OF_PATH = r"""/[^\s'"`:;()]+"""
_PID = r"""(?x)
    \b(?i:pid|tid|process|thread)[ =:\#]*\d+ | \[\d+\](?=:\ ) | ==\d+==
    | (?<=\d:)\ +\d+(?=\ [A-Z])  # as bash reports a death
    """


class Failure:
    """A failed step's error and the end of its log, less what flow itself makes differ between steps."""

    def __init__(self, step: StepRecord, log: str | None, own_paths: str) -> None:
        self.step = step
        lines = tail(log, LOG_LINES) if log else []
        # A benchmark's log begins with its good runs, whose figures differ.
        headings = [at for at, line in enumerate(lines) if re.fullmatch(_RUN_HEADING, line)]
        self._error = _tokens(step.error, step.id, own_paths)
        self._log = _tokens("\n".join(lines[headings[-1] + 1 :] if headings else lines), step.id, own_paths)
        self._names = set(re.findall(_NAME, step.id))
        # In an error, an exit status that happens to be a matrix value is no name.
        self._words = {name for name in self._names if not name.isdigit()}

    def is_like(self, other: "Failure") -> bool:
        """Whether they differ only where each has a word of its own step's id."""
        return (
            self.step.allowed_failure == other.step.allowed_failure
            and _match(self._error, other._error, self._words, other._words)
            and _match(self._log, other._log, self._names, other._names)
        )


def _tokens(text: str, step_id: str, own_paths: str) -> list[str]:
    text = re.sub(own_paths, "*", text)
    # A bare word may be the log's own. An id like `suite/copy[n=1]` cannot.
    if not re.fullmatch(_NAME, step_id):
        text = text.replace(step_id, "STEP")
    return re.findall(_TOKEN, re.sub(_PID, "*", text))


def _match(first: list[str], second: list[str], names: set[str], others: set[str]) -> bool:
    return len(first) == len(second) and all(
        a == b or (a in names and b in others) for a, b in zip(first, second, strict=True)
    )


class FailureGroups:
    def __init__(self, results: Results, cache: Path) -> None:
        folders = "|".join(re.escape(str(folder)) for folder in (results.root, cache))
        self._own_paths = f"(?:{folders}){_REST_OF_PATH}"
        self._groups: list[tuple[Failure, list[StepRecord]]] = []

    def add(self, step: StepRecord, log: str | None) -> StepRecord:
        """Returns the first step that failed in this way."""
        failure = Failure(step, log, self._own_paths)
        for first, steps in self._groups[:_MOST_COMPARED]:
            if first.is_like(failure):
                steps.append(step)
                return first.step
        self._groups.append((failure, [step]))
        return step

    @property
    def steps(self) -> list[list[StepRecord]]:
        return [steps for _, steps in self._groups]


def grouped_failures(results: Results, run: RunRecord, cache: Path) -> list[list[StepRecord]]:
    groups = FailureGroups(results, cache)
    for step in run.steps:
        if step.status == "failed":
            groups.add(step, results.log_of(run.id, step))
    return groups.steps
