"""`flow unpin`."""

from collections.abc import Sequence

import click

from engine.cli import completion
from engine.cli.options import json_option, results_option
from engine.cli.pin import change_pins
from engine.results.folder import Results


@click.command("unpin")
@click.argument("names", nargs=-1, metavar="[RUN]...", shell_complete=completion.runs)
@results_option
@json_option
def command(names: Sequence[str], results: Results, as_json: bool) -> None:
    """Leave pinned runs to retention again.

    RUN is an id or its start, a label, or `latest` (the default).
    """
    change_pins(names, results, as_json, pinned=False)
