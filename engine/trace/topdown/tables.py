"""Reads metric tables and retirement latencies, in the formats of Linux perf and of intel/perfmon."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field

from engine.errors import FlowError
from engine.trace.topdown.events import in_perf_spelling

_LARGEST_FILE = 64 << 20
_SCALE = re.compile(r"\s*(\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)?\s*(.*)", re.DOTALL)
_NATIVE_LEVEL_ONE = {"frontend_bound", "bad_speculation", "backend_bound", "retiring"}


class Latency(NamedTuple):
    mean: float
    least: float
    greatest: float


class Metric(Struct, kw_only=True):
    name: str
    source: str
    formula: str
    threshold: str = ""
    scale: float = 1.0
    unit: str = ""
    pmu: str = ""
    level: int = 0
    parent: str = ""
    groups: list[str] = field(default_factory=list)
    aliases: dict[str, str] | None = None
    """In Intel's format, what each name in the formula is: an event, or `#` and a constant."""
    threshold_aliases: dict[str, str] = field(default_factory=dict)
    """In Intel's format, the metric that each name in the threshold is."""


class Tables(Struct):
    metrics: dict[tuple[str, str], Metric] = field(default_factory=dict)
    """By kind of core and name, in lower case."""
    latencies: dict[str, Latency] = field(default_factory=dict)

    def find(self, name: str, pmu: str) -> Metric | None:
        return self.metrics.get((pmu, name.lower())) or self.metrics.get(("", name.lower()))


class _PerfEntry(Struct, rename="pascal"):
    metric_name: str = ""
    metric_expr: str = ""
    metric_group: str = ""
    metric_threshold: str = ""
    scale_unit: str = ""
    unit: str = ""
    event_name: str = ""
    retirement_latency_mean: float | None = None
    retirement_latency_min: float | None = None
    retirement_latency_max: float | None = None


class _Alias(Struct, rename="pascal"):
    alias: str
    name: str = ""
    value: str = ""


class _Threshold(Struct, rename="pascal"):
    formula: str = ""
    threshold_metrics: list[_Alias] = field(default_factory=list)


class _NativeMetric(Struct, rename="pascal"):
    metric_name: str
    formula: str
    legacy_name: str = ""
    parent_category: str = ""
    level: int = 0
    unit_of_measure: str = ""
    metric_group: str = ""
    events: list[_Alias] = field(default_factory=list)
    constants: list[_Alias] = field(default_factory=list)
    threshold: _Threshold | str = ""


class _NativeLatency(Struct, rename="upper"):
    mean: float
    min: float
    max: float


class _NativeFile(Struct, rename="pascal"):
    metrics: list[_NativeMetric] = field(default_factory=list)
    data: dict[str, _NativeLatency] = field(default_factory=dict)


def load_tables(paths: Iterable[Path]) -> Tables:
    """A folder stands for the JSON files in it. Where two name one metric, the later wins."""
    tables, given = Tables(), list(paths)
    for path in given:
        for file in sorted(path.glob("*.json")) if path.is_dir() else [path]:
            _load(file, tables)
    if not tables.metrics:
        raise FlowError(
            f"there are no metrics in {', '.join(map(str, given))}",
            "a table is perf's <cpu>-metrics.json, or intel/perfmon's <cpu>_metrics.json",
        )
    return tables


def _load(path: Path, tables: Tables) -> None:
    with open(path, "rb") as file:
        content = file.read(_LARGEST_FILE + 1)
    if len(content) > _LARGEST_FILE:
        raise FlowError(f"{path} is larger than the limit of 64 MB for a table")
    kind: Any = list[_PerfEntry] | _NativeFile
    try:
        document = msgspec.json.decode(content.decode("utf-8-sig", "replace"), type=kind, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise FlowError(f"{path} is no metric table: {error}") from None
    if isinstance(document, list):
        metrics = [_perf_metric(entry, path) for entry in document if entry.metric_name]
        for entry in document:
            if (mean := entry.retirement_latency_mean) is not None:
                least, greatest = entry.retirement_latency_min, entry.retirement_latency_max
                latency = Latency(mean, mean if least is None else least, greatest or mean)
                tables.latencies[entry.event_name.lower()] = latency
    else:
        names = {entry.legacy_name: entry.metric_name for entry in document.metrics}
        metrics = [_native_metric(entry, names, path) for entry in document.metrics]
        for event, figures in document.data.items():
            tables.latencies[event.lower()] = Latency(figures.mean, figures.min, figures.max)
    tables.metrics |= {(metric.pmu, metric.name.lower()): metric for metric in metrics}


def _perf_metric(entry: _PerfEntry, path: Path) -> Metric:
    metric = Metric(name=entry.metric_name, source=str(path), formula=entry.metric_expr)
    metric.threshold, metric.groups = entry.metric_threshold, entry.metric_group.split(";")
    metric.pmu = entry.unit if entry.unit.startswith("cpu_") else ""
    if scale := _SCALE.fullmatch(entry.scale_unit):
        metric.scale, metric.unit = float(scale[1] or 1), scale[2]
    for group in metric.groups:
        if level := re.fullmatch(r"TopdownL(\d)", group):
            metric.level = int(level[1])
        elif parent := re.fullmatch(r"(tma_(?!L\d_)\w+)_group", group):
            metric.parent = metric.parent or parent[1]
    return metric


def _native_metric(entry: _NativeMetric, names: dict[str, str], path: Path) -> Metric:
    metric = Metric(name=entry.metric_name, source=str(path), formula=entry.formula)
    metric.unit = "%" if entry.unit_of_measure == "percent" else entry.unit_of_measure
    metric.parent, metric.groups = entry.parent_category, entry.metric_group.split(";")
    # Metrics outside the tree have level 1 too.
    if metric.parent or metric.name.lower() in _NATIVE_LEVEL_ONE:
        metric.level = min(entry.level, 99)
        metric.groups += [f"TopdownL{metric.level}", f"{metric.parent}_group"]
    metric.aliases = {event.alias: in_perf_spelling(event.name) for event in entry.events}
    metric.aliases |= {constant.alias: f"#{constant.name}" for constant in entry.constants}
    if isinstance(entry.threshold, _Threshold):
        metric.threshold = entry.threshold.formula
        aliases = entry.threshold.threshold_metrics
        metric.threshold_aliases = {each.alias: names.get(each.value, each.value) for each in aliases}
    return metric
