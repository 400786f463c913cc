"""What flow remembers of a workflow between runs. It explains and speeds up, and never decides a hit."""

from pathlib import Path

import msgspec
from msgspec import Struct, field

from engine import derived
from engine.store.sources import DigestMemo


class LastTime(Struct, array_like=True, gc=False):
    """A step, as it was when it last ran or was found."""

    key: str
    manifest: bytes
    needs: dict[str, str]
    """The digest of each dependency."""
    digest: str
    """Empty if it did not succeed."""
    values: dict[str, str]
    seconds: float


class Memory(Struct):
    steps: dict[str, LastTime] = field(default_factory=dict)
    digests: DigestMemo = field(default_factory=DigestMemo)


def recall(path: Path) -> Memory:
    return derived.read(path, msgspec.msgpack.Decoder(Memory)) or Memory()


def remember(path: Path, memory: Memory) -> None:
    derived.write(path, memory)
