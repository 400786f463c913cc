"""Policies, and the rules by which they keep runs, logs and traces. Nothing here reads a disk or a clock."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Generic, TypeVar

from msgspec import Struct

from engine.quantities import format_size, spell_duration

T = TypeVar("T")

DAY = 86400

_PERIODS: dict[str, Callable[[datetime], str]] = {
    "daily": lambda time: time.date().isoformat(),
    "weekly": lambda time: "{}-W{:02}".format(*time.isocalendar()),
    "monthly": lambda time: f"{time.year}-{time.month:02}",
}


class Policy(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Keeps whatever any rule keeps, or all if there is no rule, and then trims to `max_size`."""

    last: int | None = None
    within: float | None = None
    daily: int | None = None
    weekly: int | None = None
    monthly: int | None = None
    max_size: int | None = None

    def rules(self) -> list[str]:
        """Gives each rule in words, so that `7m` is seen to be minutes."""
        rules = [f"last {self.last:,}"] if self.last is not None else []
        rules += [f"within {spell_duration(self.within)}"] if self.within is not None else []
        return rules + [
            f"{name} {count:,}" for name in _PERIODS if (count := getattr(self, name)) is not None
        ]

    def __str__(self) -> str:
        limit = f"; at most {format_size(self.max_size)}" if self.max_size is not None else ""
        return (", ".join(self.rules()) or "all") + limit


class CachePolicy(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    max_size: int | None = None
    unused: float | None = None

    def __str__(self) -> str:
        rule = "all but garbage" if self.unused is None else f"used within {spell_duration(self.unused)}"
        return rule + (f"; at most {format_size(self.max_size)}" if self.max_size is not None else "")


UNMEASURED_RUNS = Policy(last=50)


class Policies(Struct, frozen=True):
    runs: Policy | None = None
    """None keeps all with measurements, and `UNMEASURED_RUNS` of the others."""
    logs: Policy = Policy()
    traces: Policy = Policy(last=5)
    cache: CachePolicy = CachePolicy()


class Item(Struct):
    """A run, its logs, or one capture."""

    run: str
    time: datetime
    size: int
    stays: str = ""
    """Why it stays, whatever the policy."""
    wanted: str = ""
    """Why it is kept without a rule. It is not counted by the rules, and `max_size` can still take it."""
    group: tuple[str, ...] = ()
    """The rules count within a group, and `max_size` across all."""
    minor: bool = False
    """It stands for its day, week or month only if nothing else can."""
    files: Sequence[str] = ()


class Verdict(Struct, Generic[T]):
    item: T
    keep: bool
    reason: str


def judge(items: Sequence[Item], policy: Policy, now: datetime) -> list[Verdict[Item]]:
    """`items` come newest first, and so do their verdicts."""
    unmatched = f"beyond {', '.join(policy.rules())}"
    verdicts = [Verdict(item, bool(item.wanted), item.wanted or unmatched) for item in items]
    groups: dict[tuple[str, ...], list[Verdict[Item]]] = defaultdict(list)
    for verdict in verdicts:
        if not verdict.keep:
            groups[verdict.item.group].append(verdict)
    for group in groups.values():
        for kept, reason in _kept(group, policy, now):
            for verdict in kept:
                if not verdict.keep:
                    verdict.keep, verdict.reason = True, reason
    for verdict in verdicts:
        if verdict.item.stays:
            verdict.keep, verdict.reason = True, verdict.item.stays
    if policy.max_size is not None:
        _trim(verdicts, policy.max_size)
    return verdicts


def _kept(
    group: list[Verdict[Item]], policy: Policy, now: datetime
) -> Iterable[tuple[list[Verdict[Item]], str]]:
    if not policy.rules():
        yield group, "no rule limits it"
    if policy.last:
        yield group[: policy.last], f"among the last {policy.last:,}"
    if policy.within is not None:
        young = [verdict for verdict in group if (now - verdict.item.time).total_seconds() <= policy.within]
        yield young, f"within {spell_duration(policy.within)}"
    for name, period_of in _PERIODS.items():
        count = getattr(policy, name) or 0
        chosen: dict[str, Verdict[Item]] = {}
        for verdict in group:
            period = period_of(verdict.item.time)
            if period not in chosen and len(chosen) == count:
                break
            if chosen.setdefault(period, verdict).item.minor and not verdict.item.minor:
                chosen[period] = verdict
        yield from (([verdict], f"{name}, for {period}") for period, verdict in chosen.items())


def _trim(verdicts: list[Verdict[Item]], max_size: int) -> None:
    """Removes the oldest first. One that is too large by itself does not take all older ones with it."""
    room = left = max_size - sum(verdict.item.size for verdict in verdicts if verdict.item.stays)
    for verdict in verdicts:
        if verdict.keep and not verdict.item.stays:
            fits = verdict.item.size <= room
            left -= verdict.item.size * fits
            if not fits or left < 0:
                verdict.keep, verdict.reason = False, over_max_size(max_size)


def over_max_size(max_size: int) -> str:
    return f"over max_size {format_size(max_size)}"
