"""Judges the runs of a results folder, with their logs and traces. Nothing here reads a disk or a clock."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from msgspec import Struct, field

from engine.quantities import counted
from engine.results.records import RunHead
from engine.retention.ledger import Ledger, Line, Trace, line_of
from engine.retention.ownership import Stranger
from engine.retention.policy import CLOCK_SKEW_SECONDS, UNMEASURED_RUNS, Item, Policies, Verdict, judge

_LAST_GOOD = "the last good run"
_FUTURE = "it is dated in the future"
_MOST_NAMED = 3


class Judged(Struct):
    """The verdicts on one line of runs, newest first."""

    line: Line
    policies: Policies
    runs: list[Verdict]
    logs: list[Verdict]
    traces: list[Verdict]
    doubts: list[str] = field(default_factory=list)
    """Sentences on what stays because retention is unsure of it."""

    @property
    def removes(self) -> bool:
        return not all(verdict.keep for each in (self.runs, self.logs, self.traces) for verdict in each)


def judge_runs(
    heads: Sequence[RunHead],
    ledger: Ledger,
    policies: Mapping[Line, Policies],
    strangers: Mapping[str, Stranger],
    now: datetime,
    current: str = "",
) -> list[Judged]:
    """`heads` are all runs, oldest first. Only lines with a policy are judged. `current` has just ended.

    Runs of `strangers`, and those from the future, are set aside: they stay, and no rule counts them.
    """
    aside = {run: stranger.reason for run, stranger in strangers.items()}
    aside |= {head.id: _FUTURE for head in heads if is_future(head, now)}
    counted_heads = [head for head in heads if head.id not in aside]
    lines: dict[Line, list[RunHead]] = defaultdict(list)
    for head in reversed(heads):
        if head.id in ledger and line_of(head) in policies:
            lines[line_of(head)].append(head)

    all_judged = []
    for line, members in lines.items():
        own = [head for head in members if head.id not in aside]
        others = [head for head in members if head.id in aside]
        baselines = _baselines(own, counted_heads, ledger) | _baselines(others, (), ledger)
        judged = _judge_line(line, own, ledger, policies[line], baselines, now, current)
        _set_aside(judged, others, ledger, aside)
        if future := [head.id for head in others if aside[head.id] == _FUTURE]:
            judged.doubts.append(
                f"retention keeps, and does not count, {_listed(future)} dated in the future"
            )
        if any(head.id in strangers and strangers[head.id].in_doubt for head in others):
            present = [head for head in members if head.id not in future]
            if_own = _judge_line(line, present, ledger, policies[line], baselines, now, current)
            judged.doubts += _spared_by_doubt(if_own, strangers)
        all_judged.append(judged)
    return all_judged


def is_future(head: RunHead, now: datetime) -> bool:
    return head.timestamp.timestamp() > now.timestamp() + CLOCK_SKEW_SECONDS


def _listed(runs: Sequence[str]) -> str:
    return (
        f"{counted(len(runs), 'run')} ({', '.join(runs[:_MOST_NAMED])}{', …' if runs[_MOST_NAMED:] else ''})"
    )


def _set_aside(judged: Judged, heads: list[RunHead], ledger: Ledger, reasons: Mapping[str, str]) -> None:
    for head in heads:
        holdings, reason = ledger[head.id], reasons[head.id]
        judged.runs.append(
            Verdict(Item(head.id, head.timestamp, holdings.size + (holdings.logs or 0)), True, reason)
        )
        for trace in holdings.traces:
            item = Item(
                head.id, head.timestamp, trace.size, group=(trace.subject, trace.tracer), files=trace.files
            )
            judged.traces.append(Verdict(item, True, reason))


def _spared_by_doubt(if_own: Judged, strangers: Mapping[str, Stranger]) -> list[str]:
    """Doubt is worth a warning only where the policy would otherwise remove something."""
    going = {v.item.run for v in (*if_own.runs, *if_own.logs, *if_own.traces) if not v.keep}
    spared = [run for run, stranger in strangers.items() if stranger.in_doubt and run in going]
    if not spared:
        return []
    first, *others = dict.fromkeys(strangers[run].source for run in spared)
    more = f" and {counted(len(others), 'other file')}" if others else ""
    return [
        f"retention keeps {counted(len(spared), 'run')} of {first}{more}, which may be another workflow; "
        "if it is the same, `flow gc WORKFLOW --adopt FILE` applies the policy"
    ]


def _baselines(own: list[RunHead], heads: Sequence[RunHead], ledger: Ledger) -> set[str]:
    """The runs that the next gates will need: those that the latest ones did.

    Of other lines' gates only the newest counts, or every pull request would hold a baseline for ever.
    """
    needed: set[str] = set()
    selections = set()
    ids = {head.id for head in own}
    for head in own:
        holdings = ledger[head.id]
        if head.measured and holdings.selection not in selections and (baseline := holdings.baseline()):
            needed.update(baseline, () if ids.isdisjoint(baseline) else [head.id])
            selections.add(holdings.selection)
            if not holdings.selection:
                break
    for head in reversed(heads):
        if head.measured and head.id not in ids and head.id in ledger:
            baseline = ledger[head.id].baseline()
            if not ids.isdisjoint(baseline):
                return needed.union(baseline)
    return needed


def _shared_subjects(runs: Iterable[Sequence[Trace]]) -> set[str]:
    """Those that several steps of one run trace, such as one for each device. Each step then counts apart."""
    shared = set()
    for traces in filter(None, runs):
        steps = {trace.subject: trace.step for trace in traces}
        shared |= {trace.subject for trace in traces if trace.step != steps[trace.subject]}
    return shared


def _holds(users_file: str) -> str:
    return users_file and f"it holds {users_file}, which flow did not write"


def _judge_line(
    line: Line,
    heads: list[RunHead],
    ledger: Ledger,
    policies: Policies,
    baselines: set[str],
    now: datetime,
    current: str,
) -> Judged:
    good = [head for head in heads if head.status == "passed"]
    # The last good run may have built and measured nothing, or traced nothing.
    whole = {head.id: _LAST_GOOD for head in good[:1]}
    if measured := next((head for head in good if head.measured), None):
        whole.setdefault(measured.id, f"{_LAST_GOOD} with measurements")
    traced = next((head.id for head in good if ledger[head.id].traces), "")
    whole |= {head.id: "pinned" for head in heads if ledger[head.id].pinned}
    running = {head.id: "running" for head in heads if head.status == "running"}
    whole |= running | {current: "it has just ended"}

    logs = [
        Item(
            head.id,
            head.timestamp,
            size,
            whole.get(head.id) or _holds(ledger[head.id].users_log),
            running.get(head.id, ""),
        )
        for head in heads
        if (size := ledger[head.id].logs) is not None
    ]
    shared = _shared_subjects(ledger[head.id].traces for head in heads)
    traces = [
        Item(
            head.id,
            head.timestamp,
            trace.size,
            whole.get(head.id) or (f"{_LAST_GOOD} with traces" if head.id == traced else ""),
            running.get(head.id, ""),
            (f"{trace.subject} ({trace.step})" if trace.subject in shared else trace.subject, trace.tracer),
            files=trace.files,
        )
        for head in heads
        for trace in ledger[head.id].traces
    ]
    log_verdicts, trace_verdicts = judge(logs, policies.logs, now), judge(traces, policies.traces, now)

    # Logs with a limit of their own are not the run's, so that one flood cannot cost the history.
    has_limit = policies.logs.max_size is not None
    log_sizes = {} if has_limit else {v.item.run: v.item.size for v in log_verdicts if v.keep}
    with_traces = {verdict.item.run for verdict in trace_verdicts if verdict.keep}
    runs = []
    for head in heads:
        holdings = ledger[head.id]
        item = Item(
            head.id, head.timestamp, holdings.size + log_sizes.get(head.id, 0), minor=not head.measured
        )
        item.stays = (
            whole.get(head.id)
            or ("the gate's baseline needs it" if head.id in baselines else "")
            or ("a level was accepted in it" if holdings.accepted else "")
            or _holds(holdings.users_file or holdings.users_log)
        )
        if head.id in running or holdings.imported:
            item.wanted = running.get(head.id, "imported")
        elif policies.runs is None and (head.measured or head.id in with_traces):
            item.wanted = "it has measurements" if head.measured else "its traces are kept"
        runs.append(item)
    run_verdicts = judge(runs, policies.runs or UNMEASURED_RUNS, now)

    gone = {verdict.item.run for verdict in run_verdicts if not verdict.keep}
    for verdict in (*log_verdicts, *trace_verdicts) if gone else ():
        if verdict.keep and verdict.item.run in gone:
            verdict.keep, verdict.reason = False, "its run goes"
    return Judged(line, policies, run_verdicts, log_verdicts, trace_verdicts)
