"""Which earlier points a measurement is held against."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from engine.gate import rule
from engine.gate.settings import WINDOW, Limits
from engine.history.changes import SHORTEST, Values
from engine.history.keys import SeriesKey
from engine.history.series import History, Series, conversion
from engine.measure.records import Benchmark, Measurement


@dataclass(slots=True)
class Past:
    """A series' points that compare with a new measurement, in its unit, oldest first."""

    values: Values = field(default_factory=lambda: np.empty(0))
    runs: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))
    """Positions in `History.runs`."""
    baseline: rule.Baseline | None = None
    """What the last `window` of them give, if they are enough."""
    since_accepted: int = 0
    """The position in `values` of the level last accepted."""
    worse_since: int | None = None
    """The first run of the unbroken `worse` verdicts with which the series ends."""
    changed: str = ""
    """Why the newest point does not compare."""


def find_series(history: History, benchmark: Benchmark, metric: str) -> list[Series]:
    """Its series. On the first run under a new name, that of its former name."""
    own = SeriesKey.of(history.workflow, history.label, benchmark, metric)
    names = (benchmark.name, *benchmark.aliases)
    keys = dict.fromkeys(SeriesKey(own.workflow, own.label, n, metric, own.host, own.series) for n in names)
    return [history.series[key] for key in keys if key in history.series]


def look_back(history: History, benchmark: Benchmark, measured: Measurement, limits: Limits) -> Past:
    found = find_series(history, benchmark, measured.metric)
    if not found:
        return Past()
    series = found[0] if len(found) == 1 else _joined(found)
    factor = conversion(series.newest.unit, measured.unit)
    if np.isnan(factor):
        return Past(
            changed=f"its unit was '{series.newest.unit}', which does not convert to '{measured.unit}'"
        )
    comparable = _by_method(history, series, benchmark.method)
    regressed = regressions(series)
    usable = comparable & ~regressed & np.isfinite(series.medians)
    past = Past(series.medians[usable] * factor, series.runs[usable])
    if not comparable[-1]:
        past.changed = "the way of measuring it has changed"
    if regressed[-1]:
        good = np.flatnonzero(~regressed)
        past.worse_since = int(series.runs[good[-1] + 1 if len(good) else 0])
    accepted = series.accepted[usable]
    past.since_accepted = int(np.flatnonzero(accepted).max(initial=0))
    if len(past.values) >= least_history(limits):
        starts = np.flatnonzero(accepted[-limits.window :]).tolist()
        past.baseline = rule.fit(past.values[-limits.window :], starts, limits.threshold, measured.better)
    return past


def regressions(series: Series) -> NDArray[np.bool_]:
    """The points that no baseline may rest on, since a regression must not become the level by lasting.

    But what comes and goes by itself, again and again, is the series' noise.
    """
    flags = series.worse & ~series.accepted
    if flags.any():
        spells = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
        brief = [(start, stop) for start, stop in spells if stop - start < SHORTEST and stop < len(flags)]
        for (start, stop), (next_start, next_stop) in pairwise(brief):
            if next_start - stop <= WINDOW and not series.accepted[[stop, next_stop]].any():
                flags[start:stop] = flags[next_start:next_stop] = False
    return flags


def least_history(limits: Limits) -> int:
    return min(rule.LEAST_HISTORY, limits.window)


def _by_method(history: History, series: Series, method: str) -> NDArray[np.bool_]:
    if not method:
        return np.ones(len(series.runs), np.bool_)
    same: NDArray[np.bool_] = series.methods == history.methods.get(method, -1)
    # Points of no known method, such as imported ones, go with the first method that the series had.
    known = np.flatnonzero(series.methods)
    return same | (series.methods == 0) if not len(known) or same[known[0]] else same


def _joined(parts: list[Series]) -> Series:
    """One series of a benchmark's name and of an alias that was added after the renaming."""
    newest = max(parts, key=lambda part: part.runs[-1])
    factors = [conversion(part.newest.unit, newest.newest.unit) for part in parts]
    runs, order = np.unique(np.concatenate([part.runs for part in parts]), return_index=True)
    medians = np.concatenate([part.medians * factor for part, factor in zip(parts, factors, strict=True)])
    others = ("methods", "worse", "accepted")
    arrays = {name: np.concatenate([getattr(part, name) for part in parts])[order] for name in others}
    return Series(newest.key, newest.newest, runs, medians[order], **arrays)
