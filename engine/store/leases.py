"""Leases: how a run holds what it uses against collection.

A run appends each name to its own locked file before it looks at the thing. Collection reads the files
whose lock is still held, and removes only what none of them names. One more lock keeps the two apart.
"""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from engine.store.locks import try_lock

_GUARD = ".guard"


class Lease:
    def __init__(self, folder: Path) -> None:
        self._path = folder / os.urandom(8).hex()
        self._held: set[str] = set()
        self._threads = threading.Lock()
        self._guard = os.open(folder / _GUARD, os.O_RDWR | os.O_CREAT, 0o666)
        fcntl.flock(self._guard, fcntl.LOCK_SH)
        try:
            self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
            fcntl.flock(self._file, fcntl.LOCK_EX)
        finally:
            fcntl.flock(self._guard, fcntl.LOCK_UN)

    def hold(self, name: str) -> None:
        with self._threads:
            if name not in self._held:
                fcntl.flock(self._guard, fcntl.LOCK_SH)
                try:
                    os.write(self._file, f"{name}\n".encode())
                finally:
                    fcntl.flock(self._guard, fcntl.LOCK_UN)
                self._held.add(name)

    def release(self) -> None:
        with suppress(OSError):
            self._path.unlink()
        os.close(self._file)
        os.close(self._guard)


def _read(folder: Path) -> Iterator[tuple[Path, list[str] | None]]:
    """Each lease with the names that it holds, or None if its run has died."""
    for path in folder.glob("[!.]*"):
        with suppress(FileNotFoundError), path.open() as lease:
            yield path, None if try_lock(lease.fileno(), fcntl.LOCK_SH) else lease.read().split()


def held(folder: Path) -> set[str]:
    return {name for _, names in _read(folder) for name in names or ()}


def any_abandoned(folder: Path) -> bool:
    """Then a run was killed, and may have left rubbish."""
    return any(names is None for _, names in _read(folder))


@contextmanager
def frozen(folder: Path) -> Iterator[set[str]]:
    """What is held, while no run can hold anything more."""
    with open(folder / _GUARD, "a") as guard:
        fcntl.flock(guard, fcntl.LOCK_EX)
        leases = list(_read(folder))
        for path, names in leases:
            if names is None:
                path.unlink(missing_ok=True)
        yield {name for _, names in leases for name in names or ()}
