"""The build log: each step of a workflow as it last was. It explains reruns, and decides no hit."""

from pathlib import Path

import msgspec
from msgspec import Struct, field

from engine import derived
from engine.store.sources import DigestMemo


class LogEntry(Struct, array_like=True):
    """A step, as it was when it last ran or was found."""

    key: str
    manifest: bytes
    needs: dict[str, str]
    """The digest of each dependency."""
    digest: str
    """Empty if it did not succeed."""
    values: dict[str, str]
    seconds: float


class BuildLog(Struct):
    steps: dict[str, LogEntry] = field(default_factory=dict)
    digests: DigestMemo = field(default_factory=DigestMemo)

    @classmethod
    def read(cls, path: Path) -> "BuildLog":
        return derived.read(path, msgspec.msgpack.Decoder(cls)) or cls()
