"""Lists what the cache holds, with sizes and times of last use. It changes nothing."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from engine.execute.postmortem import load_postmortem
from engine.retention.eviction import UNPACKED, Thing
from engine.retention.names import own_names
from engine.retention.sizes import freed_by, size_of
from engine.store.cache import KEY_IN_NAME, Cache, Record

FOLDERS = {
    "work": "work",
    "mirrors": "mirror",
    "scratch": "scratch",
    "downloads": "download",
    "packages": "packages",
}
"""The kind of thing that each of the cache's folders has, besides entries."""

Sizes = dict[str, tuple[int, int]]
"""By a thing's name: its modification time when it was measured, and its size."""


class Inventory:
    """A second look reads only what has changed since the first."""

    def __init__(self, cache: Cache, sizes: Sizes | None = None) -> None:
        self.cache = cache
        self.sizes = sizes or {}
        """Of folders, which are slow to measure. Every use of one sets its time."""
        self._records: dict[str, tuple[int, Record | None]] = {}

    def look(self) -> list[Thing]:
        return [*self._entries(), *self._folders()]

    def _entries(self) -> Iterator[Thing]:
        cache = self.cache
        has_packages = (cache.own / UNPACKED).exists()
        keys = defaultdict(list)
        for key in own_names(cache.root, "keys"):
            with suppress(OSError):
                keys[os.path.basename(os.readlink(f"{cache.keys}/{key}"))].append(key)
        folders = "entries", "records", "logs"
        for name in sorted({*keys, *(name for folder in folders for name in own_names(cache.root, folder))}):
            # In the order of removal, so that no key ever finds half an entry.
            paths = [f"{cache.keys}/{key}" for key in keys.get(name, ())]
            paths += f"{cache.records}/{name}", cache.log(name), cache.out(name)
            stored, out = _status(f"{cache.records}/{name}"), _status(cache.out(name))
            record = stored and self._record(name, stored)
            # Only its maker can tell whether it is rubbish: a private scratch folder may refer to it.
            is_anothers = cache.is_anothers(cache.out(name))
            if is_anothers and not record:
                continue
            thing = Thing("entry", name, name[:KEY_IN_NAME], paths)
            if record and stored and out:
                thing.last_used = stored.st_mtime
                thing.size = record.size + out.st_size + stored.st_size
                thing.size += size_of(cache.log(name)) if record.has_log else 0
                thing.step, thing.workflow, thing.refers_to = (
                    record.step,
                    record.workflow,
                    [*record.refers_to],
                )
                thing.is_linked = has_packages and os.access(f"{cache.out(name)}/conda-meta", os.F_OK)
                if record.key not in keys.get(name, ()) and not is_anothers:
                    thing.rubbish = "no key leads to it any more"
            else:
                changed = out.st_mtime_ns if out else 0
                thing.last_used, thing.size = changed / 1e9, self._size(name, changed, paths)
                thing.rubbish = "it has no record" if out else "its files are gone"
            yield thing

    def _record(self, name: str, stored: os.stat_result) -> Record | None:
        if name not in self._records or self._records[name][0] != stored.st_ctime_ns:
            record = self.cache.record(name)
            if record:
                record.manifest = b""
            self._records[name] = stored.st_ctime_ns, record
        return self._records[name][1]

    def _folders(self) -> Iterator[Thing]:
        for folder, kind in FOLDERS.items():
            names = []
            # Another user may have made it for themselves alone.
            with suppress(PermissionError):
                names = sorted(own_names(self.cache.own, folder))
            for name in (f"{folder}/{each}" for each in names):
                path = self.cache.own / name
                if not (status := _status(str(path))) or self.cache.is_anothers(path):
                    continue
                size = self._size(name, status.st_mtime_ns, [str(path)])
                thing = Thing(kind, name, name, [str(path)], size, status.st_mtime)
                if kind == "scratch" and (postmortem := load_postmortem(path)):
                    thing.refers_to = [os.path.basename(os.fsdecode(postmortem.out))]
                elif kind == "scratch":
                    thing.rubbish = "a step left it behind"
                yield thing

    def _size(self, name: str, changed: int, paths: list[str]) -> int:
        if name not in self.sizes or self.sizes[name][0] != changed:
            # What is linked into an entry counts there.
            self.sizes[name] = changed, freed_by(paths)
        return self.sizes[name][1]


def _status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except FileNotFoundError:
        return None
