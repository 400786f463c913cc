"""Makes and interprets the names of files."""

import os
import re

from blake3 import blake3

_NOT_IN_NAMES = re.compile(r"[^\w.,=+@\[\]-]")
_NAME_BYTES = 120


def link_chain(path: str) -> list[str]:
    """The path in its real folder, and then each path that a link leads on to."""
    chain: list[str] = []
    while True:
        folder, name = os.path.split(path.rstrip("/") or "/")
        path = os.path.normpath(os.path.join(os.path.realpath(folder), name))
        if path in chain:
            return chain
        chain.append(path)
        if os.path.islink(path):
            path = os.path.join(os.path.dirname(path), os.readlink(path))


def is_local(url: str) -> bool:
    """As git decides it: a colon before any slash names a host."""
    return ":" not in url.partition("/")[0]


def file_name(text: str) -> str:
    """A file name that resembles `text`, and that no other text has."""
    name = _NOT_IN_NAMES.sub("_", text).lstrip(".")
    if name and name == text and len(name.encode()) <= _NAME_BYTES:
        return name
    tag = blake3(text.encode(errors="surrogateescape")).hexdigest(4)
    return f"{name.encode()[:_NAME_BYTES].decode(errors='ignore')}~{tag}"
