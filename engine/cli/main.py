"""The `flow` command: finds the subcommand, and turns errors into messages and exit statuses."""

import gc
import importlib
import os
import signal
import sys

import click

from engine import __version__
from engine.errors import FlowError, as_flow_error, suggest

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
        command: click.Command = module.command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in SECTIONS.items():
            commands = [(name, self.get_command(ctx, name)) for name in names]
            with formatter.section(title):
                formatter.write_dl([(f"{name:10}", c.get_short_help_str(64)) for name, c in commands if c])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="flow %(version)s")
def flow() -> None:
    """Run a YAML graph of builds, benchmarks and traces."""


def main() -> None:
    # Planning allocates many objects that all stay alive; looking for cycles among them is wasted.
    gc.set_threshold(200_000, 50, 100)
    # A daemon or cron may start flow with these closed, and a lock file must not get their numbers.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    status = _dispatch()
    # Or Python would look through everything once more, only to free it.
    gc.freeze()
    sys.exit(status)


def _dispatch() -> int:
    try:
        status = flow.main(prog_name="flow", standalone_mode=False)
        sys.stdout.flush()
        return status if isinstance(status, int) else 0
    except click.ClickException as error:
        error.show()
        return 2
    except (click.Abort, KeyboardInterrupt):
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _discard_output()
        return 128 + signal.SIGPIPE
    except (FlowError, OSError) as error:
        _report(as_flow_error(error))
        return 2


def _report(error: FlowError) -> None:
    from engine.cli import github
    from engine.cli.output import print_error, print_error_document

    github.guard_streams()
    print_error(error)
    github.workflow_error(error)
    if sys.argv[1:2] in (["run"], ["check"], ["plan"]) and "--json" in sys.argv:
        try:
            print_error_document(error)
            sys.stdout.flush()
        except OSError:
            _discard_output()


def _discard_output() -> None:
    """Or Python would try once more to write it, on its way out."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
