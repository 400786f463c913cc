"""`flow list`."""

from collections.abc import Sequence
from typing import Any

import click
import msgspec

from engine.cli.options import completer, json_option, param_options
from engine.cli.terminal.output import one_line, print_columns, print_json
from engine.commands.list_ import Outline, description_of, outline
from engine.plan.params import Param, from_command_line
from engine.plan.step import Step
from engine.spec.scalars import as_text, plain
from engine.spec.workflow import library


@click.command("list")
@click.argument("workflow", required=False, shell_complete=completer("workflows"))
@param_options
@json_option
def command(
    workflow: str | None, assignments: Sequence[str], params_files: Sequence[str], as_json: bool
) -> None:
    """List a workflow's params and steps, or the library."""
    if workflow is None:
        if assignments or params_files:
            raise click.UsageError("params need a WORKFLOW")
        _list_library(as_json)
        return
    found = outline(workflow, from_command_line(assignments, params_files))
    if as_json:
        print_json(_document(found))
        return
    print(one_line(": ".join(filter(None, [found.name, found.description]))))
    _print_rows(
        ["Param", "Type", "Default", "Help"],
        [[p.name, p.type, _default(p), _help(p)] for p in found.params.values()],
    )
    _print_rows(
        ["Step", "Action", "Notes", "Description"],
        [[step.id, step.action or "-", _notes(step), step.description] for step in found.steps],
    )
    if found.unset:
        print(f"\nThese are the steps as written: give -p {found.unset[0]}=VALUE to expand them.")


def _list_library(as_json: bool) -> None:
    entries = [
        {"name": f"flow:{name}", "description": description_of(file), "file": str(file)}
        for name, file in library().items()
    ]
    if as_json:
        print_json(entries)
        return
    rows = [
        [entry["name"], one_line(entry["description"]).partition(". ")[0].rstrip(".")] for entry in entries
    ]
    print_columns(["Template", "Description"], rows)
    print("\n`flow list flow:NAME` shows a template's params and steps.")


def _document(found: Outline) -> dict[str, Any]:
    params = {
        name: {
            "type": param.type,
            "required": param.required,
            "default": plain(param.default),
            "choices": plain(param.choices),
            "help": param.help,
        }
        for name, param in found.params.items()
    }
    steps = [
        {
            "id": step.id,
            "action": step.action,
            "description": step.description,
            "needs": step.needs,
            "tags": step.tags,
            "matrix": plain(step.matrix),
            "lazy": bool(step.lazy_depth),
            "skipped": step.skipped or None,
        }
        for step in found.steps
    ]
    return {"workflow": found.name, "description": found.description, "params": params, "steps": steps}


def _print_rows(headers: list[str], rows: list[list[str]]) -> None:
    if rows:
        print()
        print_columns(headers, rows)


def _default(param: Param) -> str:
    if param.required or param.default is None:
        return "(required)" if param.required else "(unset)"
    if isinstance(param.default, list | dict):
        return msgspec.json.format(msgspec.json.encode(plain(param.default)), indent=0).decode()
    return as_text(param.default) or '""'


def _help(param: Param) -> str:
    choices = f"[{', '.join(map(as_text, param.choices))}]" if param.choices else ""
    return f"{param.help} {choices}".strip()


def _notes(step: Step) -> str:
    notes = [word for word, applies in (("lazy", step.lazy_depth), ("skipped", step.skipped)) if applies]
    return ", ".join([*notes, *(f"#{tag}" for tag in step.tags)])
