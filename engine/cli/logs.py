"""`flow logs`."""

import sys
from collections.abc import Callable

import click

from engine.cli import completion
from engine.cli.options import json_option, results_option, run_option
from engine.cli.terminal.logs import LogPrinter
from engine.cli.terminal.output import one_line, print_json, print_warning
from engine.cli.terminal.streams import output_error
from engine.commands.find_steps import find_steps, matching_steps, what_became_of
from engine.commands.logs import remaining_logs, watch
from engine.errors import FlowError
from engine.results.folder import Results
from engine.results.records import RunRecord, StepRecord


@click.command("logs")
@click.argument("pattern", metavar="[STEP]", required=False, shell_complete=completion.past_steps)
@run_option
@click.option("-f", "--follow", is_flag=True, help="Go on printing until the step, or the run, has ended.")
@click.option("--failed", is_flag=True, help="Only the steps that failed.")
@click.option("-n", "--tail", type=click.IntRange(0), metavar="N", help="Only the last N lines of each.")
@results_option
@json_option
def command(
    pattern: str | None,
    run_name: str | None,
    follow: bool,
    failed: bool,
    tail: int | None,
    results: Results,
    as_json: bool,
) -> None:
    """Print a step's log, or all of a run's.

    STEP is an id or a pattern. A cached step has the log of the run that made its output.
    With --json, it prints where the logs are.
    """
    if follow and as_json:
        raise click.UsageError("--json prints one document, so it cannot follow")

    def choose(run: RunRecord) -> list[StepRecord]:
        steps = matching_steps(run, pattern) if pattern else run.steps
        return [step for step in steps if step.status == "failed" or not failed]

    going_on = [head.id for head in results.heads() if head.status == "running"] if follow else []
    run = results.find(run_name or (going_on[-1] if going_on else "latest"))
    printer = LogPrinter(results, tail, only=pattern)
    if follow and run.status == "running":
        if pattern and not matching_steps(run, pattern):
            print(one_line(f"waiting for run {run.id} to start {pattern}"), file=sys.stderr)
        run = _follow(results, run, choose, printer)
        run_name = run.id
    if pattern:
        run = find_steps(results, run_name, pattern)[0]
    steps = choose(run)
    there = remaining_logs(results, run, steps)
    if as_json:
        listed = [{"id": step.id, "status": step.status, "log": there.get(step.id)} for step in steps]
        print_json({"run": run.id, "steps": listed})
        return
    if len(steps) == 1:
        printer.only = steps[0].id if pattern else None
    for step_id, log in there.items():
        printer.catch_up(step_id, log)
    if not there and any(step.log for step in steps):
        raise FlowError(
            f"{'that log' if pattern else 'every log'} of run {run.id} has been removed",
            "`retention` decides how long logs stay; a cached step's goes with its output",
        )
    if not printer.has_printed and tail != 0 and not results.warnings:
        reason = (
            what_became_of(steps[0]) if len(steps) == 1 else "no step failed" if failed and not steps else ""
        )
        print_warning(one_line(f"nothing was logged in run {run.id}" + (reason and f": {reason}")))


def _follow(
    results: Results, run: RunRecord, choose: Callable[[RunRecord], list[StepRecord]], printer: LogPrinter
) -> RunRecord:
    """Prints until the run ends, or the one step that was asked for by its id."""
    ended: set[str] = set()
    for now in watch(results, run):
        if now.status != "running":
            break
        for step in choose(now):
            if step.id not in ended and (log := results.log_of(now.id, step)):
                printer.catch_up(step.id, log)
            if step.status != "running":
                ended.add(step.id)
        if printer.only in ended or output_error():
            break
    return now
