"""File operations that must not be seen half done."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

_NOT_IN_NAMES = re.compile(r"[^\w.,=+@\[\]-]")
_NAME_BYTES = 120
_SMALL_BYTES = 16_384


def read_bytes(path: str | Path) -> bytes:
    """For the many small files of the hot path, where a file object costs more than the reading."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        content = os.read(descriptor, _SMALL_BYTES)
        if len(content) == _SMALL_BYTES:
            content += os.read(descriptor, os.fstat(descriptor).st_size)
        return content
    finally:
        os.close(descriptor)


def write_atomically(
    path: str | Path, content: bytes, *, durable: bool = False, executable: bool = False
) -> None:
    """Readers see the old file or the new one. `durable` is for data that nothing can make again."""
    folder, name = os.path.split(path)
    staged = os.path.join(folder, f".{name[:60]}.{os.urandom(4).hex()}.tmp")
    try:
        with open(staged, "wb") as file:
            file.write(content)
            if executable:
                os.fchmod(file.fileno(), 0o755)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(staged, path)
    except OSError as error:
        with suppress(OSError):
            os.unlink(staged)
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def remove_tree(path: str | Path) -> None:
    """Removes whatever is at `path`, read-only folders too, however deep. Links are not followed."""
    folders = []
    with suppress(FileNotFoundError):
        if stat.S_ISDIR(os.lstat(path).st_mode):
            folders.append(os.fspath(path))
        else:
            os.unlink(path)
    for folder in folders:
        with suppress(FileNotFoundError):
            try:
                folders += _clear_files(folder)
            except PermissionError:
                os.chmod(folder, 0o700)
                folders += _clear_files(folder)
    for folder in reversed(folders):
        with suppress(FileNotFoundError):
            os.rmdir(folder)


def _clear_files(folder: str) -> list[str]:
    """Returns the folders within."""
    with os.scandir(folder) as entries:
        listed = [(entry.path, entry.is_dir(follow_symlinks=False)) for entry in entries]
    for path, is_folder in listed:
        if not is_folder:
            with suppress(FileNotFoundError):
                os.unlink(path)
    folders = [path for path, is_folder in listed if is_folder]
    if folders and not os.access(folder, os.W_OK | os.X_OK):
        os.chmod(folder, 0o700)
    return folders


def tree_size(path: str | Path) -> int:
    """Bytes under `path`. A hard-linked file counts as its share, so that sizes add up."""
    try:
        status = os.lstat(path)
        if not stat.S_ISDIR(status.st_mode):
            return status.st_size // max(status.st_nlink, 1)
        return sum(tree_size(f"{path}/{name}") for name in os.listdir(path))
    except OSError:
        return 0


def is_local(url: str) -> bool:
    """As git decides it: a colon before any slash names a host."""
    return ":" not in url.partition("/")[0]


def file_name(text: str) -> str:
    """A file name that resembles `text`, and that no other text has."""
    name = _NOT_IN_NAMES.sub("_", text).lstrip(".")
    if name and name == text and len(name.encode()) <= _NAME_BYTES:
        return name
    from blake3 import blake3

    tag = blake3(text.encode(errors="surrogateescape")).hexdigest(4)
    return f"{name.encode()[:_NAME_BYTES].decode(errors='ignore')}~{tag}"
