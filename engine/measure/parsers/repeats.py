"""Readings that share a name: those that the output tells apart, and those that lie far apart."""

from collections.abc import Iterable, Sequence
from itertools import takewhile

from engine.errors import suggest
from engine.measure import units
from engine.measure.parsers import rows
from engine.measure.parsers.readings import ParseError, Reading
from engine.measure.parsers.text import column_key, escaped, legible, plain, shorten

_FAR_APART = 3
_MOST_WARNINGS = 5


def by_name(readings: Iterable[Reading]) -> dict[str, list[Reading]]:
    found: dict[str, list[Reading]] = {}
    for reading in readings:
        found.setdefault(reading.name, []).append(reading)
    return found


def name_by(readings: list[Reading], titles: Sequence[str]) -> None:
    """Adds the fields that the user has chosen to every name."""
    for title in titles:
        for reading in readings:
            own = [key for key in reading.settings if column_key(key) == column_key(title)]
            if own:
                _add_setting(reading, own[0])
            elif not reading.error:
                problem = f"`by` names '{title}', which the row of {shorten(reading.name)} lacks"
                raise ParseError(problem, suggest(title, map(legible, reading.settings), "fields"))


def tell_apart(readings: list[Reading], *, numbers_are_labels: bool) -> None:
    """Adds to a name that repeats as few of its settings as separate its rows: `solve grid=small`."""
    labels = ("label", "number") if numbers_are_labels else ("label",)
    for same_name in by_name(readings).values():
        if len(same_name) == 1:
            continue
        roles = _roles(same_name)
        subject, groups = same_name[0].subject, [same_name]
        for title, role in roles.items():
            splits = any(
                (role == "setting" or (role in labels and not _are_numbered(group))) and _differ(group, title)
                for group in groups
            )
            if splits:
                for reading in same_name:
                    reading.unsplit = subject
                    _add_setting(reading, title)
                groups = list(by_name(same_name).values())
        for group in groups:
            harmless = ("incidental", "number") if _are_numbered(group) else ("incidental",)
            differing = [t for t, role in roles.items() if role not in harmless and _differ(group, t)]
            group[0].merged_over = legible(", ".join(differing[:5]))


def _roles(same_name: list[Reading]) -> dict[str, rows.Role]:
    titles = dict.fromkeys(title for reading in same_name for title in reading.settings)
    first = same_name[0]
    if first.column is None:
        return dict.fromkeys(titles, "setting")
    leading = set(takewhile(lambda title: title != first.column, first.settings))
    return {
        title: rows.role(title, set(_texts(same_name, title)), follows_value=title not in leading)
        for title in titles
        if title != first.column
    }


def _texts(readings: list[Reading], title: str) -> list[str]:
    return [" ".join(plain(r.settings[title]).split()) for r in readings if title in r.settings]


def _differ(readings: list[Reading], title: str) -> bool:
    return len(set(_texts(readings, title))) > 1


def _are_numbered(readings: list[Reading]) -> bool:
    """Whether a field such as `iter` numbers these rows, from 0 or from 1."""
    counts = (_texts(readings, title) for title in readings[0].settings if rows.is_counter(title))
    return any(texts == [str(first + n) for n in range(len(texts))] for texts in counts for first in (0, 1))


def _add_setting(reading: Reading, title: str) -> None:
    for text in _texts([reading], title):
        setting = f"{title.removeprefix('params.').removeprefix('parameters.')}={text}"
        stands_in = not (reading.is_named or reading.shared_name)
        reading.shared_name = reading.shared_name or reading.name
        reading.subject = setting if stands_in else f"{reading.subject} {setting}"


def make_legible(readings: list[Reading]) -> None:
    """What is no text becomes �, unless two names would then be one."""
    readings = [reading for reading in readings if not (reading.name + reading.unit).isascii()]
    spellings: dict[str, set[str]] = {}
    for reading in readings:
        spellings.setdefault(legible(reading.name), set()).add(reading.name)
    for reading in readings:
        spell = escaped if len(spellings[legible(reading.name)]) > 1 else legible
        reading.subject, reading.detail = spell(reading.subject), spell(reading.detail)
        reading.unit, reading.unsplit = legible(reading.unit), legible(reading.unsplit)


def warning(name: str, values: list[float], unit: str, merged_over: str) -> str:
    """Says so if the values may not be repeats of one thing. Of many, a few may stray."""
    ordered = sorted(values, key=abs)
    strays = len(ordered) // 10
    low, high = ordered[strays], ordered[-1 - strays]
    if abs(high) > _FAR_APART * abs(low):
        span = " to ".join(units.format_value(value, unit) for value in (min(values), max(values)))
        doubt, remedy = f"values far apart ({span})", "give each a name of its own, or pick one with `match`"
    elif merged_over:
        doubt, remedy = (
            f"different {merged_over}",
            "list the fields that name a row in `by`, or write `by: []`",
        )
    else:
        return ""
    return f"'{name}' is given {len(values):,} times with {doubt}, and their median is kept: {remedy}"


def summarised(warnings: list[str]) -> list[str]:
    """The first few of these warnings, and a count of the rest."""
    if len(warnings) <= _MOST_WARNINGS + 1:
        return warnings
    return [*warnings[:_MOST_WARNINGS], f"{len(warnings) - _MOST_WARNINGS:,} more names repeat like these"]
