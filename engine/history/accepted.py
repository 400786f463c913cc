"""Shifts that someone has accepted as a series' new level.

Each acceptance is a file of its own in the run's folder, so that results folders still merge by copying.
"""

import fnmatch
import os
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec import Struct

from engine.errors import FlowError, suggest
from engine.history import verdicts
from engine.history.keys import SeriesKey, select
from engine.measure import storage
from engine.results.folder import ACCEPTANCE_PREFIX, DamagedFile, Results, read_stored, reading, write_stored
from engine.results.records import RunRecord

FORMAT = 1
PREFIX = ACCEPTANCE_PREFIX


class Level(Struct):
    benchmark: str
    metric: str
    host: str
    series: dict[str, str]
    value: float
    unit: str


class Acceptance(Struct, kw_only=True):
    """These series start a new level at the run whose folder holds this."""

    format: int = FORMAT
    timestamp: datetime
    note: str = ""
    levels: list[Level]


def load(results: Results, run_id: str) -> list[Acceptance]:
    folder = results.run_folder(run_id)
    # Not `glob`, to which a folder that cannot be read is empty.
    with reading():
        names = fnmatch.filter(os.listdir(folder), f"{PREFIX}*.json")
    return [read_stored(folder / name, Acceptance, FORMAT) for name in sorted(names)]


def save(results: Results, run_id: str, levels: list[Level], note: str = "") -> str:
    """Returns the new file's path."""
    path = results.run_folder(run_id) / f"{PREFIX}{os.urandom(4).hex()}.json"
    write_stored(path, Acceptance(timestamp=datetime.now(UTC), note=note, levels=levels))
    return str(path)


def choose(results: Results, run: RunRecord, patterns: Sequence[str]) -> list[Level]:
    """Every metric of the named benchmarks, or else of those that the run's gate called worse."""
    benchmarks = storage.load(results, run).benchmarks
    usable = [benchmark for benchmark in benchmarks if benchmark.variant is None and not benchmark.error]
    if patterns:
        known = {benchmark.name for benchmark in benchmarks}
        names = set()
        for pattern in patterns:
            found = select(known, pattern)
            if not found:
                raise FlowError(
                    f"run {run.id} has no benchmark '{pattern}'", suggest(pattern, known, "benchmarks")
                )
            if not any(benchmark.name in found for benchmark in usable):
                raise FlowError(f"'{pattern}' has no level in run {run.id}: it failed, or is part of an A/B")
            names.update(found)
        chosen = [benchmark for benchmark in usable if benchmark.name in names]
    else:
        judged = verdicts.load(results, run.id)
        worse = {judgement.key("", "") for judgement in judged.having("worse")} if judged else set()
        chosen = [
            b for b in usable if any(SeriesKey.of("", "", b, m.metric) in worse for m in b.measurements)
        ]
        if not chosen:
            raise FlowError(
                f"no series is worse in run {run.id}, so there is nothing to accept",
                "name the benchmarks whose level should start anew there",
            )
    return [
        Level(
            benchmark.name, measured.metric, benchmark.host, benchmark.series, measured.median, measured.unit
        )
        for benchmark in chosen
        for measured in benchmark.measurements
    ]


def run_and_patterns(results: Results, names: tuple[str, ...]) -> tuple[RunRecord, tuple[str, ...]]:
    """The first name is a run if there is one of that name. Otherwise the latest that measured is meant."""
    if names:
        try:
            return results.find(names[0]), names[1:]
        except DamagedFile:
            raise
        except FlowError:
            if names[0][:8].isdecimal() or names[0].startswith("latest~"):
                raise
    measured = results.latest_last([head for head in results.heads() if head.measured])
    if not measured:
        raise FlowError(f"there are no measurements in {results.root}", "name another folder with --results")
    return results.load(measured[-1].id), names
