"""The gate's findings, each as one line for people."""

from collections.abc import Iterator

from engine.history.verdicts import GateRecord, Judgement
from engine.measure.records import Comparison
from engine.measure.units import format_change, format_interval, format_value
from engine.quantities import counted

_GROUPED = 3
"""From this many series on, too little history is said once for all."""


def series_name(benchmark: str, series: dict[str, str]) -> str:
    """`submit (device=gpu)`"""
    settings = ", ".join(f"{key}={value}" for key, value in sorted(series.items()))
    return f"{benchmark} ({settings})" if settings else benchmark


def subject(judgement: Judgement) -> str:
    name = series_name(judgement.benchmark, judgement.series)
    return f"{name}: {judgement.metric}" if judgement.metric else name


def describe(judgement: Judgement) -> str:
    """`submit: latency is worse (+31.0%): 1.310 ms against 1.000 ms, measured twice`"""
    value, baseline = judgement.value, judgement.baseline
    if value is None or baseline is None:
        state = {"failed": " failed", "missing": " is missing"}.get(judgement.verdict, " is not judged")
        return f"{subject(judgement)}{state}: {judgement.note}"
    now, usual = (
        format_value(number, judgement.unit, like=baseline or value) for number in (value, baseline)
    )
    change = "" if judgement.ratio is None else f" ({format_change(judgement.ratio)})"
    state = "within its noise" if judgement.verdict == "same" else judgement.verdict
    twice = "" if judgement.repeated is None else ", measured twice"
    note = f"; {judgement.note}" if judgement.note else ""
    return f"{subject(judgement)} is {state}{change}: {now} against {usual}{twice}{note}"


def describe_comparison(comparison: Comparison) -> str:
    change = format_change(comparison.ratio)
    if comparison.low is not None and comparison.high is not None:
        change += f", {format_interval(comparison.low, comparison.high)}"
    name = f"{comparison.benchmark}: {comparison.metric}"
    return f"{name} is {comparison.verdict} than {comparison.baseline} ({change})"


def tally(gate: GateRecord) -> str:
    """`1 worse, 98 within noise, 1 with too little history`"""
    compared = [comparison.verdict for comparison in gate.other_comparisons]
    counts = {
        "worse": len(gate.having("worse")) + len(gate.comparisons),
        "failed": len(gate.having("failed")),
        "missing": len(gate.having("missing")),
        "better": len(gate.having("better")) + compared.count("better"),
        "unsure": compared.count("unsure"),
        "within noise": len(gate.having("same")) + compared.count("same"),
        "measured differently": len(gate.having("changed")),
        "with too little history": len(gate.having("new")),
    }
    return ", ".join(f"{count:,} {state}" for state, count in counts.items() if count) or "no series to judge"


def account(gate: GateRecord) -> Iterator[str]:
    """All that the gate has to say."""
    yield f"against '{gate.label}' of '{gate.workflow}': {tally(gate)}"
    yield from map(describe, gate.having("worse", "better"))
    yield from map(describe_comparison, gate.comparisons)
    yield from caveats(gate)


def caveats(gate: GateRecord) -> Iterator[str]:
    """All that is neither a regression nor a pass."""
    yield from map(describe, gate.having("failed", "missing", "changed"))
    young = gate.having("new")
    if len(young) < _GROUPED:
        yield from map(describe, young)
    else:
        yield f"{counted(len(young), 'series', 'series')} not judged: too little history"
    yield from (
        f"{subject(judgement)}: {judgement.note}" for judgement in gate.judgements if judgement.drifting
    )
    yield from gate.notes
