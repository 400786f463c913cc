"""`flow runs`."""

import sys

import click
from msgspec.structs import asdict

from engine.cli.options import json_option, results_option
from engine.cli.terminal.output import Row, print_columns, print_json, status_text
from engine.quantities import format_duration
from engine.results.folder import Results
from engine.results.records import RunHead

_SHOWN = 20


@click.command("runs")
@click.option("--workflow", metavar="NAME", help="Only the runs of the workflow with this name.")
@click.option("--label", help="Only the runs with this label.")
@click.option(
    "-n",
    "--last",
    type=click.IntRange(1),
    metavar="N",
    help=f"Only the newest N.  [default: {_SHOWN} on a terminal, or else all]",
)
@results_option
@json_option
def command(
    workflow: str | None, label: str | None, last: int | None, results: Results, as_json: bool
) -> None:
    """List past runs, newest first."""
    heads = [h for h in results.heads()[::-1] if workflow in (None, h.workflow) and label in (None, h.label)]
    on_terminal = sys.stdout.isatty() and not as_json
    shown = heads[: last or (_SHOWN if on_terminal else None)]
    if as_json:
        listed = [{key: value for key, value in asdict(head).items() if key != "stamp"} for head in shown]
        print_json([run | {"pinned": results.is_pinned(run["id"])} for run in listed])
        return
    if not heads:
        print(f"there are no {'such runs' if workflow or label else 'runs'} in {results.root}")
        return
    several_hosts = len({head.host for head in shown}) > 1
    rows: list[Row] = [
        [
            head.id,
            head.workflow,
            head.label,
            head.host if several_hosts else "",
            status_text(head.status),
            format_duration(head.seconds) if head.seconds else "",
            _notes(results, head),
        ]
        for head in shown
    ]
    print_columns(["Run", "Workflow", "Label", "Host", "Status", "Took", "Notes"], rows, numeric=["Took"])
    if not last and len(shown) < len(heads):
        print(f"and {len(heads) - len(shown):,} older ones: -n {len(heads)} lists them all")


def _notes(results: Results, head: RunHead) -> str:
    notes = {"measured": head.measured, "pinned": results.is_pinned(head.id)}
    return ", ".join(word for word, applies in notes.items() if applies)
