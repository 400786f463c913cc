"""Gives each metric of a table its value over one recording, or says what it lacks."""

import math
import re
from collections.abc import Mapping, Sequence

from msgspec.structs import asdict

from engine import log
from engine.errors import FlowError, suggest
from engine.measure.perf_stat import Count, PerfStat
from engine.trace.topdown.events import Recorded, identify
from engine.trace.topdown.formulas import FormulaError, Term, Value, calculate, parse
from engine.trace.topdown.nodes import BrokenNode, Node, in_tree_order
from engine.trace.topdown.tables import Metric, Tables

_LITERALS = {
    *("smt_on", "system_tsc_freq", "core_wide", "slots", "has_pmem", "target_cpu"),
    *("num_cpus", "num_cpus_online", "num_cores", "num_dies", "num_packages"),
}
_SAME_AS = {
    "hyperthreading_on": "smt_on",
    "socket_count": "num_packages",
    "durationtimeinseconds": "duration_time",
}
_SECONDS_IN = {"duration_time": 1, "durationtimeinmilliseconds": 1000}
_MEAN, _LEAST, _GREATEST = range(3)


def constant_name(written: str) -> str:
    name = written.lstrip("#").lower()
    return _SAME_AS.get(name, name)


def select(tables: Tables, names: Sequence[str], level: int | None) -> list[Metric]:
    """`names` are of metrics or of groups, as for `perf stat -M`. None means all."""
    metrics = list(tables.metrics.values())
    known = {name for metric in metrics for name in (metric.name, *metric.groups) if name}
    wanted = {name.lower() for name in names}
    for name in wanted - {name.lower() for name in known}:
        raise FlowError(f"the tables have no metric or group '{name}'", suggest(name, known, "names"))
    return [
        metric
        for metric in metrics
        if not wanted or wanted & {name.lower() for name in (metric.name, *metric.groups)}
        if level is None or 0 < metric.level <= level
    ]


class Analysis:
    def __init__(self, tables: Tables, stat: PerfStat, constants: Mapping[str, float], core: str) -> None:
        """`core` is the kind of core whose counts go into metrics that name none, on a hybrid CPU."""
        self.tables, self.core = tables, core
        self.recorded = Recorded(stat.totals())
        self.constants = {constant_name(name): value for name, value in constants.items()}
        seconds = stat.elapsed
        for at in self.recorded.places("duration_time", ""):
            seconds = (self.recorded.counts[at].value or 0) / 1e9 or seconds
        if seconds := self.constants.get("duration_time", seconds):
            self.constants |= {name: seconds * factor for name, factor in _SECONDS_IN.items()}
        if "threads_per_core" in self.constants:
            self.constants.setdefault("smt_on", float(self.constants["threads_per_core"] > 1))
        self._events: dict[tuple[str, str], list[str]] = {}
        self._open: list[Metric] = []

    def nodes(self, metrics: Sequence[Metric]) -> list[Node]:
        return in_tree_order([self._node(metric) for metric in metrics])

    def meaning(self, metric: Metric, name: str) -> Metric | str:
        """A name in a metric's formula: another metric, an event, or `#` and a constant."""
        if constant_name(name) in _SECONDS_IN:
            return f"#{name}"
        if metric.aliases is not None:
            return metric.aliases.get(name, f"#{name}")
        other = self.tables.find(name, metric.pmu) or self.tables.find(name, metric.pmu or self.core)
        # The metric `slots` may be defined as the event of that name.
        return name if other is None or (other is metric and name != metric.name) else other

    def events(self, metric: Metric) -> list[str]:
        """Those of all branches, and of the metrics that it names. It raises for a bad formula."""
        if (metric.pmu, metric.name) in self._events:
            return self._events[metric.pmu, metric.name]
        if any(metric is each for each in self._open):
            raise FormulaError(f"{' → '.join(each.name for each in [*self._open, metric])} is a circle")
        self._open.append(metric)
        events: list[str] = []
        try:
            for term in parse(metric.formula).walk():
                if term.operator == "literal" and metric.aliases is None and term.text not in _LITERALS:
                    raise FormulaError(f"there is no literal #{term.text}")
                if term.operator == "name":
                    meant = self.meaning(metric, term.text)
                    events += self.events(meant) if isinstance(meant, Metric) else [meant]
        finally:
            self._open.pop()
        events = [event for event in dict.fromkeys(events) if not event.startswith("#")]
        self._events[metric.pmu, metric.name] = events
        return events

    def _node(self, metric: Metric) -> Node:
        node = Node(name=metric.name, value=None, unit=metric.unit, level=metric.level, parent=metric.parent)
        node.pmu = metric.pmu or (self.core if self.recorded.hybrid else "")
        try:
            node.events = self.events(metric)
            evaluation = _Evaluation(self, metric, _MEAN)
            value = evaluation.value(metric)
        except (FormulaError, RecursionError) as error:
            cause = error if isinstance(error, FormulaError) else "it is nested too deeply"
            node.problem = f"bad formula in {metric.source}: {cause}"
            return BrokenNode(**asdict(node))
        if value is None:
            node.missing = list(evaluation.missing)
        elif not math.isfinite(value * metric.scale):
            node.problem = "its formula gives no number here, as when dividing by zero"
        else:
            node.value = value * metric.scale
            node.running = min((count.running for count in evaluation.used), default=100.0)
            if evaluation.assumed_latency:
                ends = [_Evaluation(self, metric, which).value(metric) for which in (_LEAST, _GREATEST)]
                known = [
                    end * metric.scale for end in [value, *ends] if end is not None and math.isfinite(end)
                ]
                node.low, node.high = min(known), max(known)
            node.flagged = self._flagged(metric, evaluation)
        return node

    def _flagged(self, metric: Metric, evaluation: "_Evaluation") -> bool | None:
        def look_up(term: Term) -> Value:
            if term.operator != "name":
                return evaluation.look_up(metric, term)
            other = self.tables.find(metric.threshold_aliases.get(term.text, term.text), metric.pmu)
            if other is None:
                return None if metric.aliases is not None else evaluation.look_up(metric, term)
            value = (evaluation if other is metric else _Evaluation(self, other, _MEAN)).value(other)
            return None if value is None or math.isnan(value) else value

        with log.ignoring(FormulaError, RecursionError, while_=f"evaluating the threshold of {metric.name}"):
            verdict = calculate(parse(metric.threshold), look_up) if metric.threshold else None
            return None if verdict is None or math.isnan(verdict) else bool(verdict)
        return None


