"""`flow path`."""

import os

import click

from engine.cli.options import completer, json_option, results_option, run_option
from engine.cli.terminal.output import print_json, print_warning
from engine.commands.find_steps import find_step, output_of
from engine.results.folder import Results


@click.command("path")
@click.argument("name", metavar="[STEP]", required=False, shell_complete=completer("past_steps"))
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
        step_id, path = step.id, output_of(run, step)
        if step.status == "failed":
            print_warning(f"{step.id} failed in run {run.id}, so this is only what it had written by then")
    if as_json:
        print_json({"run": run.id, "step": step_id, "path": path})
    else:
        click.echo(os.fsencode(path))
