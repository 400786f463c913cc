"""Retention after a run. It looks, and imports, only as far as that can make a difference."""

import math
import os
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import msgspec
from msgspec import Struct, field

from engine import derived
from engine.files import write_atomically
from engine.results.folder import Results
from engine.results.records import RunRecord
from engine.retention.names import own_names
from engine.retention.policy import CLOCK_SKEW_SECONDS, UNMEASURED_RUNS, CachePolicy, Policies, Policy
from engine.retention.remarks import Remarks
from engine.retention.sizes import names_in
from engine.store import leases
from engine.store.cache import Cache

_FILE = "collected"
_SWEPT = "swept"
_DAY = 86400


class _LastTime(Struct):
    policy: CachePolicy = CachePolicy()
    entries_changed: int = 0
    due: float = math.inf
    """When the first of the things that were kept expires."""
    sizes: dict[str, tuple[int, int]] = field(default_factory=dict)
    keyless: int = 0
    """How many entries stayed, for the sake of others, though no key leads to them."""


def keep_up_results(results: Results, run: RunRecord, policies: Policies, remarks: Remarks) -> bool:
    """Returns whether anything was removed."""
    now = datetime.now(UTC)
    if _plainly_keeps_all(results, policies, now):
        return False

    from engine.retention.ledger import line_of, read_ledger
    from engine.retention.ownership import Owner, find_strangers
    from engine.retention.runs import judge_runs

    heads = results.heads()
    ledger = read_ledger(results, heads, afresh=False)
    # Only its own line: an ad-hoc run, perhaps of an edited workflow, must not evict the nightlies.
    line = run.workflow, run.label, run.host
    owners = {h.id: ledger[h.id].owner for h in reversed(heads) if h.id in ledger and line_of(h) == line}
    strangers = find_strangers(owners, Owner.of(run), results.root)
    judged = judge_runs(heads, ledger, {line: policies}, strangers, now, run.id)
    remarks.doubts += [doubt for line in judged for doubt in line.doubts]
    if not any(line.removes for line in judged):
        return False

    from engine.retention.pruning import prune

    remarks.problems += prune(results, judged, ledger)
    return any(line.removes for line in judged)


def keep_up_leftovers(results: Results, remarks: Remarks) -> None:
    """Once a day, since it looks into every run's folder."""
    stamp, now = results.index / _SWEPT, time.time()
    with suppress(FileNotFoundError):
        if abs(now - stamp.stat().st_mtime) < _DAY:
            return

    from engine.retention.ledger import read_ledger
    from engine.retention.leftovers import find_leftovers, remove_leftovers

    ledger = read_ledger(results, results.heads(), afresh=False)
    remarks.problems += remove_leftovers(find_leftovers(results, ledger, now))
    with suppress(OSError):
        write_atomically(stamp, b"Its time is that of the last search for leftovers.\n")


def _plainly_keeps_all(results: Results, policies: Policies, now: datetime) -> bool:
    """From the names of the runs alone, which start with their times."""
    names = names_in(results.runs)
    if max(names, default="") > f"{now + timedelta(seconds=CLOCK_SKEW_SECONDS):%Y%m%d_%H%M%S}":
        return False
    applied = [policies.runs or UNMEASURED_RUNS, policies.logs]
    applied += [policies.traces] if results.traces.exists() else []

    def keeps_all(policy: Policy) -> bool:
        if policy.max_size is not None:
            return False
        if not policy.rules() or len(names) <= (policy.last or 0):
            return True
        since = datetime.fromtimestamp(max(0, now.timestamp() - (policy.within or 0)), UTC)
        return policy.within is not None and min(names) > f"{since:%Y%m%d_%H%M%S}~"

    return all(map(keeps_all, applied))


def keep_up_cache(
    cache: Cache, run: RunRecord, policy: CachePolicy, remarks: Remarks, ended_jobs: leases.EndedJobs
) -> None:
    """The run's outputs stay."""
    has_worked = any(step.status not in ("cached", "skipped") for step in run.steps)
    has_failed = any(step.status == "failed" for step in run.steps)
    last = derived.read(cache.own / _FILE, msgspec.msgpack.Decoder(_LastTime)) or _LastTime()
    now = time.time()
    is_limited = policy != CachePolicy()
    if not (
        (cache.made_rubbish and (has_failed or _keyless(cache) != last.keyless))
        or (now >= last.due and policy == last.policy)
        or (is_limited and (has_worked or policy != last.policy or _changed(cache) != last.entries_changed))
        or leases.any_abandoned(cache.root / "leases", ended_jobs)
        or not all(cache.is_anothers(cache.root / "trash" / name) for name in own_names(cache.root, "trash"))
    ):
        return

    from engine.retention.collection import collect
    from engine.retention.eviction import IN_USE, UNPACKED, future_doubts, judge_cache, lifetime
    from engine.retention.inventory import Inventory

    # Or a work folder that every run uses could grow without limit.
    cache.close()
    inventory = Inventory(cache, last.sizes)
    spared = {os.path.basename(step.out) for step in run.steps if step.out}
    judge = partial(judge_cache, policy=policy, now=now, spared=spared)
    collected = collect(inventory, judge, ended_jobs, count_freed=False)

    kept = [fate.thing for fate in collected.fates if fate.keep]
    expiries = [thing.last_used + lifetime(thing, policy) for thing in kept if not thing.rubbish]
    is_over = policy.max_size is not None and sum(thing.size for thing in kept) > policy.max_size
    # What is in use may grow yet, and what was linked into a removed entry now counts by itself.
    settled = {fate.thing.name for fate in collected.fates if fate.keep and fate.reason != IN_USE}
    settled -= {UNPACKED} if len(kept) < len(collected.fates) else set()
    sizes = {name: size for name, size in inventory.sizes.items() if name in settled}
    keyless = sum(thing.kind == "entry" and bool(thing.rubbish) and thing.name in settled for thing in kept)
    due = now if is_over else min(expiries, default=math.inf)
    last = _LastTime(policy, _changed(cache), due, sizes, keyless)
    derived.write(cache.own / _FILE, last)
    remarks.doubts += future_doubts(collected.fates, time.time())
    remarks.problems += collected.problems


def _changed(cache: Cache) -> int:
    return os.stat(cache.entries).st_mtime_ns


def _keyless(cache: Cache) -> int:
    """A step that always runs mostly gives what it gave before, and then leaves nothing behind after all."""
    return len(names_in(cache.entries)) - len(names_in(cache.keys))
