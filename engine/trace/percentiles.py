"""Percentiles of many series at once, within 0.5%, from histograms with buckets of equal ratio."""

import numpy as np

from engine.trace.spool import Ints

_RATIO = 1.01
_BUCKETS = 1 << 13


class Histograms:
    def __init__(self) -> None:
        self._keys: Ints = np.empty(0, np.int64)
        self._counts: Ints = np.empty(0, np.int64)

    def add(self, series: Ints, values: Ints) -> None:
        # Bucket 0 is for zero.
        buckets = np.where(values > 0, np.log(np.maximum(values, 1)) / np.log(_RATIO) + 1, 0).astype(np.int64)
        keys, counts = np.unique(series * _BUCKETS + buckets, return_counts=True)
        places = np.searchsorted(self._keys, keys)
        known = places < len(self._keys)
        known[known] = self._keys[places[known]] == keys[known]
        self._counts[places[known]] += counts[known]
        self._keys = np.insert(self._keys, places[~known], keys[~known])
        self._counts = np.insert(self._counts, places[~known], counts[~known])

    def percentile(self, series: Ints, percent: int, least: Ints, greatest: Ints) -> Ints:
        """By nearest rank. Each of `series` must have a value."""
        below = np.concatenate([[0], np.cumsum(self._counts)])
        first = below[np.searchsorted(self._keys, series * _BUCKETS)]
        count = below[np.searchsorted(self._keys, (series + 1) * _BUCKETS)] - first
        rank = first + (count * percent + 99) // 100
        buckets = self._keys[np.searchsorted(below, rank) - 1] % _BUCKETS
        middles = np.where(buckets > 0, np.rint(_RATIO ** (buckets - 0.5)), 0).astype(np.int64)
        ends = [rank == first + count, rank == first + 1]
        return np.select(ends, [greatest, least], np.clip(middles, least, greatest))
