"""The `json` parser: the values that a JMESPath expression finds, and the failures that it passes over."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

from msgspec import Struct

from engine.errors import FlowError
from engine.measure.parsers import rows
from engine.measure.parsers import text as scan
from engine.measure.parsers.documents import documents
from engine.measure.parsers.generic import from_text
from engine.measure.parsers.readings import UNNAMED, NothingFound, ParseError, Reading, Rule

if TYPE_CHECKING:
    from jmespath.parser import ParsedResult

_UNFIT = (TypeError, ValueError, OverflowError, RecursionError)
"""What a search raises. JMESPath's own errors are among the first two."""


class _Origin(Struct):
    """What the objects around a number say about it."""

    settings: dict[str, str]
    failure: str = ""


_Origins = dict[int, _Origin]
"""By identity: a search returns the document's own numbers, without the objects that held them."""


class _Gap(str):
    """Stands for a null, or for what a failed row lacks. JMESPath drops both without a word."""

    problem = "'null' is not a number"

    def get(self, _key: str) -> Self:
        return self


class _FailedRow(dict[str, Any]):
    def __init__(self, fields: dict[str, Any], failure: str) -> None:
        super().__init__(fields)
        self.gap = _Gap()
        self.gap.problem = f"a row has no value, and {failure}"

    def get(self, key: str, _default: Any = None) -> Any:
        found = super().get(key)
        return self.gap if found is None else found


def compile_expression(rule: Rule) -> "ParsedResult":
    import jmespath

    try:
        return jmespath.compile(rule.json or "@")
    except jmespath.exceptions.JMESPathError as error:
        raise FlowError(f"'{rule.json}' is not JMESPath: {error}") from None


def read(text: str, rule: Rule) -> list[Reading]:
    expression = compile_expression(rule)
    found = documents(text)
    if not found:
        raise NothingFound("there is no JSON")
    origins: _Origins = {}
    readings: list[Reading] = []
    is_found = False
    try:
        _survey(found, _Origin({}), origins)
        # Many programs write NaN as null. An expression that mentions null has a use for them.
        null = _Gap() if "null" in text and "null" not in rule.json else None
        has_gaps = null is not None or any(origin.failure for origin in origins.values())
        for document in found:
            if (result := expression.search(document)) is not None:
                is_found = True
                readings += _values(result, "", "", rule, origins)
            if has_gaps:
                with suppress(*_UNFIT):
                    readings += _gaps(expression.search(_with_gaps(document, null, origins)))
    except _UNFIT as error:
        raise ParseError(f"'{rule.json}' does not fit the JSON: {scan.shorten(str(error), 200)}") from None
    if not (readings or is_found):
        raise NothingFound(f"'{rule.json}' finds nothing in the JSON")
    return readings


def _survey(found: dict[str, Any] | list[Any], origin: _Origin, origins: _Origins) -> None:
    if isinstance(found, dict):
        settings = rows.settings(found)
        for key in ("params", "parameters"):
            if isinstance(found.get(key), dict):
                settings |= {name: scan.plain(value) for name, value in found[key].items()}
        origin = _Origin(origin.settings | settings, rows.failure(found) or origin.failure)
        origins[id(found)] = origin
    for item in found.values() if isinstance(found, dict) else found:
        # Python shares its texts of one letter, so their identity says nothing.
        if isinstance(item, float) or (isinstance(item, str) and len(item) > 1):
            origins[id(item)] = origin
        elif isinstance(item, dict) and isinstance(found, list):
            # A report that failed as a whole may list rows that did not.
            _survey(item, _Origin(origin.settings), origins)
        elif isinstance(item, (dict, list)):
            _survey(item, origin, origins)


def _values(found: Any, name: str, unit: str, rule: Rule, origins: _Origins) -> list[Reading]:
    if isinstance(found, list):
        return [reading for item in found for reading in _values(item, name, unit, rule, origins)]
    if isinstance(found, dict) and "value" not in found:
        named = {f"{name}.{key}" if name else key: item for key, item in found.items()}
        return [reading for key, item in named.items() for reading in _values(item, key, unit, rule, origins)]
    readings = (
        _row(found, name, unit, rule, origins) if isinstance(found, dict) else [_one(found, name, unit, rule)]
    )
    if origin := origins.get(id(found)):
        for reading in readings:
            reading.settings = reading.settings or origin.settings
            reading.error = origin.failure or reading.error
    return readings


def _one(found: object, name: str, unit: str, rule: Rule) -> Reading:
    if isinstance(found, (int, float)) and not isinstance(found, bool):
        reading = Reading(name or UNNAMED, float(found), unit)
    else:
        reading = from_text(name or UNNAMED, scan.plain(found), unit, rule.decimal or ".")
    reading.is_named = bool(name)
    return reading


def _row(row: dict[str, Any], name: str, unit: str, rule: Rule, origins: _Origins) -> list[Reading]:
    own = row.get("name")
    label = f"{own:g}" if isinstance(own, float) else str(own or name).strip()
    stated = str(row.get("better") or "").strip().lower()
    readings = _values(row["value"], label, str(row.get("unit") or unit), rule, origins)
    for reading in readings:
        if stated in ("lower", "higher"):
            reading.better = "lower" if stated == "lower" else "higher"
        elif stated and not rule.better:
            reading.error = f"its `better` is '{scan.shorten(stated)}', and must be lower or higher"
    return readings


def _with_gaps(found: Any, null: _Gap | None, origins: _Origins) -> Any:
    """A copy in which a search finds a gap wherever it would have found nothing."""
    if isinstance(found, list):
        return [_with_gaps(item, null, origins) for item in found]
    if isinstance(found, dict):
        fields = {key: _with_gaps(item, null, origins) for key, item in found.items()}
        failure = origins[id(found)].failure
        return _FailedRow(fields, failure) if failure else fields
    return null if found is None else found


def _gaps(found: Any) -> Iterator[Reading]:
    if isinstance(found, list):
        for item in found:
            yield from _gaps(item)
    elif isinstance(found, _Gap):
        yield Reading(UNNAMED, error=found.problem, is_named=False)
