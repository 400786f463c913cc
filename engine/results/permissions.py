"""Keeps a results folder usable by all who may write it, whatever the umask of whoever came first."""

import fcntl
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_POLL_SECONDS = 0.05


def make_folder(path: Path) -> None:
    """Makes it and its missing parents, and shares each."""
    if os.path.isdir(path):
        return
    make_folder(path.parent)
    try:
        os.mkdir(path)
    except FileExistsError:
        if not os.path.isdir(path):
            raise
    else:
        share(path)


def share(path: str | Path) -> None:
    """Opens a new file or folder to those who may write the folder above, and so could replace it anyway."""
    # Some file systems have no owners or modes.
    with suppress(OSError):
        above = os.stat(os.path.dirname(path))
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
        try:
            if os.geteuid() == 0 and above.st_uid != 0:
                os.fchown(descriptor, above.st_uid, above.st_gid)
            own = os.fstat(descriptor)
            if missing := _writers_bits(above, own) & ~own.st_mode:
                os.fchmod(descriptor, stat.S_IMODE(own.st_mode) | missing)
        finally:
            os.close(descriptor)


def _writers_bits(above: os.stat_result, own: os.stat_result) -> int:
    # In a sticky folder, such as /tmp, each user's files are their own.
    if above.st_mode & stat.S_ISVTX:
        return 0
    bits = 0
    if above.st_mode & stat.S_IWOTH:
        bits = stat.S_IRWXG | stat.S_IRWXO
    elif above.st_mode & stat.S_IWGRP and above.st_gid == own.st_gid:
        bits = stat.S_IRWXG
    return bits if stat.S_ISDIR(own.st_mode) else bits & 0o666


@contextmanager
def locked(path: Path, check_stopped: Callable[[], None]) -> Iterator[None]:
    """Holds a lock file, whoever made it."""
    make_folder(path.parent)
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
