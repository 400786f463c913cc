"""Files as one zstd tar stream, cut into parts that are each an object named by its digest.

So no request is large, a transfer can pause between two parts, writers never collide, and nothing is
unpacked before it is verified. A small record, written last, lists the parts.
"""

import io
import os
import stat
import tarfile
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO, Annotated, TypeVar, cast

import msgspec
import zstandard
from msgspec import Meta, Struct

from engine.derived import add_checksum, strip_checksum
from engine.errors import FlowError
from engine.lab.remote.bucket import PART_BYTES, Bucket, Damaged, Unavailable
from engine.store import archives
from engine.store.digests import digest_bytes
from engine.store.trees import Listing

T = TypeVar("T")
Digest = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
Turn = Callable[[], AbstractContextManager[object]]
"""Gives what is held for the work on one part."""

_READ_BYTES = 1 << 20
_MOST_READ_IN_A_TURN = 8 * PART_BYTES
_NOT_AN_ARCHIVE = (tarfile.TarError, zstandard.ZstdError, ValueError, FileExistsError, NotADirectoryError)


class Expired(FlowError):
    """A part is gone, as a bucket's lifecycle rules may have it."""


class Archive(Struct):
    parts: Annotated[list[tuple[Digest, int]], Meta(min_length=1)]
    """The digest and the size of each."""
    length: int
    """That of the tar stream, before compression."""


class ArchiveStore:
    """The records and the archives below one prefix of a bucket."""

    def __init__(self, bucket: Bucket, prefix: str, turn: Turn = nullcontext) -> None:
        self.bucket = bucket
        self.prefix = prefix
        self.turn = turn

    def names(self, folder: str) -> list[str]:
        """Lists a folder, the newest first."""
        with self.turn():
            written = self.bucket.names(f"{self.prefix}/{folder}")
        return sorted(written, key=written.__getitem__, reverse=True)

    def read(self, name: str, kind: type[T]) -> T | None:
        with self.turn():
            stored = self.bucket.get(f"{self.prefix}/{name}")
        if stored is None:
            return None
        content = strip_checksum(stored)
        if content is None:
            raise Damaged(f"{self.prefix}/{name} does not match its checksum")
        try:
            return msgspec.msgpack.decode(content, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Damaged(f"{self.prefix}/{name} is no record: {error}") from None

    def write(self, name: str, record: Struct) -> None:
        content = add_checksum(msgspec.msgpack.encode(record))
        if len(content) > PART_BYTES:
            raise FlowError("its record is too large")
        with self.turn():
            self.bucket.put(f"{self.prefix}/{name}", content)

    def has(self, archive: Archive) -> bool:
        """Goes by its oldest part, which is the first to expire."""
        with self.turn():
            return self.bucket.has(self._part(archive.parts[0][0]))

    def send(self, root: str, listing: Listing) -> Archive:
        archive = Archive([], 0)
        compressor = zstandard.ZstdCompressor(write_checksum=True).compressobj()
        blocks, pending = _tar(os.fsencode(root), listing), bytearray()
        is_all = False
        while pending or not is_all:
            with self.turn():
                enough = archive.length + _MOST_READ_IN_A_TURN
                while not is_all and len(pending) < PART_BYTES and archive.length < enough:
                    block = next(blocks, b"")
                    is_all = not block
                    pending += compressor.flush() if is_all else compressor.compress(block)
                    archive.length += len(block)
                if is_all or len(pending) >= PART_BYTES:
                    part = bytes(memoryview(pending)[:PART_BYTES])
                    del pending[:PART_BYTES]
                    digest = digest_bytes(part)
                    self.bucket.put(self._part(digest), part)
                    archive.parts.append((digest, len(part)))
        return archive

    def receive(self, archive: Archive, folder: Path) -> list[Path]:
        """Unpacks into an empty folder, outside which nothing is written. Returns the links."""
        modes: dict[Path, int] = {}

        def noting_modes(members: Iterator[archives.Member]) -> Iterator[archives.Member]:
            for member in members:
                if member.kind == "hard link":
                    raise Damaged(f"the archive's '{member.name}' is a hard link")
                if member.kind != "link":
                    modes[folder / member.name] = member.mode & 0o777
                yield member

        parts = self._parts(archive)
        try:
            compressed = cast(IO[bytes], _Joined(parts))
            stream = _Bounded(zstandard.ZstdDecompressor().stream_reader(compressed), archive.length)
            links = archives.extract(noting_modes(archives.tar_members(cast(IO[bytes], stream))), folder)
        except (Damaged, Expired, Unavailable):
            raise
        except FlowError as error:
            raise Damaged(error.problem) from None
        except _NOT_AN_ARCHIVE as error:
            raise Damaged(f"an archive cannot be unpacked: {error}") from None
        finally:
            parts.close()
        for path in sorted(modes.keys() - {folder}, reverse=True):
            path.chmod(modes[path])
        return links

    def _parts(self, archive: Archive) -> Generator[bytes, None, None]:
        for digest, size in archive.parts:
            with self.turn():
                part = self.bucket.get(self._part(digest), size)
                if part is None:
                    raise Expired(f"{self._part(digest)} is gone")
                if digest_bytes(part) != digest:
                    raise Damaged(f"{self._part(digest)} does not match its digest")
                yield part

    def _part(self, digest: str) -> str:
        return f"{self.prefix}/parts/{digest}"


def _tar(root: bytes, listing: Listing) -> Iterator[bytes]:
    """Yields the stream in pieces, none of them empty. tarfile's own writer cannot pause within a file."""
    for path, status in listing:
        info = tarfile.TarInfo(os.fsdecode(path[1:]))
        info.mode, info.mtime = status.st_mode & 0o777, int(status.st_mtime)
        if stat.S_ISREG(status.st_mode):
            info.size = status.st_size
        elif stat.S_ISDIR(status.st_mode):
            info.type = tarfile.DIRTYPE
        elif stat.S_ISLNK(status.st_mode):
            info.type, info.linkname = tarfile.SYMTYPE, os.fsdecode(os.readlink(root + path))
        else:
            raise FlowError(f"'{info.name}' is a pipe, a socket or a device")
        yield info.tobuf()
        if info.size:
            with open(root + path, "rb") as file:
                for start in range(0, info.size, _READ_BYTES):
                    wanted = min(_READ_BYTES, info.size - start)
                    if len(block := file.read(wanted)) < wanted:
                        raise FlowError(f"'{info.name}' changed while it was read")
                    yield block + bytes(-wanted % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


class _Joined:
    def __init__(self, parts: Iterator[bytes]) -> None:
        self._parts = parts
        self._current = io.BytesIO()

    def read(self, size: int) -> bytes:
        if content := self._current.read(size):
            return content
        self._current = io.BytesIO(next(self._parts, b""))
        return self._current.read(size)


class _Bounded:
    def __init__(self, stream: IO[bytes], length: int) -> None:
        self._stream = stream
        self._left = length

    def seekable(self) -> bool:
        return False

    def read(self, size: int) -> bytes:
        content = self._stream.read(size)
        self._left -= len(content)
        if self._left < 0:
            raise Damaged("an archive is longer than its record says")
        return content
