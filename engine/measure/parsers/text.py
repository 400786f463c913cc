"""Numbers, tables and JSON documents amid whatever else a program prints."""

import csv
import json
import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from typing import Any

from engine.measure.parsers.readings import ParseError, Reading

NUMBER = (
    r"[-+−]?(?:(?i:nan|inf(?:inity)?)\b"
    r"|[.,]?\d++(?>(?:[.,'’\u00a0\u202f]\d++| \d{3}\b){0,8})(?:[eE][-+]?\d++)?)"
)

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|[()][0-9A-B])")
_QUANTITY = re.compile(rf"({NUMBER})\.?\s*+((?:[^\W\d]|[%/(\[±]).*)?")
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{2,3}})*[{mark}]\d{{3}}") for mark in ".,"}
_OTHER = {".": ",", ",": "."}
_SEPARATORS = ",;\t|"
_JSON_LINE = re.compile(
    r'\s*+\{?\s*+"[^"]*+"\s*+:.*'
    r'|(?>(?:[\s{}\[\],:]++|"(?>(?:[^"\\]++|\\.)*)"|-?\d[\d.eE+-]*+|true|false|null|NaN|-?Infinity)*)'
)
_BROKEN_CELL = re.compile(r'(?<![^,;\t\n])"[^"\n]++(?>(?:\n[^"\n]++){1,5})"(?![^,;\t\n])')
_JSON_START = re.compile(r"^[ \t]*+(?=\{|\[(?!\d++:))", re.MULTILINE)


def clean(content: bytes) -> str:
    """Text without colour codes, in which every line ends in a line feed alone."""
    text = _ESCAPES.sub("", content.decode("utf-8-sig", errors="replace"))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The decimal mark of numbers that were written together, if any of them gives it away."""
    for text in texts:
        if (found := _QUANTITY.fullmatch(text.strip())) and (mark := _own_mark(found[1])):
            return mark
    return None


def quantity(text: str, decimal: str | None = None) -> tuple[float, str]:
    """A number, and the unit that follows it, if any. `1,234` is refused unless `decimal` is known."""
    found = _QUANTITY.fullmatch(text.strip())
    if not found:
        raise ParseError(f"'{shorten(text)}' is not a number")
    digits = re.sub(r"[ '’\u00a0\u202f]", "", found[1]).replace("−", "-")
    mark = _own_mark(found[1]) or decimal
    if mark is None and "," in digits:
        raise ParseError(
            f"'{found[1]}' could be {digits.replace(',', '.')} or {digits.replace(',', '')}",
            "say which mark is the decimal one, with `decimal: ','` or `decimal: '.'`",
        )
    whole, point, fraction = digits.partition(mark or ".")
    grouping = _OTHER[mark or "."]
    if _GROUPED[grouping].fullmatch(whole):
        whole = whole.replace(grouping, "")
    try:
        return float(f"{whole}.{fraction}" if point else whole), (found[2] or "").strip()
    except ValueError:
        raise ParseError(f"'{shorten(text)}' is not a number") from None


def ungrouped(text: str) -> float:
    """A number from a program that never groups digits, so that a lone comma is the decimal mark."""
    value, rest = quantity(text, "," if "," in text else ".")
    if rest:
        raise ParseError(f"'{shorten(text)}' is not a number")
    return value


def is_number(text: str) -> bool:
    return _QUANTITY.fullmatch(text.strip()) is not None


def not_a_number(name: str, text: str) -> Reading:
    return Reading(name, error=f"'{shorten(text)}' is not a number" if text.strip() else "it has no value")


def shorten(text: str, length: int = 120) -> str:
    text = text.strip()
    return text if len(text) <= length else f"{text[:length]}…"


def last_lines(text: str, count: int) -> list[str]:
    """The end of an output, fit to show."""
    lines = [line for line in text[-20_000:].split("\n") if line.strip()][-count:]
    return [re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "�", shorten(line, 200)) for line in lines]


def cells(line: str, separator: str = ",") -> list[str]:
    """One line at a time, so that a stray quote in the noise swallows nothing."""
    try:
        row = next(
            csv.reader(
                [line.strip().strip("|") if separator == "|" else line],
                delimiter=separator,
                skipinitialspace=True,
            ),
            [],
        )
    except csv.Error:
        return []
    return [cell.strip() for cell in row]


def split_row(line: str, fewest: int) -> list[str]:
    """The cells of a row that needs no header, by the first separator that gives `fewest` of them."""
    for separator in reversed(_SEPARATORS):
        if line.count(separator) >= fewest - 1 and len(row := cells(line, separator)) >= fewest:
            return row
    return []


@lru_cache(maxsize=1024)
def column_key(title: str) -> str:
    """A column's title without its case, spacing or unit: `Time (ms)` is `time`."""
    return re.sub(r"[\s_-]+", "_", re.sub(r"[(\[][^()\[\]]*[)\]]$", "", title).strip("# ").casefold())


def table(text: str, required: Collection[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Each line below a header that has the `required` columns, as that header's titles and its cells."""
    wanted = {column_key(title) for title in required}
    word = max(next(iter(wanted)).split("_"), key=len)
    header: list[str] = []
    separator = ","
    for line in _BROKEN_CELL.sub(lambda cell: cell[0].replace("\n", " "), text).split("\n"):
        if word in line.casefold():
            splits = [(cells(line, mark), mark) for mark in _SEPARATORS]
            if headers := [split for split in splits if wanted <= set(map(column_key, split[0]))]:
                header, separator = max(headers, key=lambda split: len(split[0]))
                continue
        # A Markdown table has a rule under its header.
        if header and line.strip(" \t,;|:-"):
            yield header, cells(line, separator)


def documents(text: str) -> list[Any]:
    """Every JSON object or array. Lines that cannot be JSON are passed over, also within one."""
    kept = "\n".join(filter(None, map(_json_part, text.split("\n"))))
    decoder = json.JSONDecoder(parse_int=float)
    found = []
    position = 0
    while start := _JSON_START.search(kept, position):
        try:
            document, position = decoder.raw_decode(kept, start.end())
        except json.JSONDecodeError as error:
            near = shorten(kept[kept.rfind("\n", 0, error.pos) + 1 :].partition("\n")[0])
            at_end = not kept[error.pos :].strip()
            raise ParseError(
                "the JSON is cut short" if at_end else f"the JSON is broken at: {near}"
            ) from None
        except RecursionError:
            raise ParseError("the JSON is nested too deeply") from None
        found.append(document)
    return found


def listed(text: str, key: str) -> list[dict[str, Any]]:
    """The objects in the list under `key` of each JSON document."""
    if f'"{key}"' not in text:
        return []
    lists = [document.get(key) for document in documents(text) if isinstance(document, dict)]
    return [row for rows in lists if isinstance(rows, list) for row in rows if isinstance(row, dict)]


def _json_part(line: str) -> str:
    if _JSON_LINE.fullmatch(line) or line.lstrip().startswith('[{"'):
        return line
    # A logger may have put its prefix before a whole object.
    _, brace, rest = line.partition('{"')
    return (
        brace + rest if brace and _JSON_LINE.fullmatch(brace + rest) and rest.rstrip().endswith("}") else ""
    )


def _own_mark(digits: str) -> str | None:
    """The decimal mark that a number shows by itself."""
    marks = re.findall("[.,]", digits)
    if not marks:
        return None
    last: str = marks[-1]
    if marks.count(last) > 1:
        return _OTHER[last]
    return None if _GROUPED[last].fullmatch(digits) else last
