"""The parsers that the user aims: `regex` and `csv`."""

import re
from collections.abc import Callable, Iterator
from itertools import groupby

from engine.errors import FlowError, suggest
from engine.measure import units
from engine.measure.parsers import rows, tables
from engine.measure.parsers import text as scan
from engine.measure.parsers.readings import UNNAMED, Columns, NothingFound, Reading, Rule

_PART = r"(\d++(?:[.,]\d++)?)\s*+"
_DURATION = re.compile(rf"(?:{_PART}h\s*+)?(?:{_PART}m(?:in)?\s*+)?(?:{_PART}s)?")
_SPREAD = re.compile(r"\s*+\(?(?:±|\+/?-).*")

Search = Callable[[re.Pattern[str], str], list[tuple[str, ...]]]
"""Gives the groups of each match."""


def search_here(pattern: re.Pattern[str], text: str) -> list[tuple[str, ...]]:
    return [match.groups("") for match in pattern.finditer(text)]


def compile_regex(rule: Rule) -> re.Pattern[str]:
    if not rule.regex:
        raise FlowError("the format regex needs a pattern", r"write {regex: 'time: (?P<value>\S+) ms'}")
    try:
        pattern = re.compile(rule.regex, re.MULTILINE)
    except re.error as error:
        raise FlowError(f"the regex '{rule.regex}' is not valid: {error}") from None
    if "value" not in pattern.groupindex and (pattern.groups != 1 or pattern.groupindex):
        raise FlowError("the regex has no group named value", r"write one like 'time: (?P<value>\S+) ms'")
    return pattern


def read_regex(text: str, rule: Rule, search: Search = search_here) -> Iterator[Reading]:
    pattern = compile_regex(rule)
    positions = pattern.groupindex or {"value": 1}
    groups = [{title: match[n - 1] for title, n in positions.items()} for match in search(pattern, text)]
    if not groups:
        raise NothingFound(f"nothing matches the regex '{rule.regex}'")
    decimal = rule.decimal or scan.decimal_mark(group["value"] for group in groups)
    for group in groups:
        name = group.get("name", "").strip()
        reading = from_text(name or UNNAMED, group["value"], group.get("unit", ""), decimal)
        reading.is_named, reading.settings, reading.column = bool(name), group, "value"
        reading.error = rows.failure(group) or reading.error
        yield reading


def read_csv(text: str, rule: Rule) -> Iterator[Reading]:
    columns = rule.csv if isinstance(rule.csv, Columns) else Columns(rule.csv or "value")
    names = [columns.name] if isinstance(columns.name, str) else list(columns.name)
    required = [columns.value, *names, *filter(None, [columns.unit])]
    table = tables.table(text, required)
    if not table:
        titles = max((tables.split_row(line, 2) for line in text.split("\n", 50)[:50]), key=len)
        missing = [title for title in required if tables.position(titles, title) == tables.ABSENT]
        hint = suggest(missing[0], titles, "columns") if titles and missing else ""
        raise NothingFound(f"there is no row under a header with {', '.join(map(repr, required))}", hint)
    decimal = rule.decimal or scan.decimal_mark(
        row.cell(tables.position(row.header, columns.value)) for row in table
    )
    for header, alike in groupby(table, key=lambda row: row.header):
        value_at = tables.position(header, columns.value)
        unit_at = tables.position(header, columns.unit or "unit")
        names_at = [tables.position(header, name) for name in names or ["name"]]
        title = header[value_at]
        stated = re.fullmatch(r".*[(\[]([^()\[\]]+)[)\]]", title)
        for row in alike:
            name = " ".join(map(row.cell, names_at)).strip()
            unit = row.cell(unit_at) or (stated[1] if stated else "")
            reading = from_text(name or columns.value, row.cell(value_at), unit, decimal)
            fields, misfit = dict(zip(header, row.cells, strict=False)), row.misfit
            reading.is_named, reading.settings, reading.column = bool(name), {} if misfit else fields, title
            reading.error = misfit or rows.failure(fields, title) or reading.error
            yield reading


def from_text(name: str, written: str, unit: str, decimal: str | None) -> Reading:
    if not scan.is_number(written):
        return scan.not_a_number(name, written)
    value, attached = _quantity(written, decimal)
    if not attached:
        return Reading(name, value, unit.strip())
    if re.search(r"\d", attached):
        # `0x1F` and `1_000` are not 0 and 1 of some unit.
        return scan.not_a_number(name, written)
    if unit.strip() and (expanded := units.expand_prefix(value, attached, unit)) is not None:
        value, attached = expanded, ""
    if unit.strip() and attached and units.normalise(unit) != units.normalise(attached):
        return Reading(name, error=f"'{scan.shorten(written)}' is not a number of {scan.shorten(unit)}")
    return Reading(name, value, unit.strip() or attached)


def _quantity(written: str, decimal: str | None) -> tuple[float, str]:
    """Also of `12 ms ± 1 ms`, and of `1m30.5s` as the shell's `time` writes it."""
    duration = _DURATION.fullmatch(written.strip())
    if duration and duration.groups().count(None) < 2:
        hours, minutes, seconds = map(scan.ungrouped, duration.groups("0"))
        return 3600 * hours + 60 * minutes + seconds, "s"
    value, attached = scan.quantity(written, decimal)
    return value, _SPREAD.sub("", attached[:200])
