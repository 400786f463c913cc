"""How much room files take, and how much removing them gives back."""

import os
import stat
from collections import Counter
from collections.abc import Iterable

from engine.files import walk


def size_of(*paths: str) -> int:
    return sum(status.st_size for _, status in walk(*paths))


def last_change(paths: Iterable[str]) -> float:
    return max((status.st_mtime for _, status in walk(*paths)), default=0.0)


def freed_by(paths: Iterable[str]) -> int:
    """A file counts once, and only if none of its hard links is elsewhere."""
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
