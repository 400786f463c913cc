"""Collects the cache after a run, but only when that can make a difference."""

import math
import os
import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial

import msgspec
from msgspec import Struct, field

from engine.files import write_atomically
from engine.retention.policy import CachePolicy
from engine.retention.sizes import names_in
from engine.store import leases
from engine.store.cache import Cache, checked, read_checked

_FILE = "collected"


class _LastTime(Struct):
    policy: CachePolicy = CachePolicy()
    entries_changed: int = 0
    due: float = math.inf
    """When the first of the things that were kept expires."""
    sizes: dict[str, tuple[int, int]] = field(default_factory=dict)


def keep_up(cache: Cache, policy: CachePolicy, *, outputs: Collection[str], has_worked: bool) -> list[str]:
    """The run's `outputs` stay. Returns what went wrong."""
    last = _LastTime()
    with suppress(msgspec.DecodeError):
        last = msgspec.msgpack.decode(read_checked(cache.root / _FILE) or b"", type=_LastTime)
    now = time.time()
    is_limited = policy != CachePolicy()
    if not (
        cache.made_rubbish
        or (now >= last.due and policy == last.policy)
        or (is_limited and (has_worked or policy != last.policy or _changed(cache) != last.entries_changed))
        or leases.any_abandoned(cache.root / "leases")
        or names_in(cache.root / "trash")
    ):
        return []

    from engine.retention.collection import collect
    from engine.retention.eviction import IN_USE, UNPACKED, judge_cache, lifetime
    from engine.retention.inventory import Inventory

    # Or a work folder that every run uses could grow without limit.
    cache.close()
    inventory = Inventory(cache, last.sizes)
    spared = {os.path.basename(out) for out in outputs}
    judge = partial(judge_cache, policy=policy, now=now, spared=spared)
    collected = collect(inventory, judge, count_freed=False)

    kept = [fate.thing for fate in collected.fates if fate.keep]
    expiries = [thing.last_used + lifetime(thing, policy) for thing in kept if not thing.rubbish]
    is_over = policy.max_size is not None and sum(thing.size for thing in kept) > policy.max_size
    # What is in use may grow yet, and what was linked into a removed entry now counts by itself.
    settled = {fate.thing.name for fate in collected.fates if fate.keep and fate.reason != IN_USE}
    settled -= {UNPACKED} if len(kept) < len(collected.fates) else set()
    sizes = {name: size for name, size in inventory.sizes.items() if name in settled}
    last = _LastTime(policy, _changed(cache), now if is_over else min(expiries, default=math.inf), sizes)
    with suppress(OSError):
        write_atomically(cache.root / _FILE, checked(msgspec.msgpack.encode(last)))
    return collected.problems


def _changed(cache: Cache) -> int:
    return os.stat(cache.entries).st_mtime_ns
