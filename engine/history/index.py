"""The derived index of points: one small file a run, made again whenever it does not fit that run's files."""

import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec
import numpy as np

from engine.files import write_atomically
from engine.history import accepted, gate
from engine.history.keys import SeriesKey
from engine.measure import storage
from engine.measure.records import Better
from engine.results.folder import DamagedFile, Results
from engine.results.records import RunHead

_VERSION = 1
_SOURCES = ("measurements", gate.FILE, accepted.PREFIX)

POINT = np.dtype([("median", "<f8"), ("low", "<f4"), ("high", "<f4"), ("worse", "?"), ("accepted", "?")])


class Column(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """All that describes a point but its numbers. It seldom changes from run to run."""

    benchmark: str
    metric: str
    host: str
    series: tuple[tuple[str, str], ...]
    unit: str
    better: Better
    parsed: bool
    method: str
    step: str
    aliases: tuple[str, ...]
    group: str
    tags: tuple[str, ...]
    gated: bool


class Entry(msgspec.Struct, array_like=True, gc=False):
    """One run's points."""

    stamp: bytes
    partial: bool
    layout: bytes
    """A compressed list of encoded columns: runs with equal layouts share the work of decoding it."""
    points: bytes

    def columns(self) -> list[bytes]:
        return msgspec.msgpack.decode(zlib.decompress(self.layout), type=list[bytes])


def entries(results: Results, heads: Iterable[RunHead]) -> Iterator[tuple[RunHead, Entry]]:
    """Leaves out a run whose files are damaged, and notes it in `results.damaged`."""
    for head in heads:
        try:
            yield head, _entry(results, head)
        except DamagedFile as error:
            results.damaged[head.id] = error
        except FileNotFoundError:
            continue  # Retention took it just now.


def forget_removed_runs(results: Results, heads: Iterable[RunHead]) -> None:
    folder = results.index / "points"
    with suppress(OSError):
        for name in set(os.listdir(folder)) - {head.id for head in heads}:
            if not name.startswith("."):
                os.unlink(folder / name)


def _entry(results: Results, head: RunHead) -> Entry:
    stamp = _stamp(results, head)
    path = results.index / "points" / head.id
    with suppress(OSError, ValueError):
        content = memoryview(path.read_bytes())
        if content[:4] == _checksum(content[4:]):
            entry = msgspec.msgpack.decode(content[4:], type=Entry)
            if entry.stamp == stamp:
                return entry
    entry = _make(results, head, stamp)
    encoded = msgspec.msgpack.encode(entry)
    # A folder that cannot be written is still readable, only more slowly.
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, _checksum(encoded) + encoded)
    return entry


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(4)


def _stamp(results: Results, head: RunHead) -> bytes:
    with os.scandir(results.run_folder(head.id)) as listing:
        sources = {file.name: file.stat() for file in listing if file.name.startswith(_SOURCES)}
    files = sorted((name, status.st_size, status.st_mtime_ns) for name, status in sources.items())
    return msgspec.msgpack.encode([_VERSION, head.stamp, files])


def _make(results: Results, head: RunHead, stamp: bytes) -> Entry:
    judged = gate.load(results, head.id)
    worse = {judgement.key("", "") for judgement in judged.having("worse")} if judged else set()
    levels = {
        SeriesKey("", "", level.benchmark, level.metric, level.host, tuple(sorted(level.series.items())))
        for acceptance in accepted.load(results, head.id)
        for level in acceptance.levels
    }
    found = {}
    for benchmark in storage.load(results, head.id).benchmarks:
        if benchmark.variant is not None or benchmark.error:
            continue
        for measured in benchmark.measurements:
            key = SeriesKey.of("", "", benchmark, measured.metric)
            column = Column(
                benchmark=key.benchmark,
                metric=key.metric,
                host=key.host,
                series=key.series,
                unit=measured.unit,
                better=measured.better,
                parsed=measured.parsed,
                method=benchmark.method,
                step=benchmark.step,
                aliases=tuple(benchmark.aliases),
                group=benchmark.group,
                tags=tuple(benchmark.tags),
                gated=benchmark.gated,
            )
            found[key] = column, (measured.median, measured.low, measured.high, key in worse, key in levels)
    # Benchmarks finish in any order; sorted, their layout repeats.
    ordered = [found[key] for key in sorted(found)]
    layout = msgspec.msgpack.encode([msgspec.msgpack.encode(column) for column, _ in ordered])
    with np.errstate(over="ignore"):
        points = np.array([point for _, point in ordered], dtype=POINT)
    return Entry(stamp, results.load(head.id).partial, zlib.compress(layout, 1), points.tobytes())
