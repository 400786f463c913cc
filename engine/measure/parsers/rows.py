"""What the other fields of a row say about its value: that it failed, or what it was measured with."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

from engine.measure import units
from engine.measure.parsers import text as scan

FAILURE = re.compile(
    r"(?i)(?:[a-z]+_)*(?<!no_)(?:error(?![ -]free|\W*\d\.\d)|errored|fail(?:ed|ure)?|time(?:d[ _])?out|oom"
    r"|crash(?:ed)?|abort(?:ed)?|killed|seg(?:mentation )?fault|sig(?:segv|abrt|kill|bus|ill|fpe|term))\b"
)
"""How a cell that reports a failure starts."""
REMARKS = re.compile(r"(?:note|comment|remark)s?|description|message|msg|warning")
ERRORS = re.compile(r"(?:err|error|exception|failure|failed)s?(?:_?(?:message|msg|occurred))?")

_STATES = re.compile(r"status|state|result|outcome|verification|validation|verdict")
_SUCCESSES = re.compile(r"ok|success|passed|valid")
_OUTCOMES = re.compile("|".join(titles.pattern for titles in (ERRORS, _STATES, _SUCCESSES)))
_LEVELS = {"level", "@level", "log.level", "lvl", "levelname", "severity"}
_LOG_LEVEL = re.compile(r"(?i)trace|debug|info|notice|warn|error|critical|fatal")
_FIGURE = re.compile(r"[-+−±<>~≈.,/$#(\[ ]*\d|[x×]\d+\.\d")
"""How a number starts, with whatever sign or bracket stands before it."""
_NO_VALUE = re.compile(r"(?i)[-+<]?(?:nan|inf|infinity|n/?a|null|nil|none)>?|[-–—?]*")
_NO_ERROR = re.compile(r"(?i)false|no?|ok|pass(?:ed)?|(?:\w+_|cuda|hip)?success|no[ _]errors?")

_SETTING = re.compile(
    r"name|benchmark|test|case|kernel|(?:(?:problem|input|batch|block|message|array|matrix)_?)?size"
    r"|(?:n|num)?_?(?:threads|procs|processes|ranks|workers|cores|nodes|gpus|elements)|concurrency"
    r"|param(?:eter)?s\..*"
)
_REPEAT = r"(?:run|rep|repeat|repetition|iter|iteration|trial|round|sample|attempt)"
_COUNTER = re.compile(rf"{_REPEAT}(?:_?(?:id|index))?|i|index|step|epoch|frame|batch")
_INCIDENTAL = re.compile(
    rf"{_REPEAT}(?:s|_?id)?|units?|better|outlier|{REMARKS.pattern}|{_OUTCOMES.pattern}"
    r"|(?:.*_)?(?:time|timestamp|date|datetime|at|uuid|pid|seed)"
)
_NUMBERED_REPEAT = re.compile(rf"(?i){_REPEAT}[ _#-]*\d+")
_STAMP = re.compile(r"(?i)(?=.*\d)(?=.*[a-f-])(?:0x)?[\da-f-]{7,}|.*\d:\d\d:\d\d.*")
_MOST_LABELS = 1000

Role = Literal["setting", "label", "number", "doubtful", "incidental"]


def failure(row: Mapping[str, object], value_title: str = "") -> str:
    """What the row reports, if it is a failure: `status` is `FAILED`, or `error` has a message."""
    for title, key in _outcome_fields(tuple(row)):
        if title != value_title and (text := _complaint(key, row[title])) and not _is_log_record(row):
            return f"its {title} is '{scan.shorten(text)}'"
    return ""


def role(title: str, texts: set[str], *, follows_value: bool) -> Role:
    """What a column is, by its title or else by the texts that it holds."""
    key = scan.column_key(title)
    if all(map(_NUMBERED_REPEAT.fullmatch, texts)):
        return "incidental"
    # Batches that start from 0 are counted, not sized.
    if _SETTING.fullmatch(key) or (key == "batch" and "0" not in texts):
        return "setting"
    own_key = key.rpartition(".")[2]
    if _INCIDENTAL.fullmatch(own_key) or all(_STAMP.fullmatch(t) or _NO_VALUE.fullmatch(t) for t in texts):
        return "incidental"
    if not any(map(_is_quantity, texts)):
        is_flag = texts <= {"true", "false", "True", "False"}
        is_token = re.fullmatch(r"(?:.*_)?id|host(?:name)?", own_key) or len(texts) > _MOST_LABELS
        return "doubtful" if is_flag or is_token or any(t.startswith("/") for t in texts) else "label"
    # Programs print what they were given before what they found.
    is_measured = follows_value and any(re.search(r"\d[.,]\d|%", text) for text in texts)
    return "incidental" if is_measured else "number"


def is_counter(title: str) -> bool:
    return _COUNTER.fullmatch(scan.column_key(title)) is not None


def _is_quantity(text: str) -> bool:
    """`128`, `5 ms` and `5ms` are quantities. `2d`, `4k` and `128x128` are labels."""
    suffix = re.fullmatch(r"(?i)\d++((?!e[-+]?\d)[a-z]\w*)", text)
    return units.direction(suffix[1]) is not None if suffix else _FIGURE.match(text) is not None


def _complaint(key: str, value: object) -> str:
    if isinstance(value, list) and ERRORS.fullmatch(key):
        return ": ".join(filter(None, (_complaint(key, part) for part in value)))
    if isinstance(value, dict) and ERRORS.fullmatch(key):
        code = f"code {scan.plain(value['code'])}" if value.get("code") else ""
        return _complaint(key, [code, *value.values()])
    text = scan.plain(value).strip()
    if _STATES.fullmatch(key):
        return text if FAILURE.match(text) else ""
    if _SUCCESSES.fullmatch(key):
        return text if text.casefold() in ("false", "no", "0") else ""
    # A number under `error` is a margin or a residual.
    return "" if _FIGURE.match(text) or _NO_VALUE.fullmatch(text) or _NO_ERROR.fullmatch(text) else text


def _is_log_record(row: Mapping[str, object]) -> bool:
    """A logger's `level` is a word, or a number beside a `msg`. Other levels are those of a benchmark."""
    levels = [scan.plain(value) for title, value in row.items() if scan.column_key(title) in _LEVELS]
    return any(_LOG_LEVEL.match(level) if level.isalpha() else "msg" in row for level in levels)


@lru_cache(maxsize=1024)
def _outcome_fields(titles: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(title, key) for title in titles if _OUTCOMES.fullmatch(key := scan.column_key(title))]
