"""YAML 1.2 scalars, and how a value is written out again."""

import operator
import re
from collections.abc import Callable
from typing import Any

from engine.errors import FlowError

MAX_RESULT_BYTES = 1_000_000
QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
"""Matches a string within an expression."""

_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]{1,400})|(?P<based>0o[0-7]{1,400}|0x[0-9a-fA-F]{1,400})"
    r"|(?P<float>[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<special>[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))"
)


class Raw(str):
    """Shell code, spliced into a command on purpose."""


class Spelled:
    """A number that remembers how it was typed, so that `3.10` and `010` arrive unchanged."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


class SpelledInt(Spelled, int):
    pass


class SpelledFloat(Spelled, float):
    pass


def spelled(number: int | float, spelling: str) -> int | float:
    if str(number) == spelling:
        return number
    kept = SpelledInt(number) if isinstance(number, int) else SpelledFloat(number)
    kept.spelling = spelling
    return kept


def parse_scalar(text: str) -> Any:
    """The value of an unquoted scalar."""
    if text in _WORDS:
        return _WORDS[text]
    match = _NUMBER.fullmatch(text)
    if not match:
        return text
    if match.lastgroup in ("decimal", "based"):
        return spelled(int(text, 10 if match.lastgroup == "decimal" else 0), text)
    return spelled(float(text.replace(".", "") if match.lastgroup == "special" else text), text)


def as_text(value: object) -> str:
    """Nothing for an unset value, words for a list, JSON for a map."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, list | tuple):
        return " ".join(map(as_text, value))
    if isinstance(value, dict):
        import json

        return json.dumps(plain(value), ensure_ascii=False)
    return str(value)


def is_true(value: object) -> bool:
    """As a condition."""
    return bool(ConditionText(value) if isinstance(value, str) else value)


def _as_spelt(compare: Callable[[Any, Any], bool]) -> Callable[[str, Any], bool]:
    is_ordering = compare not in (operator.eq, operator.ne)

    def compared(text: str, other: Any) -> bool:
        left, right = parse_scalar(text.strip()), other
        if isinstance(other, str):
            # Two texts are equal only if they are spelt alike, as 3.1 and 3.10 are not.
            other, right = str.__str__(other), parse_scalar(other.strip()) if is_ordering else None
        if isinstance(left, int | float) and isinstance(right, int | float):
            return compare(left, right)
        if is_ordering and isinstance(other, int | float):
            raise FlowError(f"'{text}' is no number, so it cannot be compared with {as_text(other)}")
        return compare(str.__str__(text), other)

    return compared


class ConditionText(str):
    """Values and variables are always text. In a condition, one that spells a number or `false` is that."""

    def __bool__(self) -> bool:
        return self.strip().lower() not in ("", "false", "0")

    __hash__ = str.__hash__
    __eq__, __ne__ = _as_spelt(operator.eq), _as_spelt(operator.ne)
    __lt__, __le__ = _as_spelt(operator.lt), _as_spelt(operator.le)
    __gt__, __ge__ = _as_spelt(operator.gt), _as_spelt(operator.ge)


def exact_str(value: object) -> str:
    """Text of the class `str` itself. Encoders refuse its subclasses, which `str()` can hand through."""
    return "".join(str(value))


def plain(value: Any) -> Any:
    """The value in JSON's types alone. A number with a spelling of its own becomes that text."""
    if isinstance(value, dict):
        return {as_text(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if value is None or type(value) in (str, bool, float) or (type(value) is int and value.bit_length() < 64):
        return value
    return exact_str(value)


def type_name(value: object) -> str:
    kinds = ((bool, "true or false"), (str, "text"), (int | float, "a number"), (dict, "a map"))
    if value is None:
        return "nothing"
    return next((name for kind, name in kinds if isinstance(value, kind)), "a list")
