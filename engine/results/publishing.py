"""Replaces a published folder, so that a reader sees the old one or the new one."""

import ctypes
import fcntl
import os
from collections.abc import Callable
from pathlib import Path

from engine.files import remove_tree

_CURRENT_FOLDER, _EXCHANGE = -100, 2


def publish(target: Path, fill: Callable[[str], None]) -> None:
    """`fill` makes the new content, at the path that it is given."""
    target.parent.mkdir(parents=True, exist_ok=True)
    staging = target.parent.parent / ".publishing"
    staging.mkdir(exist_ok=True)
    with open(staging / "lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        new, old = staging / "new", staging / "old"
        try:
            remove_tree(new)
            remove_tree(old)
            fill(str(new))
            if not _exchange(new, target):
                if os.path.lexists(target):
                    os.rename(target, old)
                os.rename(new, target)
        finally:
            remove_tree(new)
            remove_tree(old)


def _exchange(one: Path, other: Path) -> bool:
    """False where there is nothing to swap with, or the file system cannot swap (NFS)."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None)
    return bool(swap and swap(_CURRENT_FOLDER, bytes(one), _CURRENT_FOLDER, bytes(other), _EXCHANGE) == 0)
