"""What grew between two traces, and whether that explains a slowdown."""

import math
import re
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from engine.trace.summary import OTHER, Counter, Kind, Row, Summary, short_name
from engine.trace.wording import format_amount, labelled

Cause = Literal[
    "new", "gone", "more calls", "fewer calls", "slower calls", "faster calls", "more time", "less time",
    "waits for the device",
]  # fmt: skip

_WAIT = re.compile(r"wait|synchroni[sz]e|finish", re.IGNORECASE)
# One traced run a side gives no variance, so these are allowances, not estimates.
_DEVICE_NOISE = 0.03
_HOST_NOISE = 0.10
_SINGLE_CALL_NOISE = 0.5
_SAMPLING_SIGMAS = 3
# A traced run pays for tracing and start-up, and may do less work: its growth falls short of the measured.
_ENOUGH_OF_SLOWDOWN = 0.1
_ENOUGH_OF_TRACE = 0.01
_STEADY_CALLS = 10
_COUNTER_NOISE = 0.05


class RowChange(Struct, kw_only=True):
    """One row in both traces. Amounts are self times, so that no time counts twice."""

    name: str
    kind: Kind
    delta_ns: int
    share: float = 0.0
    """Its part, from 0 to 1, of all growth; negative, of all shrinkage."""
    cause: Cause
    old_calls: int
    new_calls: int
    old_ns: int
    new_ns: int
    from_calls_ns: int = 0
    from_speed_ns: int = 0
    """`delta_ns`, split into what the number of calls makes and what their speed makes."""
    noise: bool = False
    """Two runs of the same program could differ by this much."""
    detail: str = ""
    """The cause with its figures: `more calls: 200 → 400`."""


class CounterChange(Struct, kw_only=True):
    name: str
    scope: str
    unit: str
    old: float | None
    new: float | None
    ratio: float | None


class Diff(Struct, kw_only=True):
    unit: str
    old_ns: int
    new_ns: int
    """All self time, of host and device."""
    explains: bool
    verdict: str
    """One sentence: what grew most, or why the trace does not explain a slowdown."""
    changes: list[RowChange]
    """Largest growth first, largest shrinkage last."""
    counters: list[CounterChange]
    """Those that moved by 5% or more, most first."""

    @property
    def causes(self) -> list[RowChange]:
        """What to show beside a regression: the changes that grew by more than noise."""
        return _beyond_noise(self.changes) if self.explains else []


def diff(old: Summary, new: Summary, slowdown: float | None = None) -> Diff:
    """`slowdown` is the measured ratio of new to old, either way up, for the trace to account for."""
    old, new = _weighed(old), _weighed(new)
    changes = _changes(old, new) if old.unit == new.unit else []
    explains, verdict = _judge(old, new, changes, slowdown)
    return Diff(
        unit=new.unit,
        old_ns=old.host_ns + old.device_ns,
        new_ns=new.host_ns + new.device_ns,
        explains=explains,
        verdict=verdict,
        changes=changes,
        counters=_counter_changes(old.counters, new.counters),
    )


def _weighed(summary: Summary) -> Summary:
    """In a log with no times, each call weighs one."""
    if summary.unit != "calls":
        return summary
    rows = [replace(row, total_ns=row.calls, self_ns=row.calls) for row in summary.rows]
    return replace(summary, rows=rows, host_ns=sum(row.calls for row in rows))


def _changes(old: Summary, new: Summary) -> list[RowChange]:
    before = {(row.name, row.kind): row for row in old.rows}
    after = {(row.name, row.kind): row for row in new.rows}
    sample = max(_sample_weight(old), _sample_weight(new))
    changes = []
    for name, kind in before | after:
        empty = Row(name=name, kind=kind)
        was, now = before.get((name, kind), empty), after.get((name, kind), empty)
        if name == OTHER or (was.self_ns == now.self_ns and (was.calls == now.calls or kind == "sampled")):
            continue
        # A row that a stored summary left out as too small is neither new nor gone.
        unlisted = (was is empty and (OTHER, kind) in before) or (now is empty and (OTHER, kind) in after)
        if kind == "sampled" or unlisted:
            change = _time_change(was, now, new.unit, sample)
            floor = _smallest_kept(old if was is empty else new) if unlisted else 0
            change.noise |= abs(change.delta_ns) <= 2 * floor
        else:
            change = _call_change(was, now, new.unit)
        changes.append(change)
    return _ranked(changes)


