"""CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable

from engine.results.logs import printable


def as_csv(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_inert, row) for row in rows)
    return text.getvalue().encode()


def _inert(cell: object) -> object:
    """Text must not pass for a formula, also where spaces or controls stand before one."""
    is_formula = isinstance(cell, str) and printable(cell).lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
