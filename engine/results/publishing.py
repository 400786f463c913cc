"""Replaces a published folder, so that a reader sees the old one or the new one."""

import os
import re
import stat
from collections.abc import Callable
from pathlib import Path

from engine import log
from engine.errors import describe
from engine.files import remove_tree, walk
from engine.permissions import locked, make_shared_folders, share
from engine.results.folder import Results

_CURRENT_FOLDER, _EXCHANGE = -100, 2
STAGED_COPY = r"\.publishing-[0-9a-f]{8}"


def publish(results: Results, name: str, fill: Callable[[str], None]) -> None:
    """`fill` makes the new content, at the path that it is given."""
    make_shared_folders(results.published)
    target = results.published / name
    # Beside the target: `published` may lead to another disk, and another user's folder can be renamed
    # only within its parent.
    new, old = (results.published / f".publishing-{os.urandom(4).hex()}" for _ in range(2))
    with locked(results.root / ".publishing" / "lock", results.check_stopped):
        try:
            fill(str(new))
            _share_folders(new)
            if not _exchange(new, target):
                if os.path.lexists(target):
                    os.rename(target, old)
                os.rename(new, target)
            log.info("published", name=name, path=target)
        finally:
            _remove_staged(results)


def _share_folders(top: Path) -> None:
    """Lets the next user who publishes remove them."""
    for path, status in walk(str(top)):
        if stat.S_ISDIR(status.st_mode):
            share(path)


def _remove_staged(results: Results) -> None:
    """Also removes what killed runs have left."""
    for staged in results.published.iterdir():
        if not re.fullmatch(STAGED_COPY, staged.name):
            continue
        try:
            remove_tree(staged)
        except OSError as error:
            results.warn(f"cannot remove what was published before: {describe(error)}")


def _exchange(one: Path, other: Path) -> bool:
    """Returns False where there is nothing to swap with, or the file system cannot swap (NFS)."""
    import ctypes  # It is slow to import, and retention imports this module.

    swap = getattr(ctypes.CDLL(None), "renameat2", None)
    return bool(swap and swap(_CURRENT_FOLDER, bytes(one), _CURRENT_FOLDER, bytes(other), _EXCHANGE) == 0)
