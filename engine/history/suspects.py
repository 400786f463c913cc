"""Whether a fresh result looks like a regression, and should be measured again before the gate sees it."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.errors import FlowError
from engine.history.settings import read_settings
from engine.measure.records import Benchmark
from engine.results.folder import Results
from engine.results.records import RunRecord

if TYPE_CHECKING:
    from engine.history.series import History


def is_suspect(
    results: Results, run: RunRecord, benchmark: Benchmark, gates: Iterable[Mapping[str, Any] | None]
) -> bool:
    """`gates` are the blocks of the run's `gate` steps. With none, nothing is suspect."""
    if benchmark.error or not benchmark.gated or benchmark.variant is not None:
        return False
    for block in gates:
        try:
            settings = read_settings(block, run)
        except FlowError:
            continue  # The gate itself will say what is wrong with it.
        from engine.history.baselines import look_back

        history = history_before(results.root, settings.workflow, settings.label, run.timestamp, run.id)
        limits = settings.limits(benchmark)
        for measured in limits.gated(benchmark):
            baseline = look_back(history, benchmark, measured, limits).baseline
            if baseline and baseline.suspects(measured.median):
                return True
    return False


@lru_cache(maxsize=2)
def history_before(root: Path, workflow: str, label: str, timestamp: datetime, run_id: str) -> "History":
    """Read once a run, so that its benchmarks and its gate all see the same history."""
    from engine.history import series

    return series.load(Results(root), workflow, label, until=timestamp, without=run_id)
