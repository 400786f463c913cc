"""What a run's `recipe.zip` holds: its steps, written out flat, and their small input files.

A field may be added, with a default; none may change its meaning.
"""

import io
import os
import zipfile
import zlib
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct, field

from engine.errors import FlowError
from engine.files import file_name, make_shared_folders, write_atomically
from engine.results.folder import DamagedFile, Results
from engine.results.records import RunRecord

FORMAT = 1
FILE = "recipe.zip"
_INDEX = "recipe.json"
_MOST_UNPACKED = 200_000_000


class Files(Struct, omit_defaults=True):
    folder: str
    digests: dict[str, str]
    """By path, relative to `folder`, as the cache's listings have them."""


class HostPath(Struct, omit_defaults=True):
    path: str
    files: Files | None = None
    """For a small one within the checkout."""


class FlatStep(Struct, kw_only=True, omit_defaults=True):
    name: str
    """What the other steps call it."""
    written: dict[str, Any] = field(default_factory=dict)
    """In the workflow language, without `inputs` and `needs`."""
    needs: list[str] = field(default_factory=list)
    implied: list[str] = field(default_factory=list)
    """Those of `needs` that it mentions or activates."""
    inputs: int | None = None
    """A position in `Snapshot.inputs`."""
    paths: list[str] = field(default_factory=list)
    """Keys of `Snapshot.paths`."""
    group: str = ""
    """The name of its A/B."""
    variant: tuple[str, str] | None = None
    """In an A/B: the compared axis, and its value on it."""
    problem: str = ""
    """Why it could not be written out."""


class Snapshot(Struct, kw_only=True):
    format: int = FORMAT
    steps: dict[str, FlatStep] = field(default_factory=dict)
    """By id, each after those that it needs."""
    inputs: list[Files] = field(default_factory=list)
    paths: dict[str, HostPath] = field(default_factory=dict)
    """By the name of the param that stands for each."""


class _Versioned(Struct):
    format: int


def save(results: Results, run: RunRecord, snapshot: Snapshot, contents: dict[str, bytes]) -> None:
    """`contents` are by digest. Runs of an unchanged workflow share one file, by hard links."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in {
            _INDEX: msgspec.json.encode(snapshot),
            **dict(sorted(contents.items())),
        }.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    path, content = results.run_folder(run.id) / FILE, buffer.getvalue()
    last_run = results.index / "recipes" / file_name(f"{run.workflow},{run.label}")
    with suppress(OSError, ValueError):
        earlier = results.run_folder(last_run.read_text()) / FILE
        if earlier.read_bytes() == content:
            os.link(earlier, path)
    if not path.exists():
        write_atomically(path, content)
    with suppress(OSError):
        make_shared_folders(last_run.parent)
        write_atomically(last_run, run.id.encode())


def load(results: Results, run: RunRecord) -> tuple[Snapshot, dict[str, bytes]]:
    path = results.run_folder(run.id) / FILE
    if not path.exists():
        raise FlowError(f"run {run.id} has no recipe", "only a run of flow's own that measures keeps one")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_UNPACKED:
                raise DamagedFile(f"{path} unpacks to more than {_MOST_UNPACKED // 10**6} MB")
            contents = {name: archive.read(name) for name in archive.namelist()}
        index = contents.pop(_INDEX)
        if (found := msgspec.json.decode(index, type=_Versioned).format) > FORMAT:
            raise DamagedFile(f"{path} has format {found}, from a later release", "upgrade flow to read it")
        return msgspec.json.decode(index, type=Snapshot), contents
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise DamagedFile(f"{path} is damaged: {error}") from None
