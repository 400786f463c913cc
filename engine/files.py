"""File operations that must not be seen half done, or that must cope with trees of any depth."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

_NOT_IN_NAMES = re.compile(r"[^\w.,=+@\[\]-]")
_NAME_BYTES = 120
_SMALL_BYTES = 16_384
_LONG_PATH_BYTES = 3500
"""One more name may still follow: the kernel takes 4,095 bytes."""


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
            if _is_long(folder) and os.path.dirname(folder) != folders[0] != folder:
                # Moved to the top, all that is within has a short path again.
                os.chmod(folder, 0o700)
                os.rename(folder, shorter := f"{path}/{os.urandom(8).hex()}")
                folders.append(shorter)
                continue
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


def _is_long(path: str) -> bool:
    return len(os.fsencode(path)) > _LONG_PATH_BYTES


def walk(*paths: str) -> Iterator[tuple[str, os.stat_result]]:
    """The paths and all within them, however deep, and each folder before it is read.

    Links are not followed, and what vanishes or cannot be read is passed over.
    """
    unvisited = [(path, path) for path in paths]
    with ExitStack() as shortcuts:
        while unvisited:
            path, short = unvisited.pop()
            with suppress(OSError):
                status = os.lstat(short)
                yield path, status
                if not stat.S_ISDIR(status.st_mode):
                    continue
                if _is_long(short):
                    shortcuts.callback(os.close, descriptor := os.open(short, os.O_PATH))
                    short = f"/proc/self/fd/{descriptor}"
                unvisited += [(f"{path}/{name}", f"{short}/{name}") for name in os.listdir(short)]


def files_within(folder: Path) -> list[Path]:
    """All but the folders, at any depth, in order. `rglob` and `os.walk` give up at a thousand levels."""
    return sorted(Path(path) for path, status in walk(f"{folder}/.") if not stat.S_ISDIR(status.st_mode))


def open_up(tree: str) -> None:
    """Lets the owner look into every folder."""
    wanted = stat.S_IRUSR | stat.S_IXUSR
    for path, status in walk(tree):
        if stat.S_ISDIR(status.st_mode) and status.st_mode & wanted != wanted:
            with suppress(OSError):
                os.chmod(path, status.st_mode | wanted)


def make_folders(path: str | Path) -> None:
    """As `mkdir -p`. Python's own recurse, and give up at a thousand levels."""
    missing = [os.fspath(path)]
    while (parent := os.path.dirname(missing[-1])) and not os.path.lexists(parent):
        missing.append(parent)
    for folder in reversed(missing):
        try:
            os.mkdir(folder)
        except FileExistsError:
            if not os.path.isdir(folder):
                raise


def make_shared_folder(path: str | Path) -> None:
    """Whoever can write the folder above can write this one, whoever makes it and under whatever umask."""
    try:
        os.mkdir(path)
    except FileExistsError:
        return
    share(path)


def make_shared_folders(path: Path) -> None:
    """Makes it and its missing parents, and shares each."""
    if not os.path.isdir(path):
        make_shared_folders(path.parent)
        make_shared_folder(path)


def share(path: str | Path) -> None:
    """Opens a new file or folder to those who can write the folder above, and so could replace it anyway."""
    above = os.stat(os.path.dirname(path))
    if above.st_mode & stat.S_IWOTH and above.st_mode & stat.S_ISVTX:
        return  # A folder such as /tmp is nobody's invitation.
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        if not stat.S_ISDIR((found := os.fstat(descriptor)).st_mode) and found.st_nlink != 1:
            return  # Someone has put a link to another file in its place.
        # Only root may give a file away, and only a member of the group may name that.
        with suppress(OSError):
            os.fchown(descriptor, above.st_uid if os.geteuid() == 0 else -1, above.st_gid)
        made = os.fstat(descriptor)
        if above.st_mode & stat.S_IWOTH or (above.st_mode & stat.S_IWGRP and made.st_gid == above.st_gid):
            inherited = 0o2777 if stat.S_ISDIR(made.st_mode) else 0o666
            with suppress(OSError):
                os.fchmod(descriptor, made.st_mode | above.st_mode & inherited)
    finally:
        os.close(descriptor)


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
    from blake3 import blake3

    tag = blake3(text.encode(errors="surrogateescape")).hexdigest(4)
    return f"{name.encode()[:_NAME_BYTES].decode(errors='ignore')}~{tag}"
