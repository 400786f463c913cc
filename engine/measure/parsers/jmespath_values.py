"""The `json` parser: the values that a JMESPath expression finds, and the failures that it passes over."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Self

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


class _Origin(NamedTuple):
    """What the objects around a number say about it."""

    settings: dict[str, str]
    failure: str = ""


class _Gap(str):
    """Stands for a null, or for what a failed row lacks. JMESPath drops both without a word."""

    problem = "'null' is not a number"

    def get(self, _key: str) -> Self:
        return self


class _FailedRow(dict[str, Any]):
    gap: _Gap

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
    try:
        results = [expression.search(document) for document in found]
        readings = [
            reading
            for document, result in zip(found, results, strict=True)
            for reading in _Document(document, rule).readings(result, expression)
        ]
    except _UNFIT as error:
        raise ParseError(f"'{rule.json}' does not fit the JSON: {scan.shorten(str(error), 200)}") from None
    if not readings and results.count(None) == len(results):
        raise NothingFound(f"'{rule.json}' finds nothing in the JSON")
    return readings


class _Document:
    def __init__(self, document: Any, rule: Rule) -> None:
        self._rule = rule
        self._has_gaps = False
        # By identity: a search returns the document's own numbers, without the objects that held them.
        self._origins: dict[int, _Origin] = {}
        self._marked = self._survey(document, _Origin({}))

    def readings(self, result: Any, expression: "ParsedResult") -> Iterator[Reading]:
        if result is not None:
            yield from self._values(result)
        if self._has_gaps:
            with suppress(*_UNFIT):
                yield from _gaps(expression.search(self._marked))

    def _survey(self, found: Any, origin: _Origin) -> Any:
        """Notes where each number stands, and returns a copy in which the gaps are marked."""
        if isinstance(found, list):
            # A report that failed as a whole may list rows that did not.
            for_rows = _Origin(origin.settings)
            return [self._survey(item, for_rows if isinstance(item, dict) else origin) for item in found]
        if isinstance(found, dict):
            origin = _Origin(origin.settings | _settings(found), rows.failure(found) or origin.failure)
            self._origins[id(found)] = origin
            marked = {key: self._survey(item, origin) for key, item in found.items()}
            if not origin.failure:
                return marked
            failed = _FailedRow(marked)
            failed.gap = self._gap(f"a row has no value, and {origin.failure}")
            return failed
        # Python shares its texts of one letter, so their identity says nothing.
        if isinstance(found, float) or (isinstance(found, str) and len(found) > 1):
            self._origins[id(found)] = origin
        # Many programs write NaN as null. An expression that mentions null has a use for them.
        return self._gap(_Gap.problem) if found is None and "null" not in self._rule.json else found

    def _gap(self, problem: str) -> _Gap:
        self._has_gaps = True
        gap = _Gap()
        gap.problem = problem
        return gap

    def _values(self, found: Any, name: str = "", unit: str = "") -> Iterator[Reading]:
        if isinstance(found, list):
            for item in found:
                yield from self._values(item, name, unit)
        elif isinstance(found, dict) and "value" in found:
            yield from self._row(found, name, unit)
        elif isinstance(found, dict):
            for key, item in found.items():
                yield from self._values(item, f"{name}.{key}" if name else key, unit)
        else:
            if isinstance(found, int | float) and not isinstance(found, bool):
                reading = Reading(name or UNNAMED, float(found), unit)
            else:
                reading = from_text(name or UNNAMED, scan.plain(found), unit, self._rule.decimal or ".")
            reading.is_named = bool(name)
            yield self._with_origin(reading, found)

    def _row(self, row: dict[str, Any], name: str, unit: str) -> Iterator[Reading]:
        own = row.get("name")
        label = f"{own:g}" if isinstance(own, float) else str(own or name).strip()
        stated = str(row.get("better") or "").strip().lower()
        for reading in self._values(row["value"], label, str(row.get("unit") or unit)):
            if stated in ("lower", "higher"):
                reading.better = "lower" if stated == "lower" else "higher"
            elif stated and not self._rule.better:
                reading.error = f"its `better` is '{scan.shorten(stated)}', and must be lower or higher"
            yield self._with_origin(reading, row)

    def _with_origin(self, reading: Reading, found: Any) -> Reading:
        if origin := self._origins.get(id(found)):
            reading.settings = reading.settings or origin.settings
            reading.error = origin.failure or reading.error
        return reading


def _settings(row: dict[str, Any]) -> dict[str, str]:
    found = rows.settings({key: item for key, item in row.items() if key != "value"})
    for key in ("params", "parameters"):
        if isinstance(row.get(key), dict):
            found |= {name: scan.plain(value) for name, value in row[key].items()}
    return found


def _gaps(found: Any) -> Iterator[Reading]:
    if isinstance(found, list):
        for item in found:
            yield from _gaps(item)
    elif isinstance(found, _Gap):
        yield Reading(UNNAMED, error=found.problem, is_named=False)
