"""The names that flow gives within the cache. Whatever else is in $FLOW_HOME is someone else's."""

import re
from pathlib import Path

from engine.retention.sizes import names_in

_ENTRY = r"[0-9a-f]{20}(-[0-9a-f]{4})?"
_DIGEST = r"[0-9a-f]{32}"
_SCRATCH = r"([0-9a-f]{12}|shell-[0-9a-f]{8})\+*"
_SET_ASIDE = r"(~[0-9a-f]{8})?"
_NAMES = {
    "entries": _ENTRY,
    "records": _ENTRY,
    "logs": _ENTRY,
    "keys": _DIGEST,
    "memory": _DIGEST,
    "scratch": _SCRATCH + _SET_ASIDE,
    "work": r"[0-9a-f]{12}" + _SET_ASIDE,
    "mirrors": r"[0-9a-f]{16}" + _SET_ASIDE,
    "downloads": r"[0-9a-f]{20}" + _SET_ASIDE,
    "packages": r"(index|extracted)" + _SET_ASIDE,
    "locks": rf"(((job|named|mirror|solving|bisection)-)?[0-9a-f]{{12,32}}|scratch-{_SCRATCH})(-\d+)?",
    "bin": r"[0-9a-f]{12}",
    "trash": r"[0-9a-f]{16}-\d+-\d+",
}
_STAGED = rf"\.({_ENTRY}|{_DIGEST}|collected|flow)\.[0-9a-f]{{8}}\.tmp|\.[0-9a-f]{{12}}"


def own_names(root: Path, folder: str) -> list[str]:
    return list(filter(re.compile(_NAMES[folder]).fullmatch, names_in(root / folder)))


def staged_names(root: Path, folder: str) -> list[str]:
    """Of files that are being written, or were when their run was killed."""
    return list(filter(re.compile(_STAGED).fullmatch, names_in(root / folder)))
