"""What the other fields of a row say about its value: that it failed, or what it was measured with."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from engine.measure.parsers import text as scan

FAILURE = re.compile(
    r"(?i)(?:error|errored|fail|failed|failure|timeout|timed[ _]out|crash|crashed|aborted|killed|oom)\b"
)
"""How a cell that reports a failure starts."""
REMARKS = {"note", "notes", "comment", "comments", "remark", "remarks", "description", "message", "warning"}

_STATES = {"status", "state", "result", "outcome", "verification", "validation", "verdict"}
_ERRORS = {"error", "err", "error_message", "error_msg", "error_occurred", "exception", "failed", "failure"}
_SUCCESSES = {"ok", "success", "passed", "valid"}
_NO_ERROR = {"", "false", "no", "ok", "success", "no error"}
_NO_VALUE = {"n/a", "na", "null", "none", "-"}
_LOG_FIELDS = {"level", "severity", "levelname"}
_NO_SETTINGS = {"unit", "units", "better", "outlier", *REMARKS, *_STATES, *_ERRORS, *_SUCCESSES}
_SETTING = re.compile(
    r"name|benchmark|test|case|kernel|(?:(?:problem|input|batch|block|message|array|matrix)_?)?size|batch"
    r"|(?:n|num)?_?(?:threads|procs|processes|ranks|workers|cores|nodes|gpus|elements)|concurrency"
)
"""Fields that are settings even where they hold a number. Any other number may be a measurement."""
_REPEAT = r"(?:run|rep|repeat|repetition|iter|iteration|trial|round|sample|attempt)"
_REPEAT_FIELD = re.compile(rf"{_REPEAT}(?:_?id)?|(?:.*_)?(?:time|timestamp|date|datetime|at|uuid|pid|seed)")
_REPEAT_VALUE = re.compile(rf"(?i){_REPEAT}?[ _#-]*\d+|(?=.*\d)[\da-f-]{{7,}}|.*\d:\d\d:\d\d.*")


def failure(row: Mapping[str, Any]) -> str:
    """What the row reports, if it is a failure: `status` is `FAILED`, or `error` has a message."""
    if not _LOG_FIELDS.isdisjoint(row):
        return ""
    for title, value in row.items():
        key = scan.column_key(title)
        if key in _STATES or key in _ERRORS or key in _SUCCESSES:
            text = scan.plain(value.get("message", "") if isinstance(value, dict) else value or "").strip()
            if _is_failure(key, "false" if value is False else text.casefold()):
                return f"its {title} is '{scan.shorten(text or 'false')}'"
    return ""


def _is_failure(key: str, text: str) -> bool:
    if key in _STATES:
        return FAILURE.match(text) is not None
    if key in _SUCCESSES:
        return text in ("false", "no")
    # A number under `error` is a margin or a residual.
    return not (text in _NO_ERROR or text in _NO_VALUE or scan.is_number(text.lstrip("±[")))


def settings(row: Mapping[str, Any]) -> dict[str, str]:
    """The fields that could tell the row from another of its name. Those that count repeats do not."""
    found = {}
    for title, value in row.items():
        by_title = _is_setting(title)
        if by_title is False or isinstance(value, dict | list):
            continue
        if by_title or not isinstance(value, float):
            text = " ".join(scan.plain(value).split())
            if by_title or _is_label(text):
                found[title] = text
    return found


@lru_cache(maxsize=1024)
def _is_setting(title: str) -> bool | None:
    """None where only the field's value can tell."""
    key = scan.column_key(title)
    if _SETTING.fullmatch(key):
        return True
    return False if key in _NO_SETTINGS or _REPEAT_FIELD.fullmatch(key) else None


def _is_label(text: str) -> bool:
    is_figure = text.lstrip("±<>~+-.")[:1].isdigit() or scan.is_number(text)
    return not (is_figure or text.casefold() in _NO_VALUE or _REPEAT_VALUE.fullmatch(text))
