"""`flow cache`: picks the cache's items by pattern, and verifies or removes them."""

import os
from collections.abc import Collection, Sequence

from msgspec import Struct

from engine import log, wildcards
from engine.errors import FlowError, suggest
from engine.files import remove_tree
from engine.lab.orphans import ended_jobs
from engine.plan.targets import step_names
from engine.retention.cache import Collected, Inventory, collect, own_names
from engine.retention.cache_policy import CacheItem, judge_clearing
from engine.retention.policy import Verdict
from engine.retention.removal import Remarks
from engine.store.cache import Cache, Miss


class DamagedEntry(Struct):
    name: str
    step: str
    problem: str


def find_items(cache: Cache, patterns: Sequence[str]) -> list[CacheItem]:
    return _matching(Inventory(cache).look(), patterns)


def _matching(items: Sequence[CacheItem], patterns: Sequence[str], *, strict: bool = True) -> list[CacheItem]:
    if not patterns:
        return list(items)
    names = {item.name: {item.name, item.kind, *step_names(item.step)} - {""} for item in items}
    chosen: set[str] = set()
    for pattern in patterns:
        found = {name for name, own in names.items() if any(wildcards.matches(n, pattern) for n in own)}
        if strict and not found:
            steps = {item.step for item in items if item.step}
            raise FlowError(f"nothing in the cache matches '{pattern}'", suggest(pattern, steps, "steps"))
        chosen |= found
    return [item for item in items if item.name in chosen]


def verify_entries(cache: Cache, patterns: Sequence[str]) -> tuple[int, list[DamagedEntry]]:
    """Gives the number of entries that were read, and the damaged ones, which no run will use again."""
    entries = [item for item in find_items(cache, patterns) if item.kind == "entry"]
    # Without a record, it is only what a step is writing, or was.
    entries = [item for item in entries if os.path.lexists(f"{cache.records}/{item.name}")]
    problems = [(item, _problem(cache, item.name)) for item in entries]
    return len(entries), [
        DamagedEntry(item.name, item.step, problem) for item, problem in problems if problem
    ]


def _problem(cache: Cache, entry: str) -> str:
    record = cache.record(entry)
    miss = cache.verify(record, thoroughly=True) if record else Miss("altered", "its record is damaged")
    problem = miss.reason if miss and miss.cause != "private" else ""
    if not problem or not os.path.lexists(f"{cache.records}/{entry}") or cache.record(entry) != record:
        return ""  # If it was damaged, it has been collected or replaced meanwhile.
    if record and record.fingerprint:
        # Damage that changed no file's time would still pass a run's quick look.
        record.fingerprint = b""
        cache.save(record)
    return problem


def clear_items(cache: Cache, patterns: Sequence[str], remarks: Remarks) -> Collected:
    """Without patterns, it removes the build logs too."""
    inventory = Inventory(cache)
    # A pattern that matches nothing is refused before anything is removed.
    _matching(inventory.look(), patterns)

    def judge(items: Sequence[CacheItem], held: Collection[str]) -> list[Verdict[CacheItem]]:
        return judge_clearing(items, held, [item.name for item in _matching(items, patterns, strict=False)])

    collected = collect(inventory, judge, ended_jobs, remarks)
    if not patterns:
        for name in own_names(cache.root, "memory"):
            with log.ignoring(OSError, while_="removing a build log"):
                remove_tree(cache.root / "memory" / name)
    return collected
