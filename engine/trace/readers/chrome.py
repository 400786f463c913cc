"""Reads Chrome's Trace Event Format: complete (`X`) events, and begin and end (`B`, `E`) pairs."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
from msgspec import Raw, Struct
from numpy.typing import NDArray

from engine.errors import FlowError
from engine.quantities import counted
from engine.trace.findings import Findings
from engine.trace.readers.chrome_events import Events
from engine.trace.source import Source
from engine.trace.spool import Ints
from engine.trace.summary import Kind
from engine.trace.timeline import LATEST_NS, Timeline

NANOSECONDS_FROM = 1e16
"""sycl-prof writes nanoseconds since 1970 where microseconds belong. As those, this is the year 2286."""

_DEVICE_CATEGORIES = {"gpu_op", "kernel", "device", "gpu_memcpy", "gpu_memset"}
_TASK_CATEGORIES = {"task", "sycl.task", "sycl"}
_END, _BEGIN, _COMPLETE, _ASYNC = range(4)
_PHASES = {"E": _END, "B": _BEGIN, "X": _COMPLETE, "b": _ASYNC, "S": _ASYNC}
_NUMBER = re.compile(rb'"?\s*(-?\d+(?:\.\d*)?(?:[eE][-+]?\d{1,3})?)\s*"?')
_NUL_TO_COMMA = bytes.maketrans(b"\0", b",")
_MOST_SITES = 100_000
_ARRAY_LENGTH = 4096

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
    events = Events(source, _Event)
    scale, timed, unusable, asynchronous = 0, 0, 0, 0
    for packed, time, length in _columns(events, _Sites(timeline, source.name)):
        site, phase = packed >> 2, packed & 3
        scale = scale or (1 if (time > NANOSECONDS_FROM).all() else 1000)
        with np.errstate(all="ignore"):
            time, length = time * scale, np.where(phase == _COMPLETE, length * scale, 0)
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


def _columns(
    events: Events[_Event], sites: _Sites
) -> Iterator[tuple[Ints, NDArray[np.longdouble], NDArray[np.float64]]]:
    """Sites, times and lengths. Events are dropped while still in the cache; arrays want more at once."""
    packed: list[int] = []
    times: list[bytes] = []
    lengths: list[float | None] = []
    for batch in chain(events, [None]):
        if timed := [event for event in batch or () if event.ph in _PHASES]:
            packed += [sites[event.ph, event.name, event.cat, event.pid, event.tid] for event in timed]
            times.append(b"\0".join([event.ts for event in timed]))
            lengths += [event.dur for event in timed]
        if packed and (batch is None or len(packed) >= _ARRAY_LENGTH):
            yield np.array(packed, np.int64), _exact(b"\0".join(times), len(packed)), np.array(lengths, float)
            packed, times, lengths = [], [], []


def _exact(numbers: bytes, count: int) -> NDArray[np.longdouble]:
    """Of JSON values with NUL between them. NaN for what is no number."""
    with suppress(ValueError):
        text = numbers.translate(_NUL_TO_COMMA, b'"')
        if b"," not in numbers and len(parsed := np.fromstring(text, np.longdouble, sep=",")) == count:
            return parsed
    found = map(_NUMBER.fullmatch, numbers.split(b"\0"))
    return np.fromstring(b",".join(match[1] if match else b"nan" for match in found), np.longdouble, sep=",")
