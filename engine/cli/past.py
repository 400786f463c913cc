"""What the commands about past runs share: naming a run and a step, and wording a run."""

from typing import TYPE_CHECKING

import click

from engine import wildcards
from engine.cli import completion
from engine.errors import FlowError, suggest
from engine.plan.targets import step_names
from engine.results.folder import Results
from engine.results.records import RunRecord, StepRecord

if TYPE_CHECKING:
    from rich.text import Text

_RUNS_SEARCHED = 200
_STYLES = {"ran": "green", "passed": "green", "cached": "", "failed": "red", "regressed": "red"}

run_option = click.option(
    "--run",
    "run_name",
    metavar="RUN",
    shell_complete=completion.runs,
    help="An id, a label, `latest` or NAME~N.  [default: the latest that has the step]",
)


def status_text(status: str) -> "Text":
    from rich.text import Text

    return Text(status, _STYLES.get(status, "yellow"))


def matching_steps(run: RunRecord, pattern: str) -> list[StepRecord]:
    """The step with this id; or else those that match, with or without their brackets, or are within."""
    if exact := [step for step in run.steps if step.id == pattern]:
        return exact
    return [step for step in run.steps if any(wildcards.matches(n, pattern) for n in step_names(step.id))]


def find_steps(results: Results, run_name: str | None, pattern: str) -> tuple[RunRecord, list[StepRecord]]:
    """In the named run, or else in the latest that did not skip them."""
    named = results.find(run_name or "latest")
    skipped = None
    for run_id in [named.id] if run_name else [head.id for head in results.heads()[::-1][:_RUNS_SEARCHED]]:
        with results.skipping_damaged(run_id):
            run = named if run_id == named.id else results.load(run_id)
            steps = matching_steps(run, pattern)
            if wanted := [step for step in steps if step.status != "skipped"]:
                return run, wanted
            skipped = skipped or (steps and (run, steps))
    if skipped:
        return skipped
    raise no_such_step(named, pattern)


def no_such_step(run: RunRecord, pattern: str) -> FlowError:
    hint = suggest(pattern, {name for step in run.steps for name in step_names(step.id)}, "steps")
    if run.status in ("running", "interrupted"):
        hint = f"it is {run.status}, and lists only the steps that it has started; {hint}"
    return FlowError(f"run {run.id} has no step '{pattern}'", hint)


def find_step(results: Results, run_name: str | None, pattern: str) -> tuple[RunRecord, StepRecord]:
    """A template's name means its result, as in an expression."""
    run, steps = find_steps(results, run_name, pattern)
    if all(step.id.startswith(f"{pattern}/") for step in steps):
        from engine.commands.list_ import result_of

        result = result_of(results, run, pattern)
        steps = [step for step in run.steps if step.id == result] or steps
    if len(steps) > 1:
        hint = suggest("", [step.id for step in steps], "matches")
        raise FlowError(f"'{pattern}' matches {len(steps):,} steps of run {run.id}", hint)
    return run, steps[0]


def outcome(step: StepRecord) -> str:
    """Such as 'build is blocked (source failed)'."""
    verb = {"ran": "ran", "failed": "failed", "running": "is running"}.get(step.status, f"was {step.status}")
    return f"{step.id} {verb}" + (f" ({'; '.join(step.why)})" if step.why and verb != step.status else "")
