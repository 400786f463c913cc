"""The steps of a past run, for `flow logs`, `path` and `shell`: which a name means, and what they left."""

import os
import time
from collections.abc import Iterable, Iterator

from engine import wildcards
from engine.commands.list_ import planner_of
from engine.errors import FlowError, suggest
from engine.plan.scope import AlreadyReported
from engine.plan.targets import step_names
from engine.results.folder import Results
from engine.results.journal import EVENTS
from engine.results.records import RunRecord, StepRecord

_RUNS_SEARCHED = 200
_POLL_SECONDS = 0.1


def matching_steps(run: RunRecord, pattern: str) -> list[StepRecord]:
    """Gives the step with this id, or else all that the pattern picks, as it would for `flow run`."""
    if exact := [step for step in run.steps if step.id == pattern]:
        return exact
    return [step for step in run.steps if any(wildcards.matches(n, pattern) for n in step_names(step.id))]


def find_steps(results: Results, run_name: str | None, pattern: str) -> tuple[RunRecord, list[StepRecord]]:
    """Looks in the named run, or else in the latest that did not skip them."""
    named = results.find(run_name or "latest")
    recent = [named] if run_name else results.latest_last(results.heads())[::-1][:_RUNS_SEARCHED]
    skipped = None
    for run_id in (each.id for each in recent):
        with results.skipping_damaged(run_id):
            run = named if run_id == named.id else results.load(run_id)
            steps = matching_steps(run, pattern)
            if wanted := [step for step in steps if step.status != "skipped"]:
                return run, wanted
            if steps and not skipped:
                skipped = run, steps
    if skipped:
        return skipped
    raise _no_such_step(named, pattern)


def _no_such_step(run: RunRecord, pattern: str) -> FlowError:
    hint = suggest(pattern, {name for step in run.steps for name in step_names(step.id)}, "steps")
    if run.status in ("running", "interrupted"):
        hint = f"it is {run.status}, and lists only the steps that it has started; {hint}"
    return FlowError(f"run {run.id} has no step '{pattern}'", hint)


def find_step(results: Results, run_name: str | None, pattern: str) -> tuple[RunRecord, StepRecord]:
    """A template's name means its result, as in an expression."""
    run, steps = find_steps(results, run_name, pattern)
    if all(step.id.startswith(f"{pattern}/") for step in steps):
        result = _result_of(results, run, pattern)
        steps = [step for step in run.steps if step.id == result] or steps
    if len(steps) > 1:
        hint = suggest("", [step.id for step in steps], "matches")
        raise FlowError(f"'{pattern}' matches {len(steps):,} steps of run {run.id}", hint)
    return run, steps[0]


def _result_of(results: Results, run: RunRecord, template: str) -> str | None:
    """The step that a `uses` stands for, if that can still be told."""
    try:
        return planner_of(results, run).scope.candidates(template).one({}).id
    except (FlowError, AlreadyReported):
        return None


def first_failure(results: Results, run_name: str | None) -> tuple[RunRecord, StepRecord]:
    run = results.find(run_name or "latest")
    for step in run.steps:
        if step.status == "failed":
            return run, step
    raise FlowError(f"no step failed in run {run.id}", "name a step; `flow show` lists them")


def output_of(run: RunRecord, step: StepRecord) -> str:
    """Gives the step's output folder, or raises with the reason that there is none."""
    if step.status == "running":
        raise FlowError(f"{step.id} is still running", "`flow logs --follow` waits for it")
    if not step.out:
        raise FlowError(f"there is no output in run {run.id}: {what_became_of(step)}")
    if not os.path.isdir(step.out):
        raise FlowError(
            f"the output of {step.id} in run {run.id} is no longer in the cache", "run the step again"
        )
    return step.out


def what_became_of(step: StepRecord) -> str:
    """Gives a clause such as 'build was blocked (source failed)'."""
    verb = {"ran": "ran", "failed": "failed", "running": "is running"}.get(step.status, f"was {step.status}")
    return f"{step.id} {verb}" + (f" ({'; '.join(step.why)})" if step.why and verb != step.status else "")


def remaining_logs(results: Results, run: RunRecord, steps: Iterable[StepRecord]) -> dict[str, str]:
    """Gives, by step, the logs that have not been removed."""
    logs = {step.id: results.log_of(run.id, step) for step in steps}
    return {step_id: log for step_id, log in logs.items() if log and not _is_removed(log)}


def _is_removed(log: str) -> bool:
    """A log in a folder that cannot be read may still be there."""
    try:
        os.stat(log)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return False


def watch(results: Results, run: RunRecord) -> Iterator[RunRecord]:
    """Yields the run's record at short intervals, and last of all as it ended."""
    events, size_read = results.run_folder(run.id) / EVENTS, -1
    while run.status == "running":
        yield run
        time.sleep(_POLL_SECONDS)
        # Reading all events again and again would disturb a measurement.
        size = events.stat().st_size
        if size != size_read or not results.is_running(run.id):
            run, size_read = results.load(run.id), size
    yield run
