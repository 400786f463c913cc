"""The options that turn the diagnostic log on. They may stand before or after any command's name."""

import os
from typing import Any

import click

from engine import log
from engine.errors import FlowError

_LEVELS = {"": 0, "0": 0, "off": 0, "1": 1, "info": 1, "2": 2, "debug": 2}
_GIVEN = "flow.log"


def _note(context: click.Context, option: click.Parameter, value: Any) -> None:
    if value:
        given = context.meta.setdefault(_GIVEN, {})
        given[option.name] = given.get("verbose", 0) + value if option.name == "verbose" else value


_SHARED: dict[str, Any] = {"expose_value": False, "callback": _note}
OPTIONS = [
    click.Option(["-v", "--verbose"], count=True, help="Log what flow does; -vv logs more.", **_SHARED),
    click.Option(
        ["--log-format"], type=click.Choice(["text", "json"]), help="The log's format. Implies -v.", **_SHARED
    ),
    click.Option(
        ["--log-file"],
        metavar="FILE",
        help="Add the log to FILE, not to standard error. Implies -v.",
        **_SHARED,
    ),
]


def add_options(command: click.Command) -> click.Command:
    """Also to the commands within a group. Each starts the log before it does anything."""
    if OPTIONS[0] in command.params:
        return command
    command.params += OPTIONS
    if isinstance(command, click.Group):
        for inner in command.commands.values():
            add_options(inner)
    elif act := command.callback:

        def logged(**arguments: Any) -> Any:
            _start(click.get_current_context().meta.get(_GIVEN, {}))
            return act(**arguments)

        command.callback = logged
    return command


def _start(given: dict[str, Any]) -> None:
    from_variable = _LEVELS.get(os.environ.get("FLOW_LOG", "").lower())
    if from_variable is None:
        raise FlowError(f"$FLOW_LOG cannot be '{os.environ['FLOW_LOG']}'", "set it to info or debug")
    if given or from_variable:
        path = given.get("log_file")
        log.configure(
            "debug" if (given.get("verbose") or from_variable) > 1 else "info",
            as_json=given.get("log_format") == "json",
            file=open(path, "a", encoding="utf-8") if path not in (None, "-") else None,  # noqa: SIM115
        )
