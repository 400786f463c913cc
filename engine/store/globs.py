"""Finds the files that paths and globs stand for, following links."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from functools import lru_cache

Files = dict[str, os.stat_result]
"""By name. An empty folder is there as "", and a link to nowhere as itself."""

_WILDCARD = re.compile(r"[*?\[]")
_TOKEN = re.compile(r"(?<![^/])\*\*/|(?<![^/])\*\*$|\*+|\?|\[[!^]?[^/\]]+\]|.", re.DOTALL)
_MEANING = {"**/": "(?:[^/]+/)*", "?": "[^/]"}


class NoMatch(Exception):
    def __init__(self, pattern: str) -> None:
        self.pattern = pattern


@lru_cache(maxsize=256)
def _regex(pattern: str) -> re.Pattern[str]:
    """Matches the paths that the glob does, and all that is within them."""

    def translate(token: str) -> str:
        if token[0] == "[" and len(token) > 1:
            negated = token[1] in "!^" and len(token) > 3
            members = re.sub(r"(.)-(.)|.", _set_member, token[1 + negated : -1])
            return f"(?!/)[{'^' * negated}{members}]"
        return _MEANING.get(token) or ("[^/]*" if token[0] == "*" else re.escape(token))

    body = "".join(map(translate, _TOKEN.findall(pattern)))
    return re.compile(".*" if pattern == "." else f"(?:{body}|{re.escape(pattern)})(?:/.*)?", re.DOTALL)


def _set_member(match: re.Match[str]) -> str:
    is_range = match[1] is not None and match[1] <= match[2]
    return f"{re.escape(match[1])}-{re.escape(match[2])}" if is_range else re.escape(match[0])


def find(base: str, patterns: Sequence[str], skipped: frozenset[tuple[int, int]]) -> dict[str, Files]:
    """Files by their folder, relative to `base`. A later `!pattern` excludes.

    Folders whose device and inode are in `skipped` are passed over.
    """
    found: dict[str, Files] = {}
    for index, written in enumerate(patterns):
        if written.startswith("!"):
            continue
        excluded = [_regex(os.path.normpath(p[1:])) for p in patterns[index + 1 :] if p.startswith("!")]
        matched = False
        for folder, files in _matches(base, os.path.normpath(written), excluded, skipped):
            matched = True
            if excluded:
                files = {n: s for n, s in files.items() if not any(x.fullmatch(folder + n) for x in excluded)}
            if files:
                found[folder] = found[folder] | files if folder in found else files
        if not matched:
            raise NoMatch(written)
    if not found and patterns[-1].startswith("!"):
        raise NoMatch(patterns[0])
    return found


def _matches(
    base: str, pattern: str, excluded: list[re.Pattern[str]], skipped: frozenset[tuple[int, int]]
) -> Iterator[tuple[str, Files]]:
    try:
        status = os.stat(f"{base}/{pattern}")
    except (FileNotFoundError, NotADirectoryError):
        status = None
    if status and stat.S_ISREG(status.st_mode):
        folder, slash, name = pattern.rpartition("/")
        yield folder + slash, {name: status}
    elif status and stat.S_ISDIR(status.st_mode):
        yield from _walk(base, "" if pattern == "." else f"{pattern}/", excluded, skipped, [])
    elif wildcard := _WILDCARD.search(pattern):
        start = pattern[: pattern.rfind("/", 0, wildcard.start()) + 1]
        levels = pattern.partition("**")[0].split("/")[: None if "**" not in pattern else -1]
        entered = [_regex("/".join(levels[: depth + 1])) for depth in range(len(levels))]
        matches = _regex(pattern).fullmatch
        for folder, files in _walk(base, start, excluded, skipped, entered):
            if kept := {
                name: status for name, status in files.items() if matches((folder + name).rstrip("/"))
            }:
                yield folder, kept


def _walk(
    base: str,
    start: str,
    excluded: list[re.Pattern[str]],
    skipped: frozenset[tuple[int, int]],
    entered: list[re.Pattern[str]],
) -> Iterator[tuple[str, Files]]:
    """`entered` says, by depth, which folders can hold a match."""
    unvisited = [(start, skipped)]
    while unvisited:
        folder, seen = unvisited.pop()
        try:
            descriptor = os.open(f"{base}/{folder}", os.O_RDONLY | os.O_DIRECTORY)
        except (FileNotFoundError, NotADirectoryError):
            continue
        try:
            own = os.fstat(descriptor)
            # A link to a folder above would never end.
            if (own.st_dev, own.st_ino) in seen and folder != start:
                continue
            files, folders = _list(descriptor)
        finally:
            os.close(descriptor)
        yield folder, files if files or folders or not folder else {"": own}
        seen |= {(own.st_dev, own.st_ino)}
        depth = folder.count("/")
        for name in folders:
            path = folder + name
            wanted = depth >= len(entered) or entered[depth].fullmatch(path)
            if wanted and not any(x.fullmatch(path) or x.fullmatch(f"{path}/") for x in excluded):
                unvisited.append((f"{path}/", seen))


def _list(descriptor: int) -> tuple[Files, list[str]]:
    files, folders = {}, []
    for name in os.listdir(descriptor):
        try:
            status = os.stat(name, dir_fd=descriptor)
        except OSError:
            try:
                status = os.lstat(name, dir_fd=descriptor)
            except FileNotFoundError:
                continue
        kind = status.st_mode & 0o170000
        if kind in (stat.S_IFREG, stat.S_IFLNK):
            files[name] = status
        elif kind == stat.S_IFDIR:
            folders.append(name)
    return files, folders
