"""`flow results`: merges history with that in a shared store."""

import click

from engine.cli.options import all_of, json_option, results_option
from engine.cli.terminal.output import print_json, print_warning
from engine.lab.remote.shared_results import Moved, Transfer
from engine.quantities import counted
from engine.results.folder import Results


@click.group("results")
def command() -> None:
    """Push history to a shared store, or pull it from there."""


_transfer_options = all_of(
    click.argument("url", envvar="FLOW_REMOTE"),
    click.option("--logs", is_flag=True, help="Take the steps' logs too."),
    click.option("--traces", is_flag=True, help="Take the traces too."),
    results_option,
    json_option,
)


@command.command("push")
@_transfer_options
@click.option("--force", is_flag=True, help="Send what is already there too, to repair it.")
def push(url: str, logs: bool, traces: bool, results: Results, as_json: bool, force: bool) -> int:
    """Send the finished runs that the store lacks.

    URL is s3://…, gs://…, az://… or a folder; by default, $FLOW_REMOTE. Nothing is ever removed.

    Exit status: 0 fine, 1 something was left out, 2 the store cannot be used.
    """
    return _tell(Transfer(url, results, logs=logs, traces=traces).push(force=force), "Pushed", as_json)


@command.command("pull")
@_transfer_options
def pull(url: str, logs: bool, traces: bool, results: Results, as_json: bool) -> int:
    """Fetch the runs that the results folder lacks.

    URL is s3://…, gs://…, az://… or a folder; by default, $FLOW_REMOTE. Nothing is ever overwritten.

    Exit status: 0 fine, 1 something was left out, 2 the store cannot be used.
    """
    return _tell(Transfer(url, results, logs=logs, traces=traces).pull(), "Pulled", as_json)


def _tell(moved: Moved, verb: str, as_json: bool) -> int:
    for problem in moved.problems:
        print_warning(problem)
    if as_json:
        print_json(moved)
    else:
        amounts = [counted(len(moved.runs), "run")]
        amounts += [
            f"the {kind} of {counted(len(ids), 'run')}"
            for kind, ids in (("logs", moved.logs), ("traces", moved.traces))
            if ids
        ]
        amounts += [
            counted(len(names), noun)
            for noun, names in (("acceptance", moved.accepted), ("package list", moved.packages))
            if names
        ]
        print(f"{verb} {', '.join(amounts)}.")
    return 1 if moved.problems else 0
