"""Numbers in the cells of tracers' tables."""

import math


def number(text: str) -> float:
    """A `ValueError` names the cell."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not abs(value) < 1e30:
        raise ValueError(f"'{text.strip()[:40]}' is not a number")
    return value


def whole(text: str) -> int:
    """A count or a time in nanoseconds."""
    value = int(text) if text.strip().isdecimal() else round(number(text))
    if not 0 <= value < 1 << 62:
        raise ValueError(f"'{text.strip()[:40]}' is out of range")
    return value
