"""Chrome JSON as Perfetto wants it: whole, with numbers for numbers, microseconds, and 32-bit ids."""

from collections.abc import Iterable, Iterator
from decimal import Decimal, InvalidOperation

import msgspec
from msgspec import Raw

from engine.trace.readers.chrome import NANOSECONDS_FROM, Events, kind_of
from engine.trace.source import TraceFile
from engine.trace.summary import Summary
from engine.trace.wording import labelled

Event = dict[str, object]

_DAY_US = 86_400_000_000
_LARGEST_ID = (1 << 31) - 1
_ENCODER = msgspec.json.Encoder(decimal_format="number")


def document(batches: Iterable[list[Event]]) -> Iterator[bytes]:
    yield b'{"displayTimeUnit":"ns","traceEvents":['
    separator = b"\n"
    for batch in filter(None, batches):
        yield separator + b",\n".join(map(_ENCODER.encode, batch))
        separator = b",\n"
    yield b"\n]}\n"


def name_event(of: str, pid: int, tid: int, name: str) -> Event:
    return {"ph": "M", "name": f"{of}_name", "pid": pid, "tid": tid, "args": {"name": name}}


def flame_chart(summary: Summary) -> list[Event]:
    """For what has no timeline: call paths laid end to end, each as long as its total."""
    scale = Decimal(1000 if summary.unit == "ns" else 1)
    note = "" if summary.unit == "ns" else f" (1 µs stands for 1 of {summary.unit})"
    events = [name_event("process", 1, 1, f"totals, not in order of time{note}")]
    threads = {"host": 1, "device": 2}
    ends: dict[int | str, int] = {}
    for at, frame in enumerate(summary.frames):
        side = "device" if frame.kind == "device" else "host"
        within = frame.parent if frame.parent >= 0 else side
        if within not in ends:
            events.append(name_event("thread", 1, threads[side], side))
        ends[at] = start = ends.get(within, 0)
        ends[within] = start + frame.total_ns
        place: Event = {"pid": 1, "tid": threads[side], "ts": start / scale, "dur": frame.total_ns / scale}
        events.append({"ph": "X", "name": labelled(frame.name, frame.kind), "cat": frame.kind} | place)
    return events


class Repair:
    """Passes on the events of one or more traces, with their arguments and flow arrows."""

    def __init__(self) -> None:
        self._origin: Decimal | None = None
        self._ids: dict[tuple[str, str], int] = {}
        self.dropped = 0

    def events(self, source: TraceFile) -> Iterator[list[Event]]:
        events = Events(source, dict[str, Raw])
        for batch in events:
            repaired = []
            for event in batch:
                try:
                    if event.get("ph", Raw(b'""')) != Raw(b'""'):
                        repaired.append(self._repaired(event, source.name))
                except (InvalidOperation, ValueError):
                    self.dropped += 1
            yield repaired
        self.dropped += events.damaged

    def _repaired(self, raw: dict[str, Raw], file: str) -> Event:
        event: Event = dict(raw)
        scale = 1
        if "ts" in raw:
            time = _number(raw["ts"])
            scale = 1000 if time > NANOSECONDS_FROM else 1
            time /= scale
            if self._origin is None and time > 0:
                # Viewers hold times as floats, which lose nanoseconds this far from 1970. Events come
                # in any order, so the new origin leaves a day for earlier ones.
                self._origin = max(time // _DAY_US - 1, Decimal(0)) * _DAY_US
            event["ts"] = time - (self._origin or 0) if time > 0 else time
        if "dur" in raw:
            event["dur"] = _number(raw["dur"]) / scale
        for key in ("pid", "tid"):
            event[key] = self._id(_bare(raw.get(key, Raw(b"0"))), file)
        if "name" in raw and kind_of(_bare(raw.get("cat", Raw(b"")))) == "task":
            event["name"] = labelled(str(msgspec.json.decode(raw["name"])), "task")
        return event

    def _id(self, written: str, file: str) -> int:
        """Hashes and invented ids, which each process counts down from the same start, get new ones."""
        if written.isdecimal() and int(written) <= _LARGEST_ID:
            return int(written)
        return self._ids.setdefault((file, written), _LARGEST_ID - len(self._ids))


def _bare(value: Raw) -> str:
    return bytes(value).strip(b'"').decode(errors="replace")


def _number(value: Raw) -> Decimal:
    number = Decimal(_bare(value))
    if not (number.is_finite() and number.adjusted() < 20):
        raise ValueError(number)
    return number
