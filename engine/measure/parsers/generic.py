"""The parsers that the user aims: `regex`, `json` and `csv`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from engine.errors import FlowError, suggest
from engine.measure import units
from engine.measure.parsers import text as scan
from engine.measure.parsers.readings import Columns, NothingFound, ParseError, Reading, Rule

if TYPE_CHECKING:
    from jmespath.parser import ParsedResult

_UNNAMED = "value"
_NO_RESULT = re.compile(r"(?i)error|fail(?:ed)?|n/a|null|none")
_PART = r"(\d++(?:[.,]\d++)?)\s*+"
_DURATION = re.compile(rf"(?:{_PART}h\s*+)?(?:{_PART}m(?:in)?\s*+)?(?:{_PART}s)?")
_SPREAD = re.compile(r"\s*+\(?(?:±|\+/?-).*")


class _Null(str):
    """Stands for JSON's null, which JMESPath does not tell from a key that is absent."""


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


def read_regex(text: str, rule: Rule) -> Iterator[Reading]:
    matches = list(compile_regex(rule).finditer(text))
    if not matches:
        raise NothingFound(f"nothing matches the regex '{rule.regex}'")
    groups = [{"value": match[1]} | match.groupdict("") for match in matches]
    decimal = rule.decimal or scan.decimal_mark(group["value"] or "" for group in groups)
    for group in groups:
        name = group.get("name", "").strip() or _UNNAMED
        yield _from_text(name, group["value"] or "", group.get("unit", ""), decimal)


def compile_json(rule: Rule) -> "ParsedResult":
    import jmespath

    try:
        return jmespath.compile(rule.json or "@")
    except jmespath.exceptions.JMESPathError as error:
        raise FlowError(f"'{rule.json}' is not JMESPath: {error}") from None


def read_json(text: str, rule: Rule) -> Iterator[Reading]:
    from jmespath.exceptions import JMESPathError

    expression = compile_json(rule)
    documents = scan.documents(text)
    if not documents:
        raise NothingFound("there is no JSON")
    try:
        results = [result for document in documents if (result := expression.search(document)) is not None]
    except (JMESPathError, TypeError, ValueError, OverflowError) as error:
        raise ParseError(f"'{rule.json}' does not fit the JSON: {scan.shorten(str(error), 200)}") from None
    if not results:
        raise NothingFound(f"'{rule.json}' finds nothing in the JSON")
    for result in results:
        yield from _from_json(result, "", rule)
    # Many programs write NaN as null. An expression that mentions null has a use for them.
    if "null" in text and "null" not in rule.json:
        with suppress(JMESPathError, TypeError, ValueError, OverflowError, RecursionError):
            if _holds_null([expression.search(_marking_nulls(document)) for document in documents]):
                yield scan.not_a_number(_UNNAMED, "null")


def _marking_nulls(found: Any) -> Any:
    if isinstance(found, dict):
        return {key: _marking_nulls(item) for key, item in found.items()}
    if isinstance(found, list):
        return list(map(_marking_nulls, found))
    return _Null() if found is None else found


def _holds_null(found: Any) -> bool:
    return any(map(_holds_null, found)) if isinstance(found, list) else isinstance(found, _Null)


def read_csv(text: str, rule: Rule) -> Iterator[Reading]:
    columns = rule.csv if isinstance(rule.csv, Columns) else Columns(rule.csv or "value")
    names = [columns.name] if isinstance(columns.name, str) else list(columns.name)
    required = [columns.value, *names, *filter(None, [columns.unit])]
    rows = [
        (header, row) for header, row in scan.table(text, required) if _is_data(header, row, columns.value)
    ]
    if not rows:
        titles = max((scan.split_row(line, 2) for line in text.split("\n", 50)[:50]), key=len)
        missing = [title for title in required if _position(titles, title) is None]
        hint = suggest(missing[0], titles, "columns") if titles and missing else ""
        raise NothingFound(f"there is no row under a header with {', '.join(map(repr, required))}", hint)
    decimal = rule.decimal or scan.decimal_mark(_cell(header, row, columns.value) for header, row in rows)
    for header, row in rows:
        title = _cell(header, header, columns.value)
        stated = re.fullmatch(r"(.*?)\s*[(\[]([^()\[\]]+)[)\]]", title)
        name = " ".join(_cell(header, row, column) for column in names or ["name"]).strip()
        unit = _cell(header, row, columns.unit or "unit") or (stated[2] if stated else "")
        reading = _from_text(name or columns.value, _cell(header, row, columns.value), unit, decimal)
        if any(row[len(header) :]):
            reading.error = f"its row has {len(row)} cells, and the header {len(header)}"
        yield reading


def _position(header: list[str], title: str) -> int | None:
    if title in header:
        return header.index(title)
    keys = [scan.column_key(cell) for cell in header]
    return keys.index(key) if (key := scan.column_key(title)) in keys else None


def _cell(header: list[str], row: list[str], title: str) -> str:
    position = _position(header, title)
    return row[position] if position is not None and position < len(row) else ""


def _is_data(header: list[str], row: list[str], column: str) -> bool:
    """A line of the table's shape counts even without a number, so that a failed row is not lost."""
    if len(row) == len(header) > 1 and not row[0].startswith("#"):
        return True
    value = _cell(header, row, column)
    if len(row) == 1 < len(header):
        return False
    return scan.is_number(value) or _NO_RESULT.fullmatch(value) is not None


def _from_text(name: str, written: str, unit: str, decimal: str | None) -> Reading:
    if not scan.is_number(written):
        return scan.not_a_number(name, written)
    value, attached = _quantity(written, decimal)
    if re.search(r"\d", attached):
        # `0x1F` and `1_000` are not 0 and 1 of some unit.
        return scan.not_a_number(name, written)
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


def _from_json(found: Any, name: str, rule: Rule, unit: str = "") -> Iterator[Reading]:
    if isinstance(found, list):
        for item in found:
            yield from _from_json(item, name, rule, unit)
    elif isinstance(found, dict) and "value" in found:
        own = found.get("name")
        label = f"{own:g}" if isinstance(own, float) else str(own or name).strip()
        for reading in _from_json(found["value"], label, rule, str(found.get("unit") or unit)):
            stated = str(found.get("better") or "").strip().lower()
            if stated in ("lower", "higher"):
                reading.better = "lower" if stated == "lower" else "higher"
            elif stated and not rule.better:
                reading.error = f"its `better` is '{scan.shorten(stated)}', and must be lower or higher"
            yield reading
    elif isinstance(found, dict):
        for key, item in found.items():
            yield from _from_json(item, f"{name}.{key}" if name else key, rule, unit)
    elif isinstance(found, int | float) and not isinstance(found, bool):
        yield Reading(name or _UNNAMED, float(found), unit)
    else:
        written = found if isinstance(found, str) else "null" if found is None else str(found).lower()
        yield _from_text(name or _UNNAMED, written, unit, rule.decimal or ".")
