"""File locks, which die with their holder. They are taken in one order: key, named and work, machine."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

Pause = Callable[[], None]
"""Called while a lock is someone else's. It waits a moment, or raises to give up."""

MACHINE_LOCK = "FLOW_MACHINE_LOCK"
MACHINE_HELD = "FLOW_MACHINE_HELD"
NAMES_HELD = "FLOW_LOCKS_HELD"
"""The named locks of the steps around a nested flow, one a line, which it must not wait for."""
_ALONE = "alone"


def try_lock(descriptor: int, mode: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _acquire(descriptor: int, mode: int, pause: Pause) -> None:
    while not try_lock(descriptor, mode):
        pause()


@contextmanager
def exclusive(path: str, pause: Pause) -> Iterator[None]:
    """The file exists only while it is held."""
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            _acquire(descriptor, fcntl.LOCK_EX, pause)
            # The holder before may have removed the file that was waited on.
            if _is_at(descriptor, path):
                try:
                    yield
                finally:
                    with suppress(OSError):
                        os.unlink(path)
                return
        finally:
            os.close(descriptor)


def _is_at(descriptor: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except FileNotFoundError:
        return False


def machine_lock_path() -> str:
    return os.path.abspath(os.environ.get(MACHINE_LOCK) or "/tmp/flow-machine.lock")


def _open_for_all(path: str) -> int:
    """Every user of the host shares the file, whoever made it."""
    for flags in (os.O_RDWR, os.O_RDONLY):
        with suppress(FileNotFoundError, PermissionError):
            return os.open(path, flags)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
    except FileExistsError:
        return os.open(path, os.O_RDONLY)
    os.fchmod(descriptor, 0o666)
    return descriptor


class Hold:
    """A step's hold on the machine, as its processes inherit it."""

    def __init__(self, path: str, shared_descriptor: int | None = None) -> None:
        self.descriptors = () if shared_descriptor is None else (shared_descriptor,)
        self.variables = {MACHINE_LOCK: path, MACHINE_HELD: str(shared_descriptor or _ALONE)}


class Machine:
    """Steps share the machine; an exclusive one has it alone, against every flow on the host."""

    def __init__(self) -> None:
        self.path = machine_lock_path()
        held = os.environ.get(MACHINE_HELD, "")
        self._already_alone = held == _ALONE
        # Within a step of another flow: that step's share is given up, or waiting for it would never end.
        with suppress(OSError):
            if held.isdecimal() and _is_at(int(held), self.path):
                fcntl.flock(int(held), fcntl.LOCK_UN)

    @contextmanager
    def hold(self, pause: Pause, *, alone: bool) -> Iterator[Hold]:
        if self._already_alone:
            yield Hold(self.path)
            return
        lock = _open_for_all(self.path)
        try:
            # Whoever waits to be alone keeps the turnstile, so that no new step gets ahead.
            turnstile = _open_for_all(f"{self.path}.turn")
            try:
                _acquire(turnstile, fcntl.LOCK_EX if alone else fcntl.LOCK_SH, pause)
                _acquire(lock, fcntl.LOCK_EX if alone else fcntl.LOCK_SH, pause)
            finally:
                os.close(turnstile)
            yield Hold(self.path, None if alone else lock)
        finally:
            # Closing is not enough: a process that outlives the step has the descriptor too.
            fcntl.flock(lock, fcntl.LOCK_UN)
            os.close(lock)
