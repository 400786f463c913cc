"""Removes things from the cache, beside any number of runs and other collections."""

import os
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from msgspec import Struct, field

from engine.errors import describe
from engine.files import remove_tree
from engine.retention.eviction import Fate, Thing
from engine.retention.inventory import Inventory
from engine.retention.sizes import freed_by, names_in
from engine.store import leases, locks
from engine.store.cache import Cache

Judge = Callable[[Sequence[Thing], Collection[str]], list[Fate]]
"""From all things, and the names that runs hold."""

_DAY = 86400
_MEMORY_SECONDS = 30 * _DAY


class Collected(Struct):
    fates: list[Fate]
    freed: int = 0
    problems: list[str] = field(default_factory=list)


def preview(inventory: Inventory, judge: Judge) -> list[Fate]:
    return judge(inventory.look(), leases.held(inventory.cache.root / "leases"))


def collect(inventory: Inventory, judge: Judge, *, count_freed: bool = True) -> Collected:
    cache = inventory.cache
    collected = Collected(preview(inventory, judge))
    if not cache.root.is_dir():
        return collected
    trash = cache.root / "trash"
    if not all(fate.keep for fate in collected.fates) or leases.any_abandoned(cache.root / "leases"):
        batch = trash / os.urandom(8).hex()
        trash.mkdir(exist_ok=True)
        (cache.root / "leases").mkdir(exist_ok=True)
        # Runs wait while the leases are frozen, so the slow look came before, and the deleting comes after.
        with leases.frozen(cache.root / "leases") as held:
            collected.fates = judge(inventory.look(), held)
            moved = [
                path
                for number, fate in enumerate(collected.fates)
                if not fate.keep
                for path in _discard(fate, f"{batch}-{number}", collected.problems)
            ]
        collected.freed = freed_by(moved) if count_freed else 0
    for name in names_in(trash):
        try:
            remove_tree(trash / name)
        except OSError as error:
            # Its owner is removing it, or will after their next run.
            if os.path.lexists(trash / name) and not cache.is_anothers(trash / name):
                collected.problems.append(f"cannot remove {describe(error)}")
    _remove_crumbs(cache)
    return collected


def _discard(fate: Fate, stem: str, problems: list[str]) -> list[str]:
    """Moves a thing into the trash, which needs no room on a full disk. Returns where it is now."""
    moved = []
    for number, path in enumerate(fate.thing.paths):
        try:
            _move(path, f"{stem}-{number}")
            moved.append(f"{stem}-{number}")
        except FileNotFoundError:
            continue
        except OSError as error:
            problems.append(f"cannot remove {describe(error)}")
            fate.keep, fate.reason = True, f"it cannot be removed: {error.strerror}"
            break
    return moved


def _move(path: str, target: str) -> None:
    try:
        os.rename(path, target)
    except PermissionError:
        if os.path.islink(path) or not os.path.isdir(path):
            raise
        # A folder that a step made read-only cannot be given another parent.
        os.chmod(path, 0o700)
        os.rename(path, target)


def _remove_crumbs(cache: Cache) -> None:
    """Small files that have no lease: old memories of workflows, and what a killed run was writing."""
    now = time.time()
    for folder in ("memory", "records", "keys", "locks"):
        for name in names_in(cache.root / folder):
            is_staged = name.startswith(".")
            if not is_staged and folder in ("records", "keys"):
                continue
            path = f"{cache.root}/{folder}/{name}"
            with suppress(OSError):
                status = os.lstat(path)
                age = now - max(status.st_mtime, status.st_atime)
                if folder == "locks" and age > _DAY:
                    with locks.exclusive(path, _give_up):
                        pass
                elif age > (_DAY if is_staged else _MEMORY_SECONDS):
                    os.unlink(path)


def _give_up() -> None:
    raise BlockingIOError
