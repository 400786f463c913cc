"""How often the gate fails an unchanged run, and how often it catches a slowdown, beside a fixed 5% rule.

Seeded, and free of timings: every machine prints the same table.
"""

import argparse
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from engine.gate import rule
from engine.measure.records import THRESHOLD

SERIES = 100
SLOWDOWN_SIGMAS = 6
FIXED_LIMIT = 0.05

Draw = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]


def heavy_tailed(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Student's t with 3 degrees of freedom, scaled to variance 1."""
    return random.standard_t(3, shape) / math.sqrt(3)


def one_sided(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Log-normal, scaled to mean 0 and variance 1: all its outliers are slow."""
    return (random.lognormal(0, 1, shape) - math.sqrt(math.e)) / math.sqrt(math.e * (math.e - 1))


class Case(NamedTuple):
    name: str
    sigma: float
    history: int = 30
    nightly_share: float = 0.5
    """The share of the variance that both batches of a run have in common."""
    sampling: Draw = heavy_tailed
    noise_grows: bool = False
    """Whether a slower benchmark is noisier in proportion."""


TARGETS = [Case("Half nightly, half heavy-tailed", sigma) for sigma in (0.01, 0.03, 0.10)]
HARDER = [
    Case("Noise grows with the slowdown", 0.10, noise_grows=True),
    Case("All noise is nightly", 0.03, nightly_share=1),
    Case("All outliers are slow", 0.03, sampling=one_sided),
    Case("10 runs of history", 0.03, history=10),
    Case("5 runs of history", 0.03, history=5),
]


class Rates(NamedTuple):
    false_alarms: float
    caught: float
    fixed_false_alarms: float
    fixed_caught: float
    remeasured: float


def fails(baseline: rule.Baseline, first: float, second: float) -> bool:
    """As in a run: only a suspect gets its second batch."""
    medians = [first, second] if baseline.suspects(first) else [first]
    return baseline.verdict(medians, SERIES) == "worse"


def simulate(case: Case, runs: int, random: np.random.Generator) -> Rates:
    """Each run has a history of its own. Each of its benchmarks also takes a turn as the slower one."""
    totals = np.zeros(len(Rates._fields))
    slowdown = SLOWDOWN_SIGMAS * case.sigma
    for _ in range(runs):
        nights = math.sqrt(case.nightly_share) * random.normal(size=(SERIES, case.history + 1, 1))
        batches = math.sqrt(1 - case.nightly_share) * case.sampling(random, (SERIES, case.history + 1, 2))
        medians = 1 + case.sigma * (nights + batches)
        past, unchanged = medians[:, :-1, 0], medians[:, -1]
        slower = unchanged * (1 + slowdown) if case.noise_grows else unchanged + slowdown
        baselines = [rule.fit(values, [], THRESHOLD, "lower") for values in past]
        limits = np.median(past, axis=1) * (1 + FIXED_LIMIT)
        totals += (
            any(map(fails, baselines, *unchanged.T.tolist())),
            np.mean(list(map(fails, baselines, *slower.T.tolist()))),
            np.any(unchanged[:, 0] > limits),
            np.mean(slower[:, 0] > limits),
            np.mean(list(map(rule.Baseline.suspects, baselines, unchanged[:, 0].tolist()))),
        )
    return Rates(*totals / runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000, help="simulated runs for each row")
    parser.add_argument("--short", action="store_true", help="200 runs, and only the first three rows")
    options = parser.parse_args()
    print("| Noise | σ | Unchanged runs failed | 6σ caught | 5% rule: failed | 5% rule: caught | Repeats |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for seed, case in enumerate(TARGETS if options.short else TARGETS + HARDER):
        rates = simulate(case, 200 if options.short else options.runs, np.random.default_rng(seed))
        print(
            f"| {case.name} | {case.sigma:.0%} | {' | '.join(f'{rate:.1%}' for rate in rates)} |", flush=True
        )


if __name__ == "__main__":
    main()
