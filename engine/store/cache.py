"""The cache: entries, the records that vouch for them, and the keys that point at records."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from blake3 import blake3
from msgspec import Struct, field

from engine.errors import FlowError, describe
from engine.files import read_bytes, write_atomically
from engine.store import trees
from engine.store.leases import Lease

FORMAT = 1
KEY_IN_NAME = 20
"""An entry's name is this much of its key, and perhaps a suffix."""

NOT_CACHED = "not in the cache"
ALTERED = "its cached output was altered"

_FOLDERS = ("entries", "records", "keys", "logs", "scratch", "work", "locks", "leases", "memory", "trash")
_CHECK_BYTES = 8


class Record(Struct, kw_only=True, array_like=True, gc=False):
    """Says that an entry is complete, and what was in it."""

    key: str
    entry: str
    digest: str
    """What dependants see of it: content, values, and the things that those refer to."""
    content: str
    """The digest of its files alone."""
    fingerprint: bytes
    size: int
    values: dict[str, str] = field(default_factory=dict)
    summary: str = ""
    refers_to: dict[str, str] = field(default_factory=dict)
    """Other entries whose paths it holds, with their digests."""
    host_paths: list[str] = field(default_factory=list)
    """Paths outside the cache that it holds: the checkout's, or a tool's."""
    movable: bool = True
    """False if it holds the path of any entry, its own included."""
    has_log: bool = False
    step: str = ""
    workflow: str = ""
    manifest: bytes = b""


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Record).decode


def default_home() -> Path:
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.path.abspath(os.path.expanduser(os.environ.get("FLOW_HOME") or f"{user_cache}/flow")))


def checked(content: bytes) -> bytes:
    """With a checksum, so that damage is a miss and never a wrong value."""
    return blake3(content).digest(_CHECK_BYTES) + content


def read_checked(path: str | Path) -> memoryview | None:
    try:
        stored = memoryview(read_bytes(path))
    except OSError:
        return None
    content = stored[_CHECK_BYTES:]
    return content if blake3(content).digest(_CHECK_BYTES) == stored[:_CHECK_BYTES] else None


class Cache:
    """Until `open` is called, nothing is written."""

    def __init__(self, home: Path, check_stopped: Callable[[], None] = lambda: None) -> None:
        self.home = home
        # Real, since that is the path that a build finds out and embeds.
        self.root = Path(os.path.realpath(home)) / f"v{FORMAT}"
        self.entries = f"{self.root}/entries"
        self.records = f"{self.root}/records"
        self.keys = f"{self.root}/keys"
        self.used: dict[str, Record] = {}
        """By entry: those that this process has found intact, or made."""
        self.made_rubbish = False
        self._lease: Lease | None = None
        self._check_stopped = check_stopped

    def open(self) -> None:
        try:
            for name in _FOLDERS:
                if not os.path.isdir(f"{self.root}/{name}"):
                    os.makedirs(f"{self.root}/{name}", exist_ok=True)
            self._lease = Lease(self.root / "leases")
        except OSError as error:
            hint = "set $FLOW_HOME to a folder that you can write, on a disk with room"
            raise FlowError(f"cannot write the cache: {describe(error)}", hint) from None

    def close(self) -> None:
        if self._lease:
            self._lease.release()
            self._lease = None

    def hold(self, name: str) -> None:
        """Keeps collection from a key's entries, or from a folder such as `work/NAME`."""
        if self._lease:
            self._lease.hold(name)

    def hold_keys(self, keys: Iterable[str]) -> None:
        """Those that are likely to be looked up: one write for all is cheaper than one for each."""
        if self._lease:
            self._lease.hold(*(key[:KEY_IN_NAME] for key in keys))

    def out(self, entry: str) -> str:
        return f"{self.entries}/{entry}"

    def log(self, entry: str) -> str:
        return f"{self.root}/logs/{entry}"

    def lock(self, name: str) -> str:
        return f"{self.root}/locks/{name}"

    def record(self, entry: str) -> Record | None:
        return self._read(f"{self.records}/{entry}")

    def pointed_at(self, key: str) -> Record | None:
        """The key's record, whatever has become of its files."""
        record = self._read(f"{self.keys}/{key}")
        return record if record and record.key == key else None

    def lookup(self, key: str, host_paths: Callable[[], list[str]] = list) -> Record | str:
        """The key's record if it can be trusted here, or else why not."""
        self.hold(key[:KEY_IN_NAME])
        record = self.pointed_at(key)
        if record is None:
            return NOT_CACHED
        for path in record.host_paths:
            if path not in host_paths():
                return f"its cached output holds the path {path}"
        return self._problem(record) or record

    def _problem(self, record: Record) -> str:
        if problem := self.verify(record):
            return problem
        unchecked = list(record.refers_to.items())
        seen = dict(unchecked)
        found = [record]
        for entry, digest in unchecked:
            if entry in self.used and self.used[entry].digest == digest:
                continue
            self.hold(entry[:KEY_IN_NAME])
            other = self.record(entry)
            if other is None or other.digest != digest or self.verify(other):
                return "its cached output refers to another that is gone or altered"
            found.append(other)
            unchecked += [item for item in other.refers_to.items() if item[0] not in seen]
            seen |= other.refers_to
        for intact in found:
            self.used[intact.entry] = intact
            if self._lease:
                try:
                    os.utime(f"{self.records}/{intact.entry}")
                except OSError:
                    continue
        return ""

    def verify(self, record: Record, *, thoroughly: bool = False) -> str:
        """What is wrong with the entry's files, if anything."""
        out = f"{self.entries}/{record.entry}"
        try:
            listing = trees.list_tree(out)
            if not thoroughly and trees.fingerprint(listing) == record.fingerprint:
                return ""
            if self._lease:
                listing = trees.settle(out, listing)
            if trees.digest_tree(out, listing, None, self._check_stopped) != record.content:
                return ALTERED
        except OSError:
            return ALTERED if os.path.exists(out) else "its cached output was deleted"
        if self._lease:
            # Only copied or touched. Next time the quick look will do.
            record.fingerprint = trees.fingerprint(listing)
            with suppress(OSError):
                self.save(record)
        return ""

    def allocate(self, key: str) -> str:
        """Makes an empty entry that no other run can be reading, and returns its name."""
        entry = key[:KEY_IN_NAME]
        self.hold(entry)
        while True:
            with suppress(FileExistsError):
                os.mkdir(self.out(entry))
                if os.path.lexists(f"{self.records}/{entry}"):
                    os.unlink(f"{self.records}/{entry}")
                return entry
            self.made_rubbish = True
            entry = f"{key[:KEY_IN_NAME]}-{os.urandom(2).hex()}"

    def save(self, record: Record) -> None:
        write_atomically(f"{self.records}/{record.entry}", checked(_encode(record)))

    def point(self, record: Record) -> None:
        """Makes a saved record the one that its key finds."""
        link, target = f"{self.keys}/{record.key}", f"../records/{record.entry}"
        try:
            os.symlink(target, link)
        except FileExistsError:
            staged = f"{self.keys}/.{os.urandom(6).hex()}"
            os.symlink(target, staged)
            os.replace(staged, link)

    def _read(self, path: str) -> Record | None:
        content = read_checked(path)
        try:
            return _decode(content) if content else None
        except msgspec.DecodeError:
            return None
