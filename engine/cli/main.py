"""The `flow` command: finds the subcommand, and turns errors into messages and exit statuses."""

import gc
import importlib
import os
import signal
import sys
from typing import Any, NoReturn

import click

from engine import __version__
from engine.cli import verbosity
from engine.cli.terminal.streams import open_streams, output_error
from engine.errors import USERS_ERRORS, FlowError, as_flow_error, describe, suggest

# Each command is `command` in the module of its name, imported only when it is used.
SECTIONS = {
    "Workflows": ("run", "check", "plan", "graph", "list"),
    "Past runs": ("runs", "show", "logs", "path", "shell"),
    "Measurements": ("compare", "report", "accept", "bisect", "repro", "parse", "trace"),
    "Storage": ("gc", "pin", "unpin", "cache", "import", "export", "results"),
    "Set-up": ("init", "doctor", "schema", "completion"),
}
_MODULES = {"import": "import_", "list": "list_"}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in SECTIONS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"no command '{cmd_name}': {suggest(cmd_name, self.list_commands(ctx), 'commands')}")
        module = importlib.import_module(f"engine.cli.{_MODULES.get(cmd_name, cmd_name)}")
        return verbosity.add_options(module.command)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in SECTIONS.items():
            commands = [(name, self.get_command(ctx, name)) for name in names]
            with formatter.section(title):
                formatter.write_dl([(f"{name:10}", c.get_short_help_str(64)) for name, c in commands if c])


@click.group(
    cls=_Commands, params=[*verbosity.OPTIONS], context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(__version__, message="flow %(version)s")
def flow() -> None:
    """Run a YAML graph of builds, benchmarks and traces."""


def main(on_interrupt: Any = None) -> NoReturn:
    """`on_interrupt` replaces the handler of SIGINT for as long as the command runs."""
    # Planning allocates many objects that all stay alive; looking for cycles among them is wasted.
    gc.set_threshold(200_000, 50, 100)
    open_streams()
    try:
        before = signal.signal(signal.SIGINT, on_interrupt or signal.getsignal(signal.SIGINT))
        try:
            status = _with_lost_output(_dispatch())
        finally:
            signal.signal(signal.SIGINT, before)
    except (click.Abort, KeyboardInterrupt):
        status = 128 + signal.SIGINT
    # Or Python would look through everything once more, only to free it.
    gc.freeze()
    sys.exit(status)


def _dispatch() -> int:
    try:
        status = flow.main(prog_name="flow", standalone_mode=False)
        return status if isinstance(status, int) else 0
    except click.ClickException as error:
        error.show()
        return 2
    except USERS_ERRORS as error:
        _report(_without_folder(error) or as_flow_error(error))
        return 2


def _without_folder(error: Exception) -> FlowError | None:
    """The error of `getcwd` names no path."""
    if isinstance(error, FileNotFoundError) and not error.filename:
        try:
            os.getcwd()
        except FileNotFoundError:
            return FlowError("the current folder has been removed", "change to another")
    return None


def _with_lost_output(status: int) -> int:
    """Output that could not be written is no success, but a failure's own status says more."""
    error = output_error()
    if not error:
        return status
    if isinstance(error, BrokenPipeError):
        return status or 128 + signal.SIGPIPE
    print(f"flow: cannot write the output: {describe(error)}", file=sys.stderr)
    return status or 2


def _report(error: FlowError) -> None:
    from engine.cli.terminal import github
    from engine.cli.terminal.output import print_error, print_error_document

    github.guard_streams()
    print_error(error)
    github.workflow_error(error)
    if sys.argv[1:2] in (["run"], ["check"], ["plan"]) and "--json" in sys.argv:
        print_error_document(error)
