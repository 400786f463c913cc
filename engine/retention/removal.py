"""What retention does alike for results and the cache: measures files, checks permissions, and reports."""

import errno
import os
import stat
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct, field

from engine import log
from engine.errors import describe
from engine.files import walk
from engine.retention.policy import T, Verdict

Sizes = dict[str, tuple[int, int]]
"""By an item's name: its modification time when it was measured, and its size."""


class Remarks(Struct):
    """What retention has to tell the user."""

    doubts: list[str] = field(default_factory=list)
    """What it keeps because it is unsure, in sentences."""
    problems: list[Exception] = field(default_factory=list)
    """Why something could not be removed."""

    def give_up(self, verdicts: Iterable[Verdict[T]], error: OSError) -> None:
        """Notes that these items stay after all."""
        self.problems.append(error)
        for verdict in verdicts:
            verdict.keep, verdict.reason = True, f"it cannot be removed: {error.strerror}"

    def warnings(self) -> list[str]:
        """The problems take one line, however many they are."""
        if not self.problems:
            return self.doubts
        more = f", and {len(self.problems) - 1:,} more" if self.problems[1:] else ""
        return [*self.doubts, f"retention is incomplete: {describe(self.problems[0])}{more}"]

    @property
    def has_failed(self) -> bool:
        """In a shared folder, it is no failure that other users' files stay."""
        return not all(isinstance(problem, PermissionError) for problem in self.problems)


def log_verdict(verdict: Verdict[T], kind: str, name: object, size: int) -> None:
    """Call it once the verdict has been carried out."""
    write, event = (log.debug, "kept") if verdict.keep else (log.info, "removed")
    write(event, kind=kind, name=name, size=size, reason=verdict.reason)


def size_of(*paths: str) -> int:
    return sum(status.st_size for _, status in walk(*paths))


def freed_by(paths: Iterable[str]) -> int:
    """Counts a file once, and only if none of its hard links is elsewhere."""
    total = 0
    links: Counter[tuple[int, int]] = Counter()
    for _, status in walk(*paths):
        if status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode):
            links[status.st_dev, status.st_ino] += 1
            if links[status.st_dev, status.st_ino] != status.st_nlink:
                continue
        total += status.st_size
    return total


def names_in(folder: str | os.PathLike[str]) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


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
