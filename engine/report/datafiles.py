"""The dashboard's data files. They are scripts, because a page opened from disk may load nothing else."""

import os
import zlib
from base64 import b64encode
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec
from blake3 import blake3

from engine.files import remove_tree, write_atomically
from engine.measure import units

T = TypeVar("T")

_OPENING, _CLOSING = b"flowData(JSON.parse(", b"));\n"


def write_data(path: Path, value: object, *, packed: bool = False) -> None:
    """`packed` is for bulk that never changes. What changes every night stays text, which git stores well."""
    content = msgspec.json.encode(value)
    if packed:
        write_atomically(path, b'flowPacked("%s");\n' % b64encode(zlib.compress(content, 1)))
    else:
        # As a string, JSON parses faster than as a literal, and a key named __proto__ is only a key.
        write_atomically(path, _OPENING + msgspec.json.encode(content.decode()) + _CLOSING)


def read_data(path: Path, kind: type[T]) -> T | None:
    """None if it is absent, or not what this release writes."""
    with suppress(FileNotFoundError, ValueError):
        quoted = path.read_bytes().removeprefix(_OPENING).removesuffix(_CLOSING)
        return msgspec.json.decode(msgspec.json.decode(quoted, type=str), type=kind)
    return None


def keep_only(folder: Path, names: Collection[str]) -> None:
    for name in os.listdir(folder):
        if name not in names:
            remove_tree(folder / name)


def short_digest(*parts: object) -> str:
    """Safe as a file's name on any static host."""
    return blake3(msgspec.json.encode(parts)).hexdigest(8)


def describe_units(names: Iterable[str]) -> dict[str, object]:
    """What the page needs to scale and convert these units as the terminal does."""
    return {name: _describe_unit(name) for name in names}


@cache
def _describe_unit(name: str) -> object:
    ladder = dict.fromkeys(units.readable(10.0**power, name) for power in range(-15, 16))
    return {
        "meanings": [(f"{kind}/{per}", scale) for scale, kind, per in units.interpretations(name)],
        "ladder": [(step, units.convert(1, name, step)) for step in ladder],
    }
