"""The `json` parser: the values that a JMESPath expression finds, and the failures that it passes over."""

import re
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
_NESTED = (dict, list)
_WIDEST_ROW = 100
"""An object with more fields is a map of results, and not the settings of those within it."""


class _Place(Struct, gc=False):
    """Where a value stands in a document."""

    key: str = ""
    around: dict[str, Any] = {}
    """The fields of its row and of the objects around that."""
    failure: str = ""

    def within(self, row: dict[str, Any], key: str) -> "_Place":
        own = row if len(row) <= _WIDEST_ROW else {}
        fields = dict(self.around)
        for title, item in own.items():
            if not isinstance(item, _NESTED):
                fields[title] = item
            elif isinstance(item, dict) and title != key and len(item) <= _WIDEST_ROW:
                fields |= {f"{title}.{k}": v for k, v in item.items() if not isinstance(v, _NESTED)}
        return _Place(key, fields, rows.failure(own, key) or self.failure)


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
    readings: list[Reading] = []
    is_found = False
    try:
        for document in found:
            survey = _Survey(rule)
            with_gaps = survey.with_gaps(document, _Place())
            if (result := expression.search(document)) is not None:
                is_found = True
                readings += survey.readings(result, "", "", _Place())
            with suppress(*_UNFIT):
                readings += _gaps(expression.search(with_gaps))
    except _UNFIT as error:
        raise ParseError(f"'{rule.json}' does not fit the JSON: {scan.shorten(str(error), 200)}") from None
    if not (readings or is_found):
        raise NothingFound(f"'{rule.json}' finds nothing in the JSON")
    return readings


class _Survey:
    """Visits as much of one document as the expression can read."""

    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self._reads_any_key = re.search(r"(?<!\[)\*|values", rule.json)
        # Many programs write NaN as null. An expression that mentions null has a use for them.
        self._null = None if "null" in rule.json else _Gap()
        self._places: dict[int, _Place] = {}
        """By identity: a search returns the document's own numbers, without the objects that held them."""

    def with_gaps(self, found: Any, place: _Place) -> Any:
        """Notes each value's place. In the copy, a search finds a gap wherever it would find nothing."""
        # Python shares its texts of one letter, so their identity says nothing.
        if isinstance(found, (float, dict, list)) or (isinstance(found, str) and len(found) > 1):
            self._places[id(found)] = place
        if isinstance(found, list):
            # A report that failed as a whole may list rows that did not.
            listed, items = _Place(place.key, place.around), []
            for item in found:
                items.append(self.with_gaps(item, listed if isinstance(item, dict) else place))
            return items
        if isinstance(found, dict):
            fields, failure = dict(found), rows.failure(found) or place.failure
            outer = _Place("", place.around, failure) if len(found) > _WIDEST_ROW else place
            for key in found:
                if self._reads_any_key or key in self._rule.json or not key.isidentifier():
                    fields[key] = self.with_gaps(found[key], outer.within(found, key))
            return _FailedRow(fields, failure) if failure else fields
        return self._null if found is None else found

    def readings(self, found: Any, name: str, unit: str, place: _Place) -> Iterator[Reading]:
        place = self._places.get(id(found), place)
        if isinstance(found, list):
            for item in found:
                yield from self.readings(item, name, unit, place)
        elif isinstance(found, dict) and "value" in found:
            yield from self._row(found, name, str(found.get("unit") or unit), place.within(found, "value"))
        elif isinstance(found, dict):
            for key, item in found.items():
                yield from self.readings(
                    item, f"{name}.{key}" if name else key, unit, place.within(found, key)
                )
        else:
            reading = (
                Reading(name or UNNAMED, float(found), unit)
                if type(found) in (int, float)
                else from_text(name or UNNAMED, scan.plain(found), unit, self._rule.decimal or ".")
            )
            reading.is_named, reading.settings, reading.column = bool(name), place.around, place.key
            reading.error = place.failure or reading.error
            yield reading

    def _row(self, row: dict[str, Any], name: str, unit: str, place: _Place) -> Iterator[Reading]:
        own = row.get("name")
        label = f"{own:g}" if isinstance(own, float) else str(own or name).strip()
        stated = str(row.get("better") or "").strip().lower()
        for reading in self.readings(row["value"], label, unit, place):
            if stated in ("lower", "higher"):
                reading.better = "lower" if stated == "lower" else "higher"
            elif stated and not self._rule.better:
                reading.error = f"its `better` is '{scan.shorten(stated)}', and must be lower or higher"
            yield reading


def _gaps(found: Any) -> Iterator[Reading]:
    if isinstance(found, list):
        for item in found:
            yield from _gaps(item)
    elif isinstance(found, _Gap):
        yield Reading(UNNAMED, error=found.problem, is_named=False)
