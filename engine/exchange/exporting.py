"""Stored runs in other tools' formats."""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec

from engine.errors import FlowError
from engine.exchange import harness
from engine.measure import units
from engine.measure.records import Benchmark, Measurement, Measurements
from engine.measure.spreadsheet import as_csv
from engine.results.logs import printable
from engine.results.records import RunRecord

Point = tuple[Benchmark, Measurement]

_CSV_COLUMNS = (
    "run timestamp workflow label host benchmark series metric unit better median low high samples error"
)


def headline_points(measurements: Measurements) -> list[Point]:
    return [(benchmark, each) for benchmark in measurements.benchmarks for each in benchmark.headline]


def title(benchmark: str, metric: str, series: dict[str, str]) -> str:
    """One name for a series, for formats that have nothing else to tell series apart by."""
    return " ".join(filter(None, (benchmark, metric, f"({_spell(series)})" if series else "")))


def to_harness(
    run: RunRecord, measurements: Measurements, points: list[Point], labels_by_step: dict[str, list[str]]
) -> bytes:
    labels = [_old_label(*point, labels_by_step) for point in points]
    counts = Counter(labels)
    results = [
        _harness_result(label if counts[label] == 1 else _title(*point), *point)
        for label, point in zip(labels, points, strict=True)
    ]
    versions = {name: text for each in measurements.benchmarks for name, text in each.versions.items()}
    return harness.encode(
        harness.HarnessRun(
            results=results,
            name=run.label,
            hostname=run.hostname or "Unknown",
            git_hash=versions.get("dpcpp") or _commit(run),
            date=run.timestamp.isoformat(),
            compute_runtime=versions.get("compute-runtime") or versions.get("driver", "Unknown"),
        )
    )


def to_github_action_benchmark(points: list[Point]) -> bytes:
    if len({measurement.better for _, measurement in points}) > 1:
        raise FlowError(
            "a file for github-action-benchmark has one direction, and this run has both",
            "use --better lower for customSmallerIsBetter, and --better higher for customBiggerIsBetter",
        )
    entries = []
    for benchmark, measurement in points:
        entry = {
            "name": _title(benchmark, measurement),
            "unit": measurement.unit,
            "value": measurement.median,
        }
        if measurement.low is not None and measurement.high is not None:
            entry["range"] = f"± {(measurement.high - measurement.low) / 2:.4g}"
        entries.append(entry | {"extra": f"median of {len(measurement.samples)}"})
    return _json(entries)


def to_bencher(points: list[Point]) -> bytes:
    """Bencher keeps the unit with the measure: `latency` is in nanoseconds, and others are named for it."""
    document = {}
    for benchmark, measurement in points:
        unit = measurement.unit
        measure, target = ("latency", "ns") if units.convert(1, unit, "ns") else (unit or "value", unit)
        values = {
            "value": measurement.median,
            "lower_value": measurement.low,
            "upper_value": measurement.high,
        }
        document[_title(benchmark, measurement)] = {
            measure: {
                key: units.convert(value, unit, target) for key, value in values.items() if value is not None
            }
        }
    return _json(document)


def to_csv(runs: Iterable[tuple[RunRecord, Measurements]]) -> Iterator[bytes]:
    """A row for each metric, and one for each benchmark that failed. It comes run by run."""
    yield as_csv([_CSV_COLUMNS.split()])
    for run, measurements in runs:
        rows = (row for benchmark in measurements.benchmarks for row in _csv_rows(run, benchmark))
        yield as_csv([printable(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)


def _csv_rows(run: RunRecord, benchmark: Benchmark) -> Iterator[list[object]]:
    when = run.timestamp.isoformat(timespec="seconds")
    where = [run.id, when, run.workflow, run.label, benchmark.host, benchmark.name, _spell(benchmark.series)]
    for each in benchmark.measurements:
        samples = " ".join(map(repr, each.samples))
        yield [*where, each.metric, each.unit, each.better, each.median, each.low, each.high, samples, ""]
    if benchmark.error:
        yield [*where, *[""] * 7, benchmark.error.partition("\n")[0]]


def _old_label(benchmark: Benchmark, measurement: Measurement, by_step: dict[str, list[str]]) -> str:
    labels = benchmark.aliases or by_step.get(benchmark.step)
    if labels and len(benchmark.headline) == 1:
        return labels[0]
    return title(benchmark.name, measurement.metric, {})


def _harness_result(label: str, benchmark: Benchmark, measurement: Measurement) -> harness.HarnessResult:
    return harness.HarnessResult(
        label=label,
        name=label,
        value=measurement.median,
        command=[benchmark.command],
        env={},
        unit="μs" if measurement.unit == "us" else measurement.unit,
        stddev=statistics.stdev(measurement.samples) if len(measurement.samples) > 1 else 0.0,
        lower_is_better=measurement.better == "lower",
        suite=benchmark.group or "Unknown",
    )


def _commit(run: RunRecord) -> str:
    """That of the first `git` step."""
    return next(
        (step.values.get("commit", "") for step in run.steps if step.action == "git" and step.values), ""
    )


def _title(benchmark: Benchmark, measurement: Measurement) -> str:
    return title(benchmark.name, measurement.metric, benchmark.series)


def _spell(series: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in sorted(series.items()))


def _json(document: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(document), indent=2) + b"\n"
