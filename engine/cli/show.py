"""`flow show`."""

import click

from engine.cli import completion
from engine.cli.options import json_option, results_option
from engine.cli.terminal.output import print_json
from engine.cli.terminal.past_run import print_run
from engine.report.run_json import run_document
from engine.results.folder import Results


@click.command("show")
@click.argument("name", metavar="[RUN]", default="latest", shell_complete=completion.runs)
@click.option("--all", "show_all", is_flag=True, help="List every step, however many.")
@results_option
@json_option
def command(name: str, show_all: bool, results: Results, as_json: bool) -> None:
    """Show one run: its steps, failures and measurements.

    RUN is an id or its start, a label, or `latest` (the default). NAME~N counts N runs back.
    """
    run = results.find(name)
    if as_json:
        print_json(run_document(results, run))
        return
    print_run(results, run, show_all=show_all)
    if run.measured or run.captures:
        from engine.cli.terminal.summary import print_summary

        print_summary(results, run)
