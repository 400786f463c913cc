"""Options that many commands share."""

from pathlib import Path

import click

from engine.cli.terminal.output import print_warning
from engine.results.folder import Results
from engine.results.logs import printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


def warn_of_damage(results: Results) -> None:
    for warning in results.take_warnings():
        print_warning(printable(warning))


def _open_results(context: click.Context, _option: click.Parameter, folder: str) -> Results:
    """However a command ends, it tells what it had to leave out."""
    results = Results(Path(folder))
    if not context.resilient_parsing:
        context.call_on_close(lambda: warn_of_damage(results))
    return results


results_option = click.option(
    "--results",
    envvar="FLOW_RESULTS",
    default="results",
    metavar="DIR",
    type=click.Path(file_okay=False),
    callback=_open_results,
    help="The results folder.  [default: $FLOW_RESULTS, or ./results]",
)
