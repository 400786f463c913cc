"""Result files of the benchmark harness in intel/llvm, one run each."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec import Struct, field

from engine.errors import FlowError
from engine.quantities import format_size

LARGEST_FILE = 50_000_000
_STAMP = "%Y%m%d_%H%M%S"


class NotResults(FlowError):
    """Sound JSON of another kind, such as a dashboard's data or a trace."""


class HarnessResult(Struct, kw_only=True):
    label: str
    value: float | None
    command: list[str] | str | None = None
    env: dict[str, object] | None = None
    unit: str = ""
    stddev: float | None = 0.0
    git_url: str | None = ""
    git_hash: str | None = ""
    name: str | None = ""
    lower_is_better: bool = True
    suite: str | None = "Unknown"
    passed: bool = True


class Platform(Struct, kw_only=True):
    os: str = ""
    cpu_count: int = 0
    cpu_info: str = ""
    gpu_info: list[str] = field(default_factory=list)
    gpu_driver_version: str = ""
    clang_version: str = ""


class HarnessRun(Struct, kw_only=True):
    results: list[HarnessResult]
    name: str = "This PR"
    hostname: str = "Unknown"
    git_hash: str | None = ""
    github_repo: str | None = ""
    date: str | None = None
    compute_runtime: str | None = "Unknown"
    platform: Platform | None = None


def read(path: Path) -> tuple[HarnessRun, datetime]:
    """The run in a file, and its time in UTC."""
    with path.open("rb") as file:
        content = file.read(LARGEST_FILE + 1)
    if len(content) > LARGEST_FILE:
        raise FlowError(f"{path}: over {format_size(LARGEST_FILE)}, which is the limit for one run's results")
    document = _decode(content, str(path))
    if isinstance(document, str):
        document = _decode(document, f"{path}: in the text that the file's one string holds")
    if not isinstance(document, dict) or "results" not in document:
        raise NotResults(f"{path}: not a result file of the harness, since it has no 'results'")
    try:
        run = msgspec.convert(document, HarnessRun, strict=False)
        # Half of a surrogate pair is sound JSON, but no text.
        msgspec.json.encode(run)
    except (msgspec.ValidationError, UnicodeError, RecursionError) as error:
        raise FlowError(f"{path}: not as the harness writes its results: {error}") from None
    return run, _time_of(run, path)


def encode(run: HarnessRun) -> bytes:
    """The harness reads only what it writes: a JSON string whose text is JSON."""
    return json.dumps(json.dumps(msgspec.to_builtins(run))).encode() + b"\n"


def file_name(name: str, timestamp: datetime) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)}_{timestamp:{_STAMP}}.json"


def _decode(content: bytes | str, place: str) -> object:
    # Not msgspec: the harness writes NaN.
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        raise FlowError(f"{place}:{error.lineno}:{error.colno}: not JSON: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise FlowError(f"{place}: not JSON: {error}") from None


def _time_of(run: HarnessRun, path: Path) -> datetime:
    written = run.date.strip() if run.date else path.stem[-len("YYYYMMDD_HHMMSS") :]
    try:
        time = datetime.fromisoformat(written)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        if run.date:
            problem = f"its date '{written}' is not like 2026-07-29T05:26:54+00:00"
        else:
            problem = "it has no date, and its name does not end in YYYYMMDD_HHMMSS.json"
        raise FlowError(f"{path}: {problem}") from None
