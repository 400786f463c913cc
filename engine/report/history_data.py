"""History's data files: a small one for each workflow and label, and one for each benchmark in full."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from engine.history import gate as gates
from engine.history import series as all_series
from engine.history.changes import Values, find_changes, segments
from engine.history.keys import SeriesKey
from engine.history.series import History, Series
from engine.report.datafiles import describe_units, keep_only, short_digest, write_data
from engine.results.folder import DamagedFile, Results

_SPARKLINE_POINTS = 30
_JUDGED_RUNS = 20
"""Series that only older runs measured show no verdict but `worse`, which the index knows."""
_DIGITS = 6


def write_history(results: Results, data: Path) -> None:
    overviews, benchmarks = data / "overview", data / "benchmarks"
    for folder in (overviews, benchmarks):
        folder.mkdir(exist_ok=True)
    scopes = [_Scope(all_series.load(results, *scope)) for scope in all_series.scopes(results)]
    by_name: dict[str, list[tuple[_Scope, Series]]] = defaultdict(list)
    for scope in scopes:
        write_data(overviews / f"{scope.id}.js", scope.overview(results))
        for series in scope.series:
            by_name[series.key.benchmark].append((scope, series))

    files, groups = {}, defaultdict(set)
    for name, lines in by_name.items():
        stem = files[name] = short_digest(name)
        benchmark = {
            "runs": {scope.id: scope.run_ids for scope, _ in lines},
            "lines": [scope.line(series) for scope, series in lines],
            "units": describe_units({series.newest.unit for _, series in lines}),
        }
        write_data(benchmarks / f"{stem}.js", benchmark)
        for _, series in lines:
            groups[series.newest.group].add(name)
            # Links from older runs use former names.
            files |= {alias: stem for alias in series.newest.aliases if alias not in by_name}
    contents = {
        "scopes": [scope.id for scope in scopes],
        "files": files,
        "groups": {group: sorted(names) for group, names in groups.items() if group},
    }
    write_data(data / "contents.js", contents)
    keep_only(overviews, {f"{scope.id}.js" for scope in scopes})
    keep_only(benchmarks, {f"{stem}.js" for stem in files.values()})


class _Scope:
    """One workflow and label."""

    def __init__(self, history: History) -> None:
        self._history = history
        self.id = short_digest(history.workflow, history.label)
        self.run_ids = msgspec.Raw(msgspec.json.encode([run.id for run in history.runs]))
        self.series = list(history.series.values())
        self._last_parsed: dict[object, int] = {}
        for series in self.series:
            if series.newest.parsed:
                line = _benchmark_of(series.key)
                self._last_parsed[line] = max(self._last_parsed.get(line, 0), int(series.runs[-1]))

    def overview(self, results: Results) -> object:
        verdicts = dict(self._verdicts(results))
        rows = []
        for series in self.series:
            run = self._history.runs[series.runs[-1]]
            verdict = verdicts.get((run.id, series.key), "worse" if series.worse[-1] else "")
            if verdict or self._is_headline(series):
                template, is_nested, _ = series.newest.step.partition("[")[0].partition("/")
                rows.append(
                    _names(series)
                    | {
                        "suite": series.newest.group or (template if is_nested else ""),
                        "tags": series.newest.tags,
                        "run": run.id,
                        "verdict": verdict,
                        "recent": _rounded(series.medians[-_SPARKLINE_POINTS:]),
                    }
                )
        return {"rows": rows, "units": describe_units({series.newest.unit for series in self.series})}

    def line(self, series: Series) -> object:
        changes = find_changes(series.medians)
        known = np.flatnonzero(series.methods)
        return _names(series) | {
            "scope": self.id,
            "workflow": series.key.workflow,
            "label": series.key.label,
            "better": series.newest.better,
            "group": series.newest.group,
            "aliases": series.newest.aliases,
            "headline": self._is_headline(series),
            "runs": series.runs.tolist(),
            "medians": _rounded(series.medians),
            "changes": changes,
            "levels": segments(series.medians, changes),
            "marks": {
                "worse": np.flatnonzero(series.worse).tolist(),
                "accepted": np.flatnonzero(series.accepted).tolist(),
                "newMethod": known[1:][np.diff(series.methods[known]) != 0].tolist(),
            },
        }

    def _is_headline(self, series: Series) -> bool:
        """As `Benchmark.headline`: a parsed metric, or `wall` where the run had none."""
        if series.newest.parsed or series.key.metric != "wall":
            return series.newest.parsed
        return self._last_parsed.get(_benchmark_of(series.key), -1) < int(series.runs[-1])

    def _verdicts(self, results: Results) -> Iterator[tuple[tuple[str, SeriesKey], str]]:
        """What the gate said of the newest points."""
        history = self._history
        for position in sorted({int(series.runs[-1]) for series in self.series})[-_JUDGED_RUNS:]:
            run_id = history.runs[position].id
            with suppress(DamagedFile):
                gate = gates.load(results, run_id)
                for judgement in gate.judgements if gate else ():
                    verdict = "drifting" if judgement.drifting else judgement.verdict
                    yield (run_id, judgement.key(history.workflow, history.label)), verdict


def _benchmark_of(key: SeriesKey) -> object:
    return key.benchmark, key.host, key.series


def _names(series: Series) -> dict[str, object]:
    key = series.key
    return {
        "benchmark": key.benchmark,
        "metric": key.metric,
        "host": key.host,
        "series": dict(key.series),
        "unit": series.newest.unit,
    }


def _rounded(values: Values) -> object:
    """A third of the size as text. The smallest value keeps `_DIGITS` digits."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    decimals = _DIGITS - 1 - math.floor(math.log10(sizes.min())) if len(sizes) else 0
    return (values.round(max(decimals, 0)) if decimals < 20 else values).tolist()
