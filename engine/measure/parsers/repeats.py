"""Readings that share a name: those that the output tells apart, and those that lie far apart."""

from collections.abc import Iterable

from engine.measure import units
from engine.measure.parsers.readings import Reading
from engine.measure.parsers.text import escaped, legible

_FAR_APART = 3
_MOST_WARNINGS = 5


def by_name(readings: Iterable[Reading]) -> dict[str, list[Reading]]:
    found: dict[str, list[Reading]] = {}
    for reading in readings:
        found.setdefault(reading.name, []).append(reading)
    return found


def tell_apart(readings: list[Reading]) -> None:
    """Adds to a name that repeats as few of its settings as separate its rows: `solve grid=small`."""
    for same_name in by_name(readings).values():
        if len(same_name) > 1:
            for reading, suffix in zip(same_name, _suffixes(same_name), strict=True):
                if suffix:
                    reading.shared_name = reading.name
                    reading.subject = reading.subject + suffix if reading.is_named else suffix.lstrip()


def _suffixes(same_name: list[Reading]) -> list[str]:
    columns: dict[str, dict[int, str]] = {}
    for position, reading in enumerate(same_name):
        for key, value in reading.settings.items():
            columns.setdefault(key, {})[position] = value
    suffixes = [""] * len(same_name)
    for key, values in columns.items():
        if key.casefold() == "batch" and "0" in values.values():
            continue  # These are the batches' numbers, not their sizes.
        # Only the rows that have a setting show whether it separates any more of them.
        groups = {(suffixes[position], value) for position, value in values.items()}
        if len(groups) > len({suffix for suffix, _ in groups}):
            for position, value in values.items():
                suffixes[position] += f" {key}={value}"
    return suffixes


def make_legible(readings: list[Reading]) -> None:
    """What is no text becomes �, unless two names would then be one."""
    readings = [reading for reading in readings if not (reading.name + reading.unit).isascii()]
    spellings: dict[str, set[str]] = {}
    for reading in readings:
        spellings.setdefault(legible(reading.name), set()).add(reading.name)
    for reading in readings:
        spell = escaped if len(spellings[legible(reading.name)]) > 1 else legible
        reading.subject, reading.detail = spell(reading.subject), spell(reading.detail)
        reading.unit = legible(reading.unit)


def far_apart(name: str, values: list[float], unit: str) -> str:
    """A warning, if the values are unlikely to be repeats of one thing. Of many, a few may stray."""
    ordered = sorted(values, key=abs)
    strays = len(ordered) // 10
    low, high = ordered[strays], ordered[-1 - strays]
    if abs(high) <= _FAR_APART * abs(low):
        return ""
    span = " to ".join(units.format_value(value, unit) for value in (min(values), max(values)))
    return (
        f"'{name}' is given {len(values):,} times with values far apart ({span}), and their median is kept: "
        "give each a name of its own, or pick one with `match`"
    )


def summarised(warnings: list[str]) -> list[str]:
    """The first few of `far_apart`'s warnings, and a count of the rest."""
    if len(warnings) <= _MOST_WARNINGS + 1:
        return warnings
    return [
        *warnings[:_MOST_WARNINGS],
        f"{len(warnings) - _MOST_WARNINGS:,} more names have values far apart",
    ]
