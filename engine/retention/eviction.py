"""The rules by which the cache keeps things. Nothing here reads a disk or a clock."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec import Struct

from engine.quantities import counted, spell_duration
from engine.retention.policy import CLOCK_SKEW_SECONDS, CachePolicy, over

FAILURES_KEPT = 20
FAILURE_SECONDS = 7 * 86400
UNPACKED = "packages/extracted"
IN_USE = "a run is using it"
_FUTURE = "its last use is dated in the future"
_UNLINKED = "an environment that links to it goes"


class Thing(Struct, gc=False):
    """An entry with its record, key and log; or a folder, such as a mirror."""

    kind: str
    name: str
    lease: str
    """The name by which a run holds it."""
    paths: list[str]
    size: int = 0
    last_used: float = 0.0
    refers_to: Sequence[str] = ()
    rubbish: str = ""
    """Why no run will find it again."""
    step: str = ""
    workflow: str = ""
    is_linked: bool = False
    """Whether its files are hard links into the unpacked packages."""


class Fate(Struct, gc=False):
    thing: Thing
    keep: bool
    reason: str


class _Keeper:
    """Whatever is kept, keeps all that it refers to."""

    def __init__(self, things: Sequence[Thing]) -> None:
        self.kept: dict[str, str] = {}
        self._things = {thing.name: thing for thing in things}

    def with_referred(self, thing: Thing, reason: str) -> dict[str, str]:
        """What keeping it would add, with the reasons."""
        added = {} if thing.name in self.kept else {thing.name: reason}
        found = [thing] if added else []
        for referrer in found:
            for name in referrer.refers_to:
                if name in self._things and name not in self.kept and name not in added:
                    failed = referrer.kind == "scratch"
                    added[name] = reason if failed else f"{referrer.step or referrer.name} refers to it"
                    found.append(self._things[name])
        return added

    def keep(self, thing: Thing, reason: str) -> None:
        self.kept |= self.with_referred(thing, reason)
        self.kept[thing.name] = reason

    def size(self, names: Iterable[str]) -> int:
        return sum(self._things[name].size for name in names)

    def fates(self, why_not: Mapping[str, str]) -> list[Fate]:
        return [
            Fate(thing, name in self.kept, self.kept.get(name) or why_not[name])
            for name, thing in self._things.items()
        ]


def judge_cache(
    things: Sequence[Thing],
    held: Collection[str],
    policy: CachePolicy,
    now: float,
    spared: Collection[str] = (),
) -> list[Fate]:
    """The fates come most recently used first. `spared` names what the run that has just ended gave."""
    things = sorted(things, key=lambda thing: (-thing.last_used, thing.name))
    # What is dated in the future gets its room last, or it would crowd out all that is really in use.
    by_right = sorted(things, key=lambda thing: _is_future(thing, now))
    keeper = _Keeper(things)
    for thing in things:
        if thing.lease in held or thing.name in spared:
            keeper.keep(thing, IN_USE)
    failures = [thing.name for thing in by_right if thing.kind == "scratch" and not thing.rubbish]
    crowded_out = set(failures[FAILURES_KEPT:])
    why_not = {
        thing.name: f"beyond the last {FAILURES_KEPT} failures"
        if thing.name in crowded_out
        else thing.rubbish or _expired(thing, policy, now)
        for thing in things
    }
    room = left = math.inf if policy.max_size is None else policy.max_size - keeper.size(keeper.kept)
    # Unpacked packages go first, since removing an entry that links to them would free nothing.
    for thing in sorted(by_right, key=lambda thing: thing.name == UNPACKED):
        if why_not[thing.name]:
            continue
        added = keeper.with_referred(thing, _FUTURE if _is_future(thing, now) else _wanted(thing, policy))
        size = keeper.size(added)
        # One that could never fit goes alone, and does not take all older ones with it.
        left -= size if size <= room else 0
        if size <= room and left >= 0:
            keeper.kept |= added
        else:
            why_not[thing.name] = over(policy.max_size or 0)
    if UNPACKED in keeper.kept and UNPACKED not in held and _unlinks(things, why_not.keys() - keeper.kept):
        del keeper.kept[UNPACKED]
        why_not[UNPACKED] = _UNLINKED
    return keeper.fates(why_not)


def _is_future(thing: Thing, now: float) -> bool:
    return thing.last_used > now + CLOCK_SKEW_SECONDS


def future_doubts(fates: Iterable[Fate], now: float) -> list[str]:
    names = [
        fate.thing.step or fate.thing.name for fate in fates if fate.keep and _is_future(fate.thing, now)
    ]
    if not names:
        return []
    listed = f"{names[0]}, …" if names[1:] else names[0]
    return [f"the cache keeps {counted(len(names), 'item')} ({listed}) whose last use is dated in the future"]


def _unlinks(things: Iterable[Thing], going: Collection[str]) -> bool:
    """Then the unpacked packages go too. They hold its bytes, and any damage that was done to it."""
    return any(thing.is_linked and not thing.rubbish and thing.name in going for thing in things)


def lifetime(thing: Thing, policy: CachePolicy) -> float:
    """For how long after its last use it is kept."""
    unused = math.inf if policy.unused is None else policy.unused
    return min(unused, FAILURE_SECONDS) if thing.kind in ("scratch", "download") else unused


def _expired(thing: Thing, policy: CachePolicy, now: float) -> str:
    seconds = lifetime(thing, policy)
    return f"unused for over {spell_duration(seconds)}" if now - thing.last_used > seconds else ""


def _wanted(thing: Thing, policy: CachePolicy) -> str:
    if thing.kind == "scratch":
        return "its step failed, and `flow shell` enters it"
    if (seconds := lifetime(thing, policy)) < math.inf:
        return f"used within {spell_duration(seconds)}"
    return "no rule limits it" if policy.max_size is None else "it fits in max_size"


def judge_clearing(things: Sequence[Thing], held: Collection[str], chosen: Collection[str]) -> list[Fate]:
    """The fates of the chosen things, and of those that would be useless without them."""
    referrers = defaultdict(list)
    for thing in things:
        for name in thing.refers_to:
            referrers[name].append(thing.name)
    why_not = dict.fromkeys(chosen, "cleared")
    found = list(why_not)
    for name in found:
        fresh = [referrer for referrer in referrers[name] if referrer not in why_not]
        why_not |= dict.fromkeys(fresh, "it refers to one that is cleared")
        found += fresh
    if _unlinks(things, why_not):
        why_not.setdefault(UNPACKED, _UNLINKED)
    keeper = _Keeper([thing for thing in things if thing.name in why_not])
    for thing in things:
        if thing.name in why_not and thing.lease in held:
            keeper.keep(thing, IN_USE)
    return keeper.fates(why_not)
