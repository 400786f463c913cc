"""The arguments of the commands that take a workflow, and the request that they make up."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

import click

from engine.cli.options import results_option
from engine.plan.params import Given, from_assignments, from_file
from engine.session.planning import Request

Decorator = Callable[[Any], Any]


def _all_of(*decorators: Decorator) -> Decorator:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _complete_workflow(context: click.Context, parameter: click.Parameter, start: str) -> Any:
    from engine.cli.completion import workflows

    return workflows(context, parameter, start)


def _complete_step(context: click.Context, parameter: click.Parameter, start: str) -> Any:
    from engine.cli.completion import steps

    return steps(context, parameter, start)


def _complete_param(context: click.Context, parameter: click.Parameter, start: str) -> Any:
    from engine.cli.completion import params

    return params(context, parameter, start)


def _listed(_context: click.Context, _option: click.Parameter, values: Sequence[str]) -> list[str]:
    return [word.strip() for value in values for word in value.split(",") if word.strip()]


def _timestamp(_context: click.Context, _option: click.Parameter, text: str | None) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text.replace("_", "T")) if text else None
        if moment and moment.year < 1970:
            raise ValueError
        return moment and moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise click.BadParameter(
            f"'{text}' is no time: write 20260131_020000 or 2026-01-31T02:00:00Z"
        ) from None


def _label(_context: click.Context, _option: click.Parameter, text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise click.BadParameter("a label is one line of text")
    return text


workflow_argument = click.argument("workflow", shell_complete=_complete_workflow)

param_options = _all_of(
    click.option(
        "-p",
        "--param",
        "assignments",
        multiple=True,
        metavar="NAME=VALUE",
        shell_complete=_complete_param,
        help="Set a param, or a key of a map (MAP.KEY=VALUE).",
    ),
    click.option(
        "--params",
        "params_files",
        multiple=True,
        type=click.Path(),
        metavar="FILE",
        help="Read params from a YAML or JSON file. -p overrides it.",
    ),
)

planning_options = _all_of(
    workflow_argument,
    click.argument("targets", nargs=-1, metavar="[STEP]...", shell_complete=_complete_step),
    param_options,
    click.option(
        "--tag", "tags", multiple=True, callback=_listed, metavar="TAG", help="Pick the steps with it."
    ),
    click.option(
        "--trace",
        type=click.Choice(["inclusive", "exclusive", "off"]),
        help="Add traced runs, do only those, or do none.",
    ),
    click.option("--tracers", multiple=True, callback=_listed, metavar="A,B", help="The tracers to use."),
    results_option,
)

caching_options = _all_of(
    click.option("--force", "forced", multiple=True, metavar="STEP", help="Run it even if it is cached."),
    click.option(
        "-j", "--jobs", type=click.IntRange(1), metavar="N", help="CPUs to share out.  [default: all]"
    ),
    click.option("--offline", is_flag=True, help="Use no network: branches stay where they were last seen."),
    click.option("--refresh", is_flag=True, help="Solve the `packages` steps anew."),
    click.option("--pins", "pins_file", type=click.Path(), metavar="FILE", help="Fix commits and packages."),
    click.option(
        "--label", default="default", callback=_label, help="The line of history that the run joins."
    ),
    click.option("--timestamp", callback=_timestamp, metavar="TIME", help="Its place in history, in UTC."),
)


def given_params(assignments: Sequence[str], params_files: Sequence[str]) -> list[Given]:
    return [*(given for file in params_files for given in from_file(file)), *from_assignments(assignments)]


def make_request(
    *, assignments: Sequence[str], params_files: Sequence[str], pins_file: str | None = None, **fields: Any
) -> Request:
    """From the values of the options above."""
    if fields.get("offline") and fields.get("refresh"):
        raise click.UsageError("--refresh needs the network, which --offline forbids")
    if pins_file:
        from pathlib import Path

        from engine.session.pins import read_pins

        fields["pins"] = read_pins(Path(pins_file))
    return Request(params=given_params(assignments, params_files), **fields)
