"""Options that many commands share."""

from pathlib import Path

import click

from engine.results.folder import Results

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")

results_option = click.option(
    "--results",
    envvar="FLOW_RESULTS",
    default="results",
    metavar="DIR",
    type=click.Path(file_okay=False),
    callback=lambda _context, _option, folder: Results(Path(folder)),
    help="The results folder.  [default: $FLOW_RESULTS, or ./results]",
)
