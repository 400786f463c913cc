"""Keeps a results folder usable by all who may write it, whatever the umask of whoever came first."""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from engine.files import make_shared_folders, share

_POLL_SECONDS = 0.05


@contextmanager
def locked(path: Path, check_stopped: Callable[[], None]) -> Iterator[None]:
    """Holds a lock file, whoever made it."""
    make_shared_folders(path.parent)
    descriptor = _open_lock(path)
    try:
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                check_stopped()
                time.sleep(_POLL_SECONDS)
        yield
    finally:
        os.close(descriptor)


def _open_lock(path: Path) -> int:
    # Only NFS needs it open for writing.
    for flags in (os.O_RDWR, os.O_RDONLY):
        with suppress(FileNotFoundError, PermissionError):
            return os.open(path, flags)
    if os.path.exists(path) and not os.access(path, os.R_OK):
        path.unlink(missing_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    share(path)
    return descriptor
