"""What is kept of a trace. A field may be added, with a default; none may change its meaning."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from engine.results.folder import Results, read_stored, write_stored
from engine.results.records import Capture

FORMAT = 1

Kind = Literal["host", "device", "task", "sampled"]
"""A call on the host; work on a device; an XPTI task, which is the host's time around a submission
and not its kernel's; a function that a sampling profiler saw."""

OTHER = "(other)"
"""The row that stands for those too small to keep."""


class Row(Struct, kw_only=True):
    """All calls of one function, or launches of one kernel."""

    name: str
    kind: Kind = "host"
    calls: int = 0
    """For a `sampled` row, the samples with it anywhere on the stack."""
    total_ns: int = 0
    self_ns: int = 0
    min_ns: int | None = None
    p50_ns: int | None = None
    p90_ns: int | None = None
    p99_ns: int | None = None
    max_ns: int | None = None
    """Of one call, where the trace tells."""


class Frame(Struct, array_like=True):
    """One call path."""

    name: str
    kind: Kind
    parent: int
    """Its caller's position among the frames, which is before its own; -1 for none."""
    total_ns: int
    self_ns: int


class Counter(Struct, kw_only=True):
    """An event of `perf stat`, a figure derived from events, or a GPU metric."""

    name: str
    value: float | None
    """None where `status` says why there is none. That is not zero."""
    unit: str = ""
    scope: str = ""
    """The kernel, device or kind of core that it is of."""
    status: str = "counted"
    """Or `not counted`, `not supported`, `not available`."""
    running: float = 100.0
    """Percent of the time for which it was counted. Under 100 it was multiplexed, and is an estimate."""
    samples: int = 1
    """The readings that `value` is the mean of."""
    low: float | None = None
    high: float | None = None
    """The least and the greatest of several readings."""
    variance: float | None = None
    """In percent, over the runs of `perf stat -r`."""


class Summary(Struct, kw_only=True):
    format: int = FORMAT
    truncated: bool = False
    """The trace ends in mid-write. Its whole events count."""
    unit: str = "ns"
    """What rows and frames measure. Folded stacks give `samples`; a log with no times, only `calls`."""
    wall_ns: int | None = None
    host_ns: int = 0
    """The self time of all rows but the device's, over all threads."""
    device_ns: int = 0
    device_idle: float | None = None
    """The share of `wall_ns`, from 0 to 1, in which no device worked. None without device work."""
    rows: list[Row] = field(default_factory=list)
    """Largest self time first."""
    frames: list[Frame] = field(default_factory=list)
    counters: list[Counter] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def empty(self) -> bool:
        return not (self.rows or self.counters)


def summarize(
    files: Mapping[Path, str], *, whole: bool = False, check_stopped: Callable[[], None] = lambda: None
) -> Summary:
    """One summary of a capture's files, each with its format. It is small enough to store, unless `whole`.

    Files may be compressed with gzip or zstd. One that is not what its format says is a `FlowError`.
    """
    from engine.trace.readers import read
    from engine.trace.trim import trim

    summary = read(files, check_stopped)
    return summary if whole else trim(summary)


def save_summary(path: Path, summary: Summary) -> None:
    write_stored(path, summary)


def load_summary(results: Results, run_id: str, capture: Capture) -> Summary | None:
    """None if the capture has none, or its run is gone."""
    if not capture.summary:
        return None
    try:
        return read_stored(results.run_folder(run_id) / capture.summary, Summary, FORMAT)
    except FileNotFoundError:
        return None
