"""The diagnostic log: what the engine does, for whoever asks with -v. It is not what a run tells its user.

Until `configure` is called, every call here returns at once, and structlog is not even imported.
"""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, Literal, TextIO

from engine.errors import describe, legible

Level = Literal["info", "debug"]

_logger: Any = None
_run: dict[str, str | None] = {}
_masks: list[Callable[[Any], Any]] = []
_UNLOGGED = nullcontext()


def info(event: str, **fields: object) -> None:
    """A decision or an effect: a hit, a wait for a lock, a process, a transfer, a removal."""
    if _logger:
        _logger.info(event, **fields)


def debug(event: str, **fields: object) -> None:
    """A detail that there may be thousands of."""
    if _logger:
        _logger.debug(event, **fields)


@contextmanager
def timed(event: str, level: Level = "info", **fields: object) -> Iterator[dict[str, object]]:
    """Logs the block when it ends, with its seconds, any error, and the fields that it adds."""
    began, write = time.monotonic(), info if level == "info" else debug
    try:
        yield fields
    except Exception as error:
        fields["error"], write = describe(error), info
        raise
    finally:
        write(event, **fields, seconds=round(time.monotonic() - began, 3))


def is_on() -> bool:
    """For fields that take work to find out."""
    return _logger is not None


def begin_run(run_id: str | None, mask: Callable[[Any], Any]) -> None:
    """Later lines name this run, on any thread, and pass through `mask`, which hides its secrets."""
    if _logger:
        _run["run"] = run_id
        _masks[:] = [mask]


def within_step(step_id: str) -> AbstractContextManager[object]:
    """Lines of this thread name the step."""
    if not _logger:
        return _UNLOGGED
    import structlog

    return structlog.contextvars.bound_contextvars(step=step_id)


class ignoring:
    """As `suppress`, for an error that flow can do without but that someone may be looking for."""

    def __init__(self, *errors: type[Exception], while_: str) -> None:
        self._errors = errors
        self._while = while_

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> bool:
        if not isinstance(error, self._errors):
            return False
        if _logger:
            # That a file is not there yet is the usual state of a cache.
            write = debug if isinstance(error, FileNotFoundError) else info
            write("error ignored", during=self._while, error=describe(error))
        return True


class _Sink:
    """Looks standard error up for each line, since the live display replaces it."""

    def __init__(self, file: TextIO | None) -> None:
        self._file = file

    def info(self, line: str) -> None:
        stream = self._file or sys.stderr
        with suppress(OSError):
            stream.write(f"{line}\n")
            stream.flush()

    debug = info


def configure(level: Level, *, as_json: bool, file: TextIO | None = None) -> None:
    import structlog

    global _logger
    console = structlog.dev.ConsoleRenderer(colors=False, sort_keys=False, pad_event_to=20)
    _logger = structlog.wrap_logger(
        _Sink(file),
        wrapper_class=structlog.make_filtering_bound_logger(level),
        processors=[
            structlog.contextvars.merge_contextvars,
            _as_safe_data,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.JSONRenderer() if as_json else console,
        ],
    ).bind()


def _as_safe_data(_logger: object, _level: str, fields: MutableMapping[str, Any]) -> dict[str, Any]:
    return {"run": _run.get("run")} | {name: _safe(value) for name, value in fields.items()}


def _safe(value: object) -> object:
    """In JSON's types, with secrets masked before any escaping could disguise them."""
    if isinstance(value, list | tuple | set | frozenset):
        return [_safe(item) for item in value]
    if isinstance(value, dict):
        return {_safe(key): _safe(item) for key, item in value.items()}
    if value is None or isinstance(value, int | float):
        return value
    text = os.fsdecode(value) if isinstance(value, bytes) else str(value)
    for mask in _masks:
        text = mask(text)
    # A URL may hold a credential that no step has declared as a secret: in its login, or in its query.
    text = re.sub(r"(?<=://)[^/\n]*@", "***@", text)
    return legible(re.sub(r"(://[^\s?]*\?)\S+", r"\1***", text))
