"""`flow path`."""

import os

import click

from engine.cli import completion
from engine.cli.options import json_option, results_option
from engine.cli.past import find_step, outcome, run_option
from engine.cli.terminal.output import print_json, print_warning
from engine.errors import FlowError
from engine.results.folder import Results


@click.command("path")
@click.argument("name", metavar="[STEP]", required=False, shell_complete=completion.past_steps)
@run_option
@results_option
@json_option
def command(name: str | None, run_name: str | None, results: Results, as_json: bool) -> None:
    """Print a step's output folder, or else the run's folder.

    An output is in the cache: read it, and use `publish` for a copy that stays.
    """
    if name is None:
        run = results.find(run_name or "latest")
        step_id, path = None, str(results.run_folder(run.id))
    else:
        run, step = find_step(results, run_name, name)
        if step.status == "running":
            raise FlowError(f"{step.id} is still running", "`flow logs --follow` waits for it")
        if not step.out:
            raise FlowError(f"there is no output in run {run.id}: {outcome(step)}")
        if not os.path.isdir(step.out):
            raise FlowError(
                f"the output of {step.id} in run {run.id} is no longer in the cache", "run the step again"
            )
        if step.status == "failed":
            print_warning(f"{step.id} failed in run {run.id}, so this is only what it had written by then")
        step_id, path = step.id, step.out
    if as_json:
        print_json({"run": run.id, "step": step_id, "path": path})
    else:
        click.echo(os.fsencode(path))
