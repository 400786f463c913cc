"""Medians, their intervals, outliers, and intervals for the change between two sets of samples."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from statistics import NormalDist, fmean, median, variance
from typing import NamedTuple

from engine.measure.records import Better, Measurement

MEDIAN_CONFIDENCE = 0.95
MAD_TO_SIGMA = 1.4826
_OUTLIER_SIGMAS = 3.5
_TRIM = 0.2
_FEWEST_TO_TRIM = 7


class Estimate(NamedTuple):
    """A difference, and half the width of its interval where there are samples enough."""

    centre: float
    margin: float | None


def summarise(
    benchmark: str, metric: str, unit: str, better: Better, samples: Sequence[float], *, parsed: bool = True
) -> Measurement:
    low, high = median_interval(samples) or (None, None)
    return Measurement(
        benchmark=benchmark,
        metric=metric,
        unit=unit,
        better=better,
        samples=list(samples),
        median=median(samples),
        low=low,
        high=high,
        outliers=outliers(samples),
        parsed=parsed,
    )


def median_interval(samples: Sequence[float]) -> tuple[float, float] | None:
    """Two of the samples that enclose the true median, whatever the distribution. It takes six."""
    rank = _interval_rank(len(samples))
    if not rank:
        return None
    ordered = sorted(samples)
    return ordered[rank - 1], ordered[-rank]


def precision(samples: Sequence[float]) -> float | None:
    """Half the width of the median's interval, as a fraction of the median."""
    interval = median_interval(samples)
    if interval is None:
        return None
    low, high = interval
    centre = abs(median(samples))
    if low == high:
        return 0.0
    return (high - low) / 2 / centre if centre else None


def robust_sigma(samples: Sequence[float]) -> float:
    """The standard deviation of normal samples, estimated so that outliers do not move it."""
    centre = median(samples)
    return MAD_TO_SIGMA * median(abs(sample - centre) for sample in samples)


def outliers(samples: Sequence[float]) -> list[int]:
    """Positions of the samples that lie far from the rest, and over 1% from the median."""
    if len(samples) < 5:
        return []
    centre = median(samples)
    reach = max(_OUTLIER_SIGMAS * robust_sigma(samples), 0.01 * abs(centre))
    return [position for position, sample in enumerate(samples) if abs(sample - centre) > reach]


def paired_difference(old: Sequence[float], new: Sequence[float], alpha: float) -> Estimate:
    """The trimmed mean of the differences within rounds, which cancels what slowed both of a pair."""
    centre, error, freedom = _trimmed([after - before for before, after in zip(old, new, strict=False)])
    return Estimate(centre, t_quantile(freedom, alpha / 2) * math.sqrt(error) if freedom else None)


def unpaired_difference(old: Sequence[float], new: Sequence[float], alpha: float) -> Estimate:
    """Yuen's test: Welch's, on trimmed means."""
    (before, old_error, old_freedom), (after, new_error, new_freedom) = _trimmed(old), _trimmed(new)
    if not (old_freedom and new_freedom):
        return Estimate(after - before, None)
    error = old_error + new_error
    if not error:
        return Estimate(after - before, 0.0)
    freedom = 1 / ((old_error / error) ** 2 / old_freedom + (new_error / error) ** 2 / new_freedom)
    return Estimate(after - before, t_quantile(freedom, alpha / 2) * math.sqrt(error))


def _trimmed(samples: Sequence[float]) -> tuple[float, float, int]:
    """The trimmed mean, its squared standard error, and that error's degrees of freedom."""
    count = len(samples)
    cut = int(_TRIM * count) if count >= _FEWEST_TO_TRIM else 0
    kept = sorted(samples)[cut : count - cut]
    freedom = len(kept) - 1
    if not freedom:
        return kept[0], 0.0, 0
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    return fmean(kept), variance(winsorized) * (count - 1) / (len(kept) * freedom), freedom


@lru_cache(maxsize=1024)
def t_quantile(freedom: float, chance: float) -> float:
    """What Student's t exceeds with this chance, which is under a half. `freedom` may be fractional."""
    log_beta = math.lgamma(freedom / 2) + math.lgamma(0.5) - math.lgamma((freedom + 1) / 2)
    t, step = -NormalDist().inv_cdf(chance), math.inf
    # Newton's method, on the logarithms of t and of its tail. That curve is concave, so any start will do.
    while abs(step) > 1e-7:
        odds = t * t / freedom
        # The tail is t times the density, over `slope`.
        slope = freedom * _beta_fraction(freedom / 2, 0.5, 1 / (1 + odds))
        log_tail = (math.log(odds) - (freedom + 1) * math.log1p(odds)) / 2 - log_beta - math.log(slope)
        step = (log_tail - math.log(chance)) / slope
        t *= math.exp(step)
    return t


def _beta_fraction(a: float, b: float, x: float) -> float:
    """The continued fraction of the incomplete beta function (DLMF 8.17.22), by Lentz's method."""
    value, above, below, n = 1.0, 1.0, 0.0, 0
    while abs(above * below - 1) > 1e-15:
        n += 1
        m = n // 2
        term = x * (-(a + m) * (a + b + m) if n % 2 else m * (b - m)) / ((a + n - 1) * (a + n))
        above, below = 1 + term / above, 1 / (1 + term * below)
        value *= above * below
    return value


@cache
def _interval_rank(count: int) -> int:
    """The largest k for which the median is below the k-th sample at most 2.5% of the time."""
    tail = (1 - MEDIAN_CONFIDENCE) / 2
    if count > 200:
        return math.floor((count + 1 + NormalDist().inv_cdf(tail) * math.sqrt(count)) / 2)
    below = rank = 0
    while (below := below + math.comb(count, rank)) <= tail * 2**count:
        rank += 1
    return rank