def _smallest_kept(summary: Summary) -> int:
    """No row that was left out is larger than this."""
    sizes = sorted(row.self_ns for row in summary.rows if row.name != OTHER)
    # Up to three in ten rows are kept for their total or their calls, however small they are.
    return sizes[len(sizes) * 3 // 10] if sizes else 0


def _sample_weight(summary: Summary) -> float:
    sampled = [row for row in summary.rows if row.kind == "sampled" and row.calls]
    widest = max(sampled, key=lambda row: row.calls, default=None)
    return widest.total_ns / widest.calls if widest else 0.0


def _change(old: Row, new: Row, cause: Cause) -> RowChange:
    return RowChange(
        name=new.name,
        kind=new.kind,
        delta_ns=new.self_ns - old.self_ns,
        cause=cause,
        old_calls=old.calls,
        new_calls=new.calls,
        old_ns=old.self_ns,
        new_ns=new.self_ns,
    )


def _time_change(old: Row, new: Row, unit: str, sample: float) -> RowChange:
    """Samples cannot tell more calls from slower ones."""
    change = _change(old, new, "more time" if new.self_ns > old.self_ns else "less time")
    chance = _SAMPLING_SIGMAS * math.sqrt((old.self_ns + new.self_ns) * sample)
    change.noise = abs(change.delta_ns) <= max(chance, _HOST_NOISE * old.self_ns)
    change.detail = f"{change.cause}: {format_amount(old.self_ns, unit)} → {format_amount(new.self_ns, unit)}"
    return change


def _call_change(old: Row, new: Row, unit: str) -> RowChange:
    if not (old.calls and new.calls):
        change = _change(old, new, "new" if new.calls else "gone")
        change.from_calls_ns = change.delta_ns
        change.detail = f"{change.cause}: {old.calls:,} → {new.calls:,} calls"
        return change
    old_each, new_each = old.self_ns / old.calls, new.self_ns / new.calls
    delta = new.self_ns - old.self_ns
    # The calls that both traces have changed their speed. The rest came or went, with all of their time.
    from_speed = round(min(old.calls, new.calls) * (new_each - old_each))
    from_calls = delta - from_speed
    by_calls = from_calls >= from_speed if delta >= 0 else from_calls <= from_speed
    more: Cause = "more calls" if new.calls > old.calls else "fewer calls"
    slower: Cause = "slower calls" if new_each > old_each else "faster calls"
    change = _change(old, new, more if by_calls else slower)
    change.from_calls_ns, change.from_speed_ns = from_calls, from_speed
    parts = [
        (from_calls, f"{more}: {old.calls:,} → {new.calls:,}"),
        (from_speed, f"{slower}: {format_amount(old_each, unit)} → {format_amount(new_each, unit)} each"),
    ]
    (_, main), (size, lesser) = parts if by_calls else parts[::-1]
    change.detail = f"{main}; {lesser}" if abs(size) > abs(delta) / 5 else main
    change.noise = not by_calls and _could_be_chance(old, new)
    return change


def _could_be_chance(old: Row, new: Row) -> bool:
    delta = abs(new.self_ns - old.self_ns)
    if new.kind == "device":
        return delta <= _DEVICE_NOISE * old.self_ns
    if min(old.calls, new.calls) >= _STEADY_CALLS and old.max_ns is not None and new.max_ns is not None:
        # One stalled call among many is the machine's doing.
        delta -= min(delta, abs(new.max_ns - old.max_ns))
    return delta <= max(_HOST_NOISE, _SINGLE_CALL_NOISE / math.sqrt(old.calls)) * old.self_ns


def _ranked(changes: list[RowChange]) -> list[RowChange]:
    # A slower kernel shows twice, as itself and in the call that waits for it. It is the cause.
    on_device = max(0, sum(change.delta_ns for change in changes if change.kind == "device"))
    weighed = []
    for change in sorted(changes, key=lambda change: -change.delta_ns):
        weight = change.delta_ns
        if change.kind != "device" and change.cause == "slower calls" and _WAIT.search(change.name):
            waited = min(on_device, max(weight, 0))
            on_device, weight = on_device - waited, weight - waited
            if waited > weight:
                change.detail = change.detail.replace(change.cause, "waits for the device", 1)
                change.cause = "waits for the device"
        weighed.append((weight, change))
    growth = sum(weight for weight, _ in weighed if weight > 0)
    shrinkage = -sum(weight for weight, _ in weighed if weight < 0)
    for weight, change in weighed:
        change.share = weight / (growth if weight > 0 else shrinkage) if weight else 0.0
    return sorted(changes, key=lambda change: (-change.share, -change.delta_ns, change.name))


def _beyond_noise(changes: list[RowChange]) -> list[RowChange]:
    return [change for change in changes if change.share > 0 and not change.noise]


def _judge(old: Summary, new: Summary, changes: list[RowChange], slowdown: float | None) -> tuple[bool, str]:
    def no(reason: str) -> tuple[bool, str]:
        opening = "The trace does not explain the slowdown" if slowdown else "No slowdown shows"
        return False, f"{opening}: {reason}."

    if not (old.rows and new.rows):
        return no("it records no calls" if not new.rows else "the baseline records no calls")
    if old.unit != new.unit:
        return no(f"one trace is in {old.unit} and the other in {new.unit}")
    causes = _beyond_noise(changes)
    if not causes:
        return no("nothing in it grew by more than noise")
    # Time that only moved from one row to another, as by inlining, is no growth.
    grown = sum(c.delta_ns for c in changes if not c.noise and c.cause != "waits for the device")
    # Samples of a function that got faster may be spread over many rows, each within noise.
    sampled = [change.delta_ns for change in changes if change.kind == "sampled"]
    if grown <= 0 or (sampled and sum(sampled) <= 0):
        return no("what grew is outweighed by what shrank")
    needed = _ENOUGH_OF_TRACE
    if slowdown and slowdown > 0 and math.isfinite(slowdown):
        needed = min(max(slowdown, 1 / slowdown) - 1, 1) * _ENOUGH_OF_SLOWDOWN
    steady = _steady_time(old)
    if grown < needed * steady:
        return no(f"the traced time grew by only {grown / steady:.1%} beyond noise")
    top = causes[0]
    amount = format_amount(top.delta_ns, new.unit, signed=True)
    cut = " A trace was cut short, so calls are missing." if old.truncated or new.truncated else ""
    return True, f"{labelled(short_name(top.name), top.kind)} grew most, {amount} ({top.detail}).{cut}"


def _steady_time(summary: Summary) -> int:
    """Leaves out what the host does only a few times, such as compiling kernels: that is seldom measured."""
    device = sum(row.self_ns for row in summary.rows if row.kind == "device")
    host = [row for row in summary.rows if row.kind != "device"]
    repeated = sum(row.self_ns for row in host if row.calls >= _STEADY_CALLS or row.kind == "sampled")
    return max(device, repeated) or sum(row.self_ns for row in host)


def _counter_changes(old: list[Counter], new: list[Counter]) -> list[CounterChange]:
    # Of an event that was counted in several groups, the first stands for all.
    before = {(counter.name, counter.scope, counter.unit): counter.value for counter in reversed(old)}
    after = {(counter.name, counter.scope, counter.unit): counter.value for counter in reversed(new)}
    changes = []
    for (name, scope, unit), now in reversed(after.items()):
        was = before.get((name, scope, unit), now)
        ratio = now / was if was and now is not None else None
        if was != now and (ratio is None or abs(ratio - 1) >= _COUNTER_NOISE):
            changes.append(CounterChange(name=name, scope=scope, unit=unit, old=was, new=now, ratio=ratio))
    return sorted(changes, key=lambda change: -abs(math.log(abs(change.ratio))) if change.ratio else 0)
