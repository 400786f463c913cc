"""Finds out beforehand whether something can be removed whole."""

import errno
import os
import stat
from collections.abc import Iterable

from engine.files import walk


def check_removable(paths: Iterable[str]) -> None:
    """Raises a PermissionError if any part would stay, as in a folder that another user alone can write."""
    user = os.geteuid()
    for top in filter(os.path.lexists, paths):
        above = os.path.dirname(top)
        if not os.access(above, os.W_OK | os.X_OK):
            raise _denied(top)
        folders = {above: os.stat(above)}
        for path, status in walk(top):
            is_own, folder = user in (0, status.st_uid), folders[os.path.dirname(path)]
            if folder.st_mode & stat.S_ISVTX and not is_own and folder.st_uid != user:
                raise _denied(path)
            if stat.S_ISDIR(status.st_mode):
                # Its owner opens a closed folder on the way.
                if not is_own and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                    raise _denied(path)
                folders[path] = status


def _denied(path: str) -> PermissionError:
    return PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
