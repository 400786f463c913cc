"""Reads Chrome's Trace Event Format: complete (`X`) events, and begin and end (`B`, `E`) pairs."""

import re
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path

import numpy as np
from msgspec import Raw, Struct
from numpy.typing import NDArray

from engine.errors import FlowError
from engine.quantities import counted
from engine.trace.findings import Findings
from engine.trace.readers.chrome_events import Events
from engine.trace.source import Source
from engine.trace.summary import Kind
from engine.trace.timeline import LATEST_NS, Timeline

NANOSECONDS_FROM = 1e16
"""sycl-prof writes nanoseconds since 1970 where microseconds belong. As those, this is the year 2286."""

_DEVICE_CATEGORIES = {"gpu_op", "kernel", "device", "gpu_memcpy", "gpu_memset"}
_TASK_CATEGORIES = {"task", "sycl.task", "sycl"}
_END, _BEGIN, _COMPLETE, _ASYNC = range(4)
_PHASES = {"E": _END, "B": _BEGIN, "X": _COMPLETE, "b": _ASYNC, "S": _ASYNC}
_NUMBER = re.compile(rb'"?\s*(-?\d+(?:\.\d*)?(?:[eE][-+]?\d{1,3})?)\s*"?')
_MOST_SITES = 100_000

_Id = int | float | str | None
_Site = tuple[str, _Id, _Id, _Id, _Id]


class _Event(Struct, gc=False):
    ph: str = ""
    name: _Id = ""
    cat: _Id = ""
    pid: _Id = 0
    tid: _Id = 0
    # Microseconds since 1970 have more digits than a float keeps.
    ts: Raw = Raw(b"nan")
    dur: float | None = None


def kind_of(category: str) -> Kind:
    categories = set(category.lower().split(","))
    return (
        "device" if categories & _DEVICE_CATEGORIES else "task" if categories & _TASK_CATEGORIES else "host"
    )


class _Sites(dict[_Site, int]):
    """An event's site in the timeline, with its phase in the two lowest bits."""

    def __init__(self, timeline: Timeline, file: str) -> None:
        self._timeline, self._file = timeline, file

    def __missing__(self, key: _Site) -> int:
        phase, name, category, pid, tid = key
        if len(self) > _MOST_SITES:
            self.clear()
        name = "(unnamed)" if name in ("", None) else str(name)
        site = self._timeline.site((self._file, str(pid), str(tid)), name, kind_of(str(category)))
        self[key] = site << 2 | _PHASES[phase]
        return self[key]


def read(source: Source, findings: Findings) -> None:
    timeline = findings.timeline("timeline")
    sites, site_of = _Sites(timeline, source.name), attrgetter("ph", "name", "cat", "pid", "tid")
    events = Events(source, _Event)
    scale, timed, unusable, asynchronous = 0, 0, 0, 0
    for batch in events:
        batch = [event for event in batch if event.ph in _PHASES]
        if not batch:
            continue
        site = np.fromiter(map(sites.__getitem__, map(site_of, batch)), np.int64, len(batch))
        site, phase = site >> 2, site & 3
        time = _exact([event.ts for event in batch])
        scale = scale or (1 if (time > NANOSECONDS_FROM).all() else 1000)
        with np.errstate(all="ignore"):
            time *= scale
            length = np.array([event.dur for event in batch], float) * scale
            length[phase != _COMPLETE] = 0
            usable = (length >= 0) & (np.abs(time.astype(float)) + length < LATEST_NS)
            start = (time + np.where(time < 0, -0.5, 0.5)).astype(np.int64)
            end = start + np.rint(length).astype(np.int64)
        whole, mark = usable & (phase == _COMPLETE), usable & (phase <= _BEGIN)
        timeline.add_spans(start[whole], end[whole], site[whole])
        if mark.any():
            timeline.add_marks(start[mark], phase[mark], site[mark])
        timed += int(usable.sum())
        unusable += int((~usable).sum())
        asynchronous += int((phase == _ASYNC).sum())
    lost, name = events.damaged + unusable, Path(source.name).name
    if lost and not timed:
        raise FlowError(
            f"{source.name}: none of its events can be read",
            'each is a JSON object with a number as "ts" and, where "ph" is "X", as "dur"',
        )
    if lost:
        findings.warnings.append(
            f"{name}: left out: {counted(lost, 'event')} damaged or without a valid time"
        )
    if asynchronous:
        findings.warnings.append(f"{name}: left out: {counted(asynchronous, 'asynchronous span')}")


def _exact(numbers: Sequence[Raw]) -> NDArray[np.longdouble]:
    """NaN for what is no number."""
    try:
        text = b",".join(numbers).replace(b'"', b"")
        parsed = np.fromstring(text, np.longdouble, sep=",")
        if len(parsed) == len(numbers) == text.count(b",") + 1:
            return parsed
    except ValueError:
        pass
    found = (_NUMBER.fullmatch(bytes(number)) for number in numbers)
    return np.fromstring(b",".join(match[1] if match else b"nan" for match in found), np.longdouble, sep=",")
