"""Keeps a folder usable by all who may write it, whatever the umask of whoever came first."""

import fcntl
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from engine import log

_POLL_SECONDS = 0.05


def make_shared_folder(path: str | Path) -> None:
    """Whoever can write the folder above can write this one, whoever makes it and under whatever umask."""
    try:
        os.mkdir(path)
    except FileExistsError:
        return
    share(path)


def make_shared_folders(path: Path) -> None:
    """Makes it and its missing parents, and shares each."""
    if not os.path.isdir(path):
        make_shared_folders(path.parent)
        make_shared_folder(path)


def share(path: str | Path) -> None:
    """Opens a new file or folder to those who can write the folder above, and so could replace it anyway."""
    above = os.stat(os.path.dirname(path))
    if above.st_mode & stat.S_IWOTH and above.st_mode & stat.S_ISVTX:
        return  # A folder such as /tmp is nobody's invitation.
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        if not stat.S_ISDIR((found := os.fstat(descriptor)).st_mode) and found.st_nlink != 1:
            return  # Someone has put a link to another file in its place.
        # Only root may give a file away, and only a member of the group may name that.
        with suppress(OSError):
            os.fchown(descriptor, above.st_uid if os.geteuid() == 0 else -1, above.st_gid)
        made = os.fstat(descriptor)
        if above.st_mode & stat.S_IWOTH or (above.st_mode & stat.S_IWGRP and made.st_gid == above.st_gid):
            inherited = 0o2777 if stat.S_ISDIR(made.st_mode) else 0o666
            with log.ignoring(OSError, while_="sharing a file with other users"):
                os.fchmod(descriptor, made.st_mode | above.st_mode & inherited)
    finally:
        os.close(descriptor)


@contextmanager
def locked(path: Path, check_stopped: Callable[[], None]) -> Iterator[None]:
    """Holds a lock file, whoever made it."""
    make_shared_folders(path.parent)
    descriptor = _open_lock(path)
    try:
        while not try_lock(descriptor):
            check_stopped()
            time.sleep(_POLL_SECONDS)
        yield
    finally:
        os.close(descriptor)


def is_locked(path: Path) -> bool:
    with suppress(FileNotFoundError), open(path, "rb") as file:
        return not try_lock(file.fileno(), fcntl.LOCK_SH)
    return False


def try_lock(descriptor: int, mode: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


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
