"""The work of the gate and of every view grows with the metrics, and no faster."""

import cProfile
import pstats

from engine.cli.terminal import github
from engine.report import dashboard, junit, markdown


def calls_for(nights, metrics, label):
    def benchmark(value, names):
        found = nights.benchmark(value)
        found.measurements = [nights.benchmark(value, metric=f"m{n}").measurements[0] for n in names]
        return found

    for night in range(6):
        nights.add(benchmark(100 + night % 2, range(2 * metrics)), label=label, judged=False)
    # Half of the metrics get worse, and half go missing.
    tonight = benchmark(200, range(metrics))
    with cProfile.Profile() as profile:
        verdicts = nights.add(tonight, label=label)
        for view in (markdown.render, junit.render, github.run_ended, dashboard.write):
            view(nights.results, nights.last)
    assert len(verdicts.having("worse")) == metrics
    return pstats.Stats(profile).total_calls


def test_four_times_the_metrics_take_about_four_times_the_calls(nights, monkeypatch):
    monkeypatch.setattr(github, "ACTIVE", True)
    calls_for(nights, 1, "imports")

    few, many = calls_for(nights, 100, "few"), calls_for(nights, 400, "many")

    assert many < 4.2 * few
