"""Numbers and text as programs print them."""

import re
from collections.abc import Iterable
from functools import lru_cache

from engine.measure.parsers.readings import ParseError, Reading

NUMBER = (
    r"[-+−]?(?:(?i:nan|inf(?:inity)?)\b"
    r"|[.,]?\d++(?>(?:[.,'’\u00a0\u202f]\d++| \d{3}\b){0,8})(?:[eE][-+]?\d++)?)"
)

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|[()][0-9A-B])")
_QUANTITY = re.compile(rf"({NUMBER})\.?\s*+((?:[^\W\d]|[%/(\[±]).*)?")
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{2,3}})*[{mark}]\d{{3}}") for mark in ".,"}
_PLAIN_DIGITS = str.maketrans("−", "-", " '’\u00a0\u202f")
_OTHER = {".": ",", ",": "."}
_HALF_PAIR = re.compile("[\ud800-\udc7f\udd00-\udfff]")
"""Surrogates other than those which stand for a byte."""


def clean(content: bytes) -> str:
    """Text without colour codes, in which every line ends in a line feed alone.

    Invalid bytes stay distinct, as surrogates. What is shown or stored must be made `legible`.
    """
    text = _ESCAPES.sub("", content.decode("utf-8-sig", errors="surrogateescape"))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def legible(text: str) -> str:
    """With � for each invalid byte, and for half a surrogate pair, which JSON allows."""
    if text.isascii():
        return text
    return _HALF_PAIR.sub("�", text).encode(errors="surrogateescape").decode(errors="replace")


def escaped(text: str) -> str:
    """With an escape, such as `\\xe9`, where `legible` has �."""
    halves = _HALF_PAIR.sub(lambda half: f"\\u{ord(half[0]):x}", text)
    return halves.encode(errors="surrogateescape").decode(errors="backslashreplace")


def plain(value: object) -> str:
    """A field, spelt the same whether it came as JSON or CSV."""
    if isinstance(value, str):
        return value
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    return str(value).removesuffix(".0")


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
    digits = found[1].translate(_PLAIN_DIGITS)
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


def cut_short(line: str) -> ParseError:
    return ParseError(f"the last row is cut short: {shorten(line)}")


def unended_line(text: str) -> str:
    """The last line, if it lacks the line feed that a program which ran to its end would have written."""
    return text.rpartition("\n")[2]


def shorten(text: str, length: int = 120) -> str:
    text = legible(text.strip())
    return text if len(text) <= length else f"{text[:length]}…"


def last_lines(text: str, count: int) -> list[str]:
    """The end of an output, fit to show."""
    lines = [line for line in text[-20_000:].split("\n") if line.strip()][-count:]
    return [re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "�", shorten(line, 200)) for line in lines]


@lru_cache(maxsize=1024)
def column_key(title: str) -> str:
    """A column's title without its case, spacing or unit: `Time (ms)` is `time`."""
    return re.sub(r"[\s_-]+", "_", re.sub(r"[(\[][^()\[\]]*[)\]]$", "", title).strip("# ").casefold())


def _own_mark(digits: str) -> str | None:
    """The decimal mark that a number shows by itself."""
    last = "." if digits.rfind(".") > digits.rfind(",") else ","
    if last not in digits:
        return None
    if digits.count(last) > 1:
        return _OTHER[last]
    return None if _GROUPED[last].fullmatch(digits) else last
