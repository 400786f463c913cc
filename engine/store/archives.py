"""Unpacks archives that are not trusted: nothing is written outside the folder, or through a link."""

import lzma
import os
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Literal

import zstandard
from msgspec import Struct

from engine.errors import FlowError
from engine.files import make_folders

_ZIP, _ZSTD = (b"PK\x03\x04", b"PK\x05\x06"), b"\x28\xb5\x2f\xfd"
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zstandard.ZstdError, zlib.error, lzma.LZMAError, EOFError)


class Member(Struct):
    name: str
    kind: Literal["file", "folder", "link", "hard link", "device"]
    mode: int = 0o644
    modified: float | None = None
    target: str = ""
    open: Callable[[], IO[bytes] | None] = lambda: None


def unpack(archive: Path, folder: Path, strip: int = 0) -> None:
    """Unpacks a zip, or a tar that may be compressed. Its links must stay within the folder."""
    try:
        with archive.open("rb") as file:
            start = file.read(4)
            file.seek(0)
            if start in _ZIP:
                members = _zip_members(file)
            elif start == _ZSTD:
                members = tar_members(
                    zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
                )
            else:
                members = tar_members(file)
            links = extract(members, folder, strip)
    except (*_DAMAGE, NotImplementedError, RuntimeError, UnicodeDecodeError) as error:
        raise FlowError(
            f"cannot unpack it: {error}", "`unpack` takes a tar (gz, bz2, xz, zst) or a zip"
        ) from None
    for link in links:
        if os.path.isabs(os.readlink(link)) or not Path(os.path.realpath(link)).is_relative_to(
            folder.resolve()
        ):
            raise FlowError(f"the archive's link '{link.relative_to(folder)}' leads outside its folder")


def tar_members(stream: IO[bytes]) -> Iterator[Member]:
    """Makes one pass, so each member is to be read before the next is asked for."""
    # gzip, bzip2 and xz files of several streams, as pigz and pbzip2 write, need the mode that seeks.
    with tarfile.open(fileobj=stream, mode="r:*" if stream.seekable() else "r|*") as archive:
        for info in archive:
            member = Member(info.name, "device", info.mode, info.mtime, info.linkname)
            if info.isreg():
                member.kind, member.open = "file", partial(archive.extractfile, info)
            elif info.isdir():
                member.kind = "folder"
            elif info.issym() or info.islnk():
                member.kind = "link" if info.issym() else "hard link"
            yield member


def _zip_members(file: IO[bytes]) -> Iterator[Member]:
    with zipfile.ZipFile(file) as archive:
        for info in archive.infolist():
            mode = info.external_attr >> 16
            if info.is_dir():
                yield Member(info.filename, "folder")
            elif stat.S_ISLNK(mode):
                with archive.open(info) as target:
                    yield Member(info.filename, "link", target=os.fsdecode(target.read(4096)))
            else:
                yield Member(info.filename, "file", mode or 0o644, open=partial(archive.open, info))


def extract(members: Iterable[Member], folder: Path, strip: int = 0) -> list[Path]:
    """Fills an empty folder. Returns the symbolic links, which are made last, and may point anywhere."""
    links: dict[Path, str] = {}
    for member in members:
        path = _within(folder, member.name, strip)
        if path == folder:
            continue
        if member.kind == "device":
            raise FlowError(f"the archive's '{member.name}' is a device or a pipe")
        make_folders(path if member.kind == "folder" else path.parent)
        if member.kind == "link":
            links[path] = member.target
        elif member.kind == "hard link":
            if (original := _within(folder, member.target, strip)) in links:
                links[path] = links[original]
            elif original != path:
                shutil.copy2(original, path)
        elif content := member.open():
            _write(content, path, member)
    # Every folder exists by now, so a link that another member lies behind finds its name taken.
    for path, target in links.items():
        if os.path.lexists(path) or "\0" in target:
            raise FlowError(f"the archive writes through its link '{path.relative_to(folder)}'")
        path.symlink_to(target)
    return list(links)


def _within(folder: Path, name: str, strip: int) -> Path:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.startswith("/") or ".." in parts or "\0" in name:
        raise FlowError(f"the archive's '{name}' lies outside its folder")
    return folder.joinpath(*parts[strip:])


def _write(content: IO[bytes], path: Path, member: Member) -> None:
    with content, path.open("wb") as file:
        shutil.copyfileobj(content, file, 1 << 20)
    path.chmod(member.mode & 0o755 | 0o600)
    if member.modified is not None and 0 <= member.modified < 1 << 33:
        os.utime(path, (member.modified, member.modified))
