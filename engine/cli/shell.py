"""`flow shell`."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence

import click

from engine.cli import completion
from engine.cli.options import results_option, run_option
from engine.cli.terminal.output import one_line
from engine.commands.find_steps import find_step, first_failure
from engine.commands.shell import Scene, enter
from engine.errors import FlowError
from engine.host import bash
from engine.results.folder import Results
from engine.results.records import RunRecord, StepRecord

_OF_THE_TERMINAL = ("TERM", "COLORTERM", "TERMINFO", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY")


@click.command("shell")
@click.argument("name", metavar="[STEP]", required=False, shell_complete=completion.past_steps)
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
    with enter(results, run, step) as scene:
        variables = {name: os.environ[name] for name in _OF_THE_TERMINAL if name in os.environ}
        variables |= scene.variables | {"FLOW_OUT": scene.out, "FLOW_SHELL": step.id, "PWD": scene.cwd}
        variables |= {"FLOW_COMMAND": scene.command_file} if scene.command_file else {}
        if step.status == "failed" and not scene.is_as_left:
            print(
                one_line(f"warning: the folder in which {step.id} failed is gone or in use"), file=sys.stderr
            )
        if script is None and not arguments and sys.stdin.isatty():
            _introduce(run, step, scene)
            # By way of a variable, since bash would expand what is in the id itself.
            variables["PS1"] = r"(flow $FLOW_SHELL) \W\$ "
        shell = [bash(), "--norc", *(["-c", "--", script] if script is not None else [])]
        return _wait_for(arguments or shell, scene.cwd, variables)


def _introduce(run: RunRecord, step: StepRecord, scene: Scene) -> None:
    state = "as it was left" if scene.is_as_left else "in a fresh folder, which goes when you leave"
    lines = [one_line(f"{step.id} of run {run.id}, {state}"), f"  $FLOW_OUT      {scene.out}"]
    if scene.command_file:
        lines.append("  $FLOW_COMMAND  runs the step's command")
    print(*lines, sep="\n", file=sys.stderr)


def _wait_for(arguments: Sequence[str], cwd: str, variables: dict[str, str]) -> int:
    try:
        process = subprocess.Popen(arguments, cwd=cwd, env=variables)
    except OSError as error:
        raise FlowError(f"cannot start {arguments[0]}: {error.strerror}") from None
    # The terminal sends these to the child as well, and it is the one to decide.
    for number in (signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _frame: process.send_signal(received))
    status = process.wait()
    return status if status >= 0 else 128 - status
