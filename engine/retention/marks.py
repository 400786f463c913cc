"""What in a run's folder keeps retention from it."""

import fcntl
import os
from contextlib import suppress

from engine.results.events import EVENTS
from engine.store.locks import try_lock

PIN = "pinned"
_ACCEPTANCE = "accepted-"


def marks(folder: str) -> tuple[bool, bool]:
    """Whether a run is pinned, and whether a level was accepted in it."""
    names = os.listdir(folder)
    return PIN in names, any(name.startswith(_ACCEPTANCE) for name in names)


def hold_until_exit(folder: str) -> None:
    """A run that has ended still reads its own files, to print them."""
    with suppress(FileNotFoundError):
        fcntl.flock(os.open(f"{folder}/{EVENTS}", os.O_WRONLY), fcntl.LOCK_EX)


def is_held(folder: str) -> bool:
    with suppress(FileNotFoundError), open(f"{folder}/{EVENTS}", "rb") as events:
        return not try_lock(events.fileno(), fcntl.LOCK_SH)
    return False
