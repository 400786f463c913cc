"""`flow pin` and `flow unpin`."""

from collections.abc import Sequence

import click

from engine.cli.options import completer, json_option, results_option
from engine.cli.terminal.output import print_json
from engine.results.folder import Results
from engine.retention.results import set_pinned

_runs_argument = click.argument("names", nargs=-1, metavar="[RUN]...", shell_complete=completer("runs"))


@click.command("pin")
@_runs_argument
@results_option
@json_option
def pin(names: Sequence[str], results: Results, as_json: bool) -> None:
    """Keep runs for good, with their logs and traces.

    RUN is an id or its start, a label, or `latest` (the default).
    """
    _change_pins(names, results, as_json, pinned=True)


@click.command("unpin")
@_runs_argument
@results_option
@json_option
def unpin(names: Sequence[str], results: Results, as_json: bool) -> None:
    """Leave pinned runs to retention again.

    RUN is an id or its start, a label, or `latest` (the default).
    """
    _change_pins(names, results, as_json, pinned=False)


def _change_pins(names: Sequence[str], results: Results, as_json: bool, *, pinned: bool) -> None:
    before = {run.id: results.is_pinned(run.id) for run in map(results.find, names or ["latest"])}
    for run_id, was_pinned in before.items():
        set_pinned(results, run_id, pinned)
        if as_json:
            continue
        if was_pinned == pinned:
            print(f"{run_id} was {'pinned already' if pinned else 'not pinned'}")
        else:
            print(f"{'pinned' if pinned else 'unpinned'} {run_id}")
    if as_json:
        print_json([{"id": run_id, "pinned": pinned} for run_id in before])
