"""The gate's rule, on numbers alone: a series' level and noise, and what lies beyond them."""

import math
from itertools import pairwise
from statistics import median
from typing import Literal

import numpy as np
from msgspec import Struct

from engine.history.changes import Values, find_shifts
from engine.measure.records import Better
from engine.measure.statistics import MAD_TO_SIGMA, t_quantile

LEAST_HISTORY = 5
FALSE_ALARMS = 0.05
"""The share of unchanged runs that may fail, whatever the number of series."""
SUSPECTS = 0.005
"""The share of unchanged series that are measured again."""

_OUTLIERS = 0.001
_MAD_EFFICIENCY = 0.37


class Baseline(Struct, frozen=True):
    level: float
    error: float
    """The standard deviation of a new run's median about `level`, which is uncertain itself."""
    freedom: int
    """The degrees of freedom of `error`."""
    threshold: float
    better: Better

    def margin(self, chance: float) -> float:
        """The distance that matters, and that noise exceeds, on one side, with this chance."""
        return max(t_quantile(self.freedom, chance) * self.error, self.threshold * abs(self.level))

    def band(self, series_count: int) -> float:
        return self.margin(min(SUSPECTS, FALSE_ALARMS / series_count))

    def loss(self, value: float) -> float:
        # Rounded, so that a change of exactly the threshold is not beyond it by a rounding error.
        return (value - self.level if self.better == "lower" else self.level - value) * (1 - 1e-9)

    def suspects(self, value: float) -> bool:
        return self.loss(value) > self.margin(SUSPECTS)

    def verdict(self, medians: list[float], series_count: int) -> Literal["worse", "better", "same"]:
        """`worse` needs every batch to be suspect, and their mean to be outside the band."""
        band = self.band(series_count)
        if sum(map(self.loss, medians)) / len(medians) > band and all(map(self.suspects, medians)):
            return "worse"
        return "better" if all(-self.loss(value) > band for value in medians) else "same"


def fit(values: Values, accepted: list[int], threshold: float, better: Better) -> Baseline:
    """The baseline of these medians, oldest first, of which those at `accepted` start a new level.

    A lasting improvement starts one too, or losing it again would go unnoticed. Earlier levels still
    tell the noise, so the gate is not blind while the new one is young.
    """
    shifts = find_shifts(values, threshold)
    gains = [shift.start for shift in shifts if (shift.after < shift.before) == (better == "lower")]
    current = values[max([0, *accepted, *gains]) :]
    level: float = median(current.tolist())
    edges = sorted({0, *accepted, *(shift.start for shift in shifts), len(values)})
    stretches = [values[start:stop] for start, stop in pairwise(edges) if stop - start > 1]
    deviations = np.concatenate([np.empty(0), *(_deviations(stretch, level) for stretch in stretches)])
    kept = _without_outliers(deviations)
    freedom = max(len(kept) - len(stretches), 1)
    noise = math.sqrt(float(kept @ kept) / freedom)
    return Baseline(level, noise * math.sqrt(1 + math.pi / 2 / len(current)), freedom, threshold, better)


def _deviations(stretch: Values, level: float) -> Values:
    """Distances from the stretch's own median, as large as they would be at `level`."""
    middle: float = median(stretch.tolist())
    return np.abs(stretch - middle) * (abs(level / middle) if level and middle else 1)


def _without_outliers(deviations: Values) -> Values:
    """The fewer the points, the wilder one must be: dropping an honest one would understate the noise."""
    if len(deviations) < LEAST_HISTORY:
        return deviations
    typical: float = median(deviations.tolist())
    if not typical:
        # Most medians are equal. If others recur, they are the ticks of a coarse clock.
        is_off = deviations > 0
        recur = np.count_nonzero(np.diff(is_off, prepend=False, append=False)) > 2
        return deviations[deviations <= (2 * deviations[is_off].min() if recur else 0)]
    reach = t_quantile(_MAD_EFFICIENCY * len(deviations), _OUTLIERS)
    return deviations[deviations <= reach * MAD_TO_SIGMA * typical]