class _Evaluation:
    """Of one metric, with counts taken from its own group where an event was counted in several."""

    def __init__(self, analysis: Analysis, metric: Metric, latency: int) -> None:
        self._analysis, self._latency = analysis, latency
        self._pmu = metric.pmu or analysis.core
        self._values: dict[str, Value] = {}
        found = (analysis.recorded.places(event, self._pmu) for event in analysis.events(metric))
        self._anchor = min(filter(None, found), key=len, default=[0])[0]
        self.missing: dict[str, None] = {}
        self.used: list[Count] = []
        self.assumed_latency = False

    def value(self, metric: Metric) -> Value:
        if metric.name not in self._values:
            self._values[metric.name] = calculate(parse(metric.formula), lambda t: self.look_up(metric, t))
        return self._values[metric.name]

    def look_up(self, metric: Metric, term: Term) -> Value:
        if term.operator == "literal":
            return math.nan if term.text == "na" else self._constant(term.text)
        meant = self._analysis.meaning(metric, term.text)
        if term.operator == "name":
            if isinstance(meant, Metric):
                return self.value(meant)
            return self._constant(meant) if meant.startswith("#") else self._event(meant)
        event = meant if isinstance(meant, str) else term.text
        if term.operator != "has_event":
            return self._constant(f"{term.operator}({event})")
        count = self._count(event)
        return float(count is not None and count.status != "not supported")

    def _constant(self, written: str) -> Value:
        name = constant_name(written)
        if re.fullmatch(r"\d+(\.\d+)?", name):
            return float(name)
        if name not in self._analysis.constants:
            self.missing[f"--set {'duration_time' if name in _SECONDS_IN else name}=…"] = None
        return self._analysis.constants.get(name)

    def _count(self, event: str) -> Count | None:
        places = self._analysis.recorded.places(event, self._pmu)
        return self._analysis.recorded.nearest(places, self._anchor) if places else None

    def _event(self, written: str) -> Value:
        count, event = self._count(written), identify(written)
        # perf prints 0 for a latency that it did not sample.
        if "R" in event.modifiers and not (count and count.value):
            if latency := self._analysis.tables.latencies.get(event.name):
                self.assumed_latency = True
                return latency[self._latency]
            if not (count and count.value == 0 and self._never_retired(written)):
                self.missing[f"{written} (not sampled, and in no table of latencies)"] = None
                return None
        if count is None or count.value is None:
            self.missing[f"{written} ({count.status})" if count else written] = None
            return None
        self.used.append(count)
        return count.value

    def _never_retired(self, latency: str) -> bool:
        count = self._count(latency.removesuffix("R").removesuffix(":"))
        return count is not None and count.value == 0
