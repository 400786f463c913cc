"""Whether a fresh result looks like a regression, and should be measured again before the gate sees it."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from engine.errors import FlowError
from engine.gate.settings import Settings, read_settings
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
        from engine.gate.baselines import look_back

        history = history_before(results, run, settings)
        limits = settings.limits(benchmark)
        for measured in limits.gated(benchmark):
            baseline = look_back(history, benchmark, measured, limits).baseline
            if baseline and baseline.suspects(measured.median):
                return True
    return False


_histories: dict[tuple[str, str, str], "History"] = {}


def history_before(results: Results, run: RunRecord, settings: Settings) -> "History":
    """Read once a run, so that its benchmarks and its gate all see the same history."""
    from engine.history import series

    key = run.id, settings.workflow, settings.label
    if key not in _histories:
        _histories[key] = series.load(results, *key[1:], until=run.timestamp, without=run.id)
    return _histories[key]
