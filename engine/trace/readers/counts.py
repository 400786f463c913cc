"""Reads `perf stat` into counters."""

import re

from engine.measure.perf_stat import read_perf_stat
from engine.trace.builder import SummaryBuilder
from engine.trace.source import TraceFile
from engine.trace.summary import Counter

SIGN = re.compile(
    r'Performance counter stats for|"counter-value"|^#\s+time\s.*\bcounts\b|<not (?:counted|supported)>'
    r'|\d"?([,;|\t:])"?[A-Za-z]*"?\1"?[A-Za-z][^\n]{0,200}\1"?\d+"?\1"?\d{1,3}[.,]\d\d"?(?:\1|\r?$)',
    re.MULTILINE,
)


def read(source: TraceFile, builder: SummaryBuilder) -> None:
    stat = read_perf_stat(source.lines(), source.name)
    for count in stat.totals():
        counter = Counter(name=count.event, value=count.value, unit=count.unit, status=count.status)
        counter.running, counter.variance = count.running, count.variance
        builder.counters.append(counter)
    for metric in stat.metrics:
        name = f"{metric.event}: {metric.name}" if metric.event else metric.name
        scope = " ".join(filter(None, ["" if metric.event else metric.pmu, metric.where]))
        if metric.interval is None:
            status = "not available" if metric.value is None else "counted"
            counter = Counter(name=name, value=metric.value, unit=metric.unit, scope=scope, status=status)
            counter.running = metric.running
            builder.counters.append(counter)
        elif metric.value is not None:
            builder.add_reading(name, metric.value, metric.unit, scope)
    for count in stat.counts:
        if count.interval is not None and count.value is not None:
            builder.add_reading(f"{count.event} per interval", count.value, count.unit, count.where)
    if idle := {count.interval for count in stat.counts if count.interval and count.status == "not counted"}:
        builder.counters.append(Counter(name="intervals with an event not counted", value=len(idle)))
    for name, seconds in (("elapsed", stat.elapsed), ("user", stat.user), ("sys", stat.system)):
        if seconds is not None:
            builder.counters.append(Counter(name=name, value=seconds, unit="s"))
    if stat.elapsed is not None:
        builder.saw_wall(round(stat.elapsed * 1e9))
