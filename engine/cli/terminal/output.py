"""Ways of printing that all commands share."""

import sys
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

import msgspec

from engine.errors import FlowError, describe, legible
from engine.spec.places import WorkflowError, WorkflowErrors

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

_PIPED_WIDTH = 10_000


def print_json(document: object) -> None:
    """The one document of a `--json` command. Structs, dates and paths encode as they are."""
    sys.stdout.flush()
    try:
        encoded = msgspec.json.encode(document, enc_hook=str)
    except UnicodeEncodeError:
        # JSON has no way to write a path that is not UTF-8.
        encoded = msgspec.json.encode(_all_legible(msgspec.to_builtins(document, enc_hook=str)))
    sys.stdout.buffer.write(msgspec.json.format(encoded, indent=2) + b"\n")


def _all_legible(value: object) -> object:
    if isinstance(value, dict):
        return {_all_legible(key): _all_legible(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_all_legible(item) for item in value]
    return legible(value) if isinstance(value, str) else value


def print_error(error: FlowError) -> None:
    """An error at a place starts with that place, where editors look for it."""
    start = "" if isinstance(error, WorkflowError | WorkflowErrors) else "flow: "
    print(start + describe(error), file=sys.stderr)


def print_error_document(error: FlowError) -> None:
    errors = []
    for each in error.errors if isinstance(error, WorkflowErrors) else [error]:
        file, line, column = (
            (each.place.file, *each.position) if isinstance(each, WorkflowError) else [None] * 3
        )
        errors.append(
            {"file": file, "line": line, "column": column, "problem": each.problem, "hint": each.hint}
        )
    print_json({"ok": False, "errors": errors})


def print_warning(text: str) -> None:
    print(f"warning: {legible(text)}", file=sys.stderr)


def console(*, stderr: bool = False) -> "Console":
    """Prints users' text as it is: `submit[queue=in-order]` is no markup. Piped lines never wrap."""
    from rich.console import Console

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPED_WIDTH
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def print_table(
    headers: Sequence[str],
    rows: Iterable[Sequence["str | Text"]],
    *,
    numeric: Collection[str] = (),
    stderr: bool = False,
) -> None:
    """A table without rules. The `numeric` columns align right and stay whole; others wrap."""
    from rich.segment import Segment, Segments
    from rich.table import Table

    table = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        is_number = header in numeric
        table.add_column(header, justify="right" if is_number else "left", no_wrap=is_number, overflow="fold")
    for row in rows:
        table.add_row(*row)
    terminal = console(stderr=stderr)
    for line in terminal.render_lines(table, pad=False):
        length = len("".join(segment.text for segment in line).rstrip())
        terminal.print(Segments([*Segment.adjust_line_length(line, length), Segment.line()]), end="")
