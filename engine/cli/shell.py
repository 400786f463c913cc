"""`flow shell`."""

import sys
from collections.abc import Sequence

import click

from engine.cli.options import completer, results_option, run_option
from engine.cli.terminal.output import one_line, print_warning
from engine.commands.find_steps import find_step, first_failure
from engine.commands.shell import StepEnvironment, enter, run_in
from engine.host import bash
from engine.results.folder import Results
from engine.results.records import RunRecord, StepRecord


@click.command("shell")
@click.argument("name", metavar="[STEP]", required=False, shell_complete=completer("past_steps"))
@click.argument("arguments", metavar="[-- COMMAND...]", nargs=-1)
@click.option("-c", "script", metavar="SCRIPT", help="Run this with bash, and leave.")
@run_option
@results_option
def command(
    name: str | None, arguments: Sequence[str], script: str | None, run_name: str | None, results: Results
) -> int:
    """Open a shell in a step's folder and environment.

    A failed step's folder is as the step left it. Any other step gets a fresh one, which is removed
    afterwards. Without STEP, it is the first that failed in the run.

    There, $FLOW_OUT stands for ${{ out }}, and $FLOW_COMMAND is the step's command as a script.
    The exit status is that of the shell, or of the COMMAND.
    """
    if script is not None and arguments:
        raise click.UsageError("give either -c or a COMMAND")
    run, step = find_step(results, run_name, name) if name else first_failure(results, run_name)
    with enter(results, run, step) as environment:
        if step.status == "failed" and not environment.is_as_left:
            print_warning(one_line(f"the folder in which {step.id} failed is gone or in use"))
        is_interactive = script is None and not arguments and sys.stdin.isatty()
        if is_interactive:
            _introduce(run, step, environment)
        shell = [bash(), "--norc"] if script is None else [bash(), "--norc", "-c", "--", script]
        return run_in(environment, step.id, arguments or shell, with_prompt=is_interactive)


def _introduce(run: RunRecord, step: StepRecord, environment: StepEnvironment) -> None:
    state = "as it was left" if environment.is_as_left else "in a fresh folder, which goes when you leave"
    lines = [one_line(f"{step.id} of run {run.id}, {state}"), f"  $FLOW_OUT      {environment.out}"]
    if environment.command_file:
        lines.append("  $FLOW_COMMAND  runs the step's command")
    print(*lines, sep="\n", file=sys.stderr)
