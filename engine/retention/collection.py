"""Removes things from the cache, beside any number of runs and other collections."""

import os
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field

from engine.files import remove_tree
from engine.retention.eviction import Fate, Thing
from engine.retention.inventory import Inventory
from engine.retention.names import own_names, staged_names
from engine.retention.removal import check_removable
from engine.retention.sizes import freed_by
from engine.store import leases, locks
from engine.store.cache import Cache

Judge = Callable[[Sequence[Thing], Collection[str]], list[Fate]]
"""From all things, and the names that runs hold."""

_DAY = 86400
_MEMORY_SECONDS = 30 * _DAY


class Collected(Struct):
    fates: list[Fate]
    freed: int = 0
    problems: list[Exception] = field(default_factory=list)

    def give_up(self, fates: Sequence[Fate], error: OSError) -> None:
        self.problems.append(error)
        for fate in fates:
            fate.keep, fate.reason = True, f"it cannot be removed: {error.strerror}"


def preview(inventory: Inventory, judge: Judge, ended_jobs: leases.EndedJobs) -> list[Fate]:
    return judge(inventory.look(), leases.held(inventory.cache.root / "leases", ended_jobs))


def collect(
    inventory: Inventory, judge: Judge, ended_jobs: leases.EndedJobs, *, count_freed: bool = True
) -> Collected:
    cache = inventory.cache
    collected = Collected(preview(inventory, judge, ended_jobs))
    if not cache.root.is_dir():
        return collected
    trash = cache.root / "trash"
    # Runs wait while the leases are frozen, so the slow looks come before, and the deleting comes after.
    obstacles = _obstacles(collected.fates)
    if not all(fate.keep for fate in collected.fates) or leases.any_abandoned(
        cache.root / "leases", ended_jobs
    ):
        batch = trash / os.urandom(8).hex()
        moved = []
        try:
            trash.mkdir(exist_ok=True)
            (cache.root / "leases").mkdir(exist_ok=True)
            with leases.frozen(cache.root / "leases", ended_jobs) as held:
                collected.fates = judge(inventory.look(), held)
                for number, fate in enumerate(collected.fates):
                    if not fate.keep and fate.thing.name in obstacles:
                        collected.give_up([fate], obstacles[fate.thing.name])
                    elif not fate.keep:
                        moved += _discard(fate, f"{batch}-{number}", collected)
        except PermissionError as error:
            collected.give_up([fate for fate in collected.fates if not fate.keep], error)
        collected.freed = freed_by(moved) if count_freed else 0
    for name in own_names(cache.root, "trash"):
        try:
            remove_tree(trash / name)
        except OSError as error:
            # Its owner is removing it, or will after their next run.
            if os.path.lexists(trash / name) and not cache.is_anothers(trash / name):
                collected.problems.append(error)
    _remove_crumbs(cache)
    return collected


def _obstacles(fates: Sequence[Fate]) -> dict[str, PermissionError]:
    """By name. Half of such a thing would stay in the trash, where nothing tells whose it was."""
    obstacles = {}
    for fate in fates:
        try:
            if not fate.keep:
                check_removable(fate.thing.paths)
        except PermissionError as error:
            obstacles[fate.thing.name] = error
    return obstacles


def _discard(fate: Fate, stem: str, collected: Collected) -> list[str]:
    """Moves a thing into the trash, which needs no room on a full disk. Returns where it is now."""
    moved = []
    for number, path in enumerate(fate.thing.paths):
        try:
            _move(path, f"{stem}-{number}")
            moved.append(f"{stem}-{number}")
        except FileNotFoundError:
            continue
        except OSError as error:
            collected.give_up([fate], error)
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
    folders = [(cache.root, name) for name in ("memory", "records", "keys", "logs")] + [(cache.own, "")]
    with suppress(PermissionError):
        folders += [(cache.own, f"bin/{name}") for name in own_names(cache.own, "bin")]
    for root, folder in folders:
        for path in _idle(root, folder, staged_names, _DAY):
            with suppress(OSError):
                os.unlink(path)
    for path in _idle(cache.root, "memory", own_names, _MEMORY_SECONDS):
        with suppress(OSError):
            os.unlink(path)
    for path in _idle(cache.root, "locks", own_names, _DAY):
        with suppress(OSError), locks.exclusive(path, _refuse_to_wait):
            pass


def _idle(root: Path, folder: str, names: Callable[[Path, str], list[str]], seconds: float) -> list[str]:
    idle, now = [], time.time()
    with suppress(PermissionError):
        for name in names(root, folder):
            with suppress(FileNotFoundError):
                status = os.lstat(path := os.path.join(root, folder, name))
                if now - max(status.st_mtime, status.st_atime) > seconds:
                    idle.append(path)
    return idle


def _refuse_to_wait() -> None:
    raise BlockingIOError
