"""Tables that may have a hundred thousand rows, with users' text in them."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from engine.cli.terminal.output import print_table
from engine.results.logs import printable

if TYPE_CHECKING:
    from rich.text import Text

Row = Sequence["str | Text"]

_MOST_LAID_OUT = 300
_WIDEST = 60


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def print_columns(headers: Sequence[str], rows: Sequence[Row], *, numeric: Collection[str] = ()) -> None:
    """Leaves out the columns that are empty. A long table is only padded, since laying it out is slow."""
    kept = [at for at in range(len(headers)) if any(row[at] for row in rows)]
    headers = [headers[at] for at in kept]
    rows = [[one_line(cell) if isinstance(cell := row[at], str) else cell for at in kept] for row in rows]
    if len(rows) <= _MOST_LAID_OUT:
        print_table(headers, rows, numeric=numeric)
        return
    lines = [headers, *([str(cell) for cell in row] for row in rows)]
    widths = [min(_WIDEST, max(map(len, column))) for column in zip(*lines, strict=True)]
    layout = [
        f"{'>' if name in numeric else '<'}{width}" for name, width in zip(headers, widths, strict=True)
    ]
    for line in lines:
        print("  ".join(map(format, line, layout)).rstrip())
