"""What the other fields of a row say about its value: that it failed, or what it was measured with."""

import re
from collections.abc import Mapping
from functools import lru_cache

from engine.measure.parsers import text as scan

FAILURE = re.compile(
    r"(?i)(?:error(?![ -]free|\W*\d\.\d)|errored|fail|failed|failure|timeout|timed[ _]out|crash|crashed"
    r"|aborted|killed|oom)\b"
)
"""How a cell that reports a failure starts."""
REMARKS = {"note", "notes", "comment", "comments", "remark", "remarks", "description", "message", "warning"}
ERRORS = {"error", "err", "error_message", "error_msg", "error_occurred", "exception", "failed", "failure"}

_STATES = {"status", "state", "result", "outcome", "verification", "validation", "verdict"}
_SUCCESSES = {"ok", "success", "passed", "valid"}
_OUTCOMES = _STATES | ERRORS | _SUCCESSES
_LEVELS = {"level", "@level", "log.level", "lvl", "levelname", "severity"}
_LOG_LEVEL = re.compile(r"(?i)trace|debug|info|notice|warn|error|critical|fatal")
_FIGURE = re.compile(r"[-+−±<>~≈.,/$#(\[ ]*\d|[x×]\d+\.\d")
"""How a number starts, with whatever sign or bracket stands before it."""
_NO_VALUE = re.compile(r"(?i)[-+<]?(?:nan|inf|infinity|n/?a|null|nil|none)>?|[-–—?]+")
_NO_ERROR = re.compile(r"(?i)|false|no?|ok|pass(?:ed)?|(?:\w+_|cuda|hip)?success|no[ _]errors?")

_SETTING = re.compile(
    r"name|benchmark|test|case|kernel|(?:(?:problem|input|batch|block|message|array|matrix)_?)?size|batch"
    r"|(?:n|num)?_?(?:threads|procs|processes|ranks|workers|cores|nodes|gpus|elements)|concurrency"
)
"""Fields that are settings even where they hold a number. Any other number may be a measurement."""
_NO_SETTINGS = {"unit", "units", "better", "outlier", "msg", *REMARKS, *_OUTCOMES}
_REPEAT = r"(?:run|rep|repeat|repetition|iter|iteration|trial|round|sample|attempt)"
_REPEAT_FIELD = re.compile(
    rf"{_REPEAT}(?:_?id)?|(?:request|trace|span|job)_?id"
    r"|(?:.*_)?(?:time|timestamp|date|datetime|at|uuid|pid|seed)"
)
_NUMBERED_REPEAT = re.compile(rf"(?i){_REPEAT}[ _#-]*\d+")
_HASH_OR_CLOCK = re.compile(r"(?i)(?=.*\d)[\da-f-]{7,}|.*\d:\d\d:\d\d.*")


def failure(row: Mapping[str, object]) -> str:
    """What the row reports, if it is a failure: `status` is `FAILED`, or `error` has a message."""
    for title, key in _outcome_fields(tuple(row)):
        value = row[title]
        if isinstance(value, dict):
            value = value.get("message")
        text = "" if value == [] else scan.plain(value).strip()
        if _is_failure(key, text) and not _is_log_record(row):
            return f"its {title} is '{scan.shorten(text)}'"
    return ""


def settings(row: Mapping[str, object]) -> dict[str, str]:
    """The fields that could tell the row from another of its name. Those that count repeats do not."""
    found = {}
    for title, is_certain in _setting_fields(tuple(row)):
        value = row[title]
        if isinstance(value, (dict, list)) or (isinstance(value, float) and not is_certain):
            continue
        if (text := _setting(scan.plain(value), is_certain)) is not None:
            found[title] = text
    return found


def _is_failure(key: str, text: str) -> bool:
    if key in _STATES:
        return FAILURE.match(text) is not None
    if key in _SUCCESSES:
        return text.casefold() in ("false", "no")
    # A number under `error` is a margin or a residual.
    return not (_FIGURE.match(text) or _NO_VALUE.fullmatch(text) or _NO_ERROR.fullmatch(text))


def _is_log_record(row: Mapping[str, object]) -> bool:
    """A logger's `level` is a word, or a number beside a `msg`. Other levels are those of a benchmark."""
    levels = [scan.plain(value) for title, value in row.items() if scan.column_key(title) in _LEVELS]
    return any(_LOG_LEVEL.match(level) if level.isalpha() else "msg" in row for level in levels)


# The rows of one output have the same titles, and their settings few values, so these three remember.
@lru_cache(maxsize=1024)
def _outcome_fields(titles: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(title, key) for title in titles if (key := scan.column_key(title)) in _OUTCOMES]


@lru_cache(maxsize=1024)
def _setting_fields(titles: tuple[str, ...]) -> list[tuple[str, bool]]:
    """The titles that may be of a setting, each with whether the title alone settles that."""
    keys = {title: scan.column_key(title) for title in titles if title != "value"}
    return [
        (title, bool(_SETTING.fullmatch(key)))
        for title, key in keys.items()
        if not (key in _NO_SETTINGS or _REPEAT_FIELD.fullmatch(key))
    ]


@lru_cache(maxsize=1024)
def _setting(written: str, is_certain: bool) -> str | None:
    text = " ".join(written.split())
    if _NUMBERED_REPEAT.fullmatch(text):
        return None
    is_label = not (_FIGURE.match(text) or _HASH_OR_CLOCK.fullmatch(text) or _NO_VALUE.fullmatch(text))
    return text if is_certain or is_label else None
