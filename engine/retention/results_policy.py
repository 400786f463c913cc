"""Judges the runs of a results folder, with their logs and traces. Nothing here reads a disk or a clock."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from msgspec import Raw, Struct, field, msgpack

from engine.quantities import counted
from engine.results.records import RunHead
from engine.retention.ownership import ForeignRun, Owner
from engine.retention.policy import UNMEASURED_RUNS, Item, Policies, Verdict, judge

RunGroup = tuple[str, str, str]
"""A workflow, a label and a kind of host: the runs that are counted together."""

PINNED = "pinned"
RUNNING = "running"
ACCEPTED = "a level was accepted in it"
_LAST_GOOD = "the last good run"
_FUTURE = "it is dated in the future"
_MOST_NAMED = 3


class CaptureFiles(Struct, array_like=True):
    """The files of a capture that are still there."""

    step: str
    subject: str
    tracer: str
    files: list[str]
    size: int


class RunContents(Struct, array_like=True, kw_only=True):
    """What a run holds and needs."""

    stamp: tuple[int, int]
    """When the run's folder, and its record, last changed."""
    size: int
    """Its size without logs and traces."""
    logs: int | None
    """The size of its logs, if it has any."""
    traces: list[CaptureFiles]
    owner: Owner
    pinned: bool
    accepted: bool
    imported: bool
    selection: str
    """Which steps it picked. It is empty for the whole workflow."""
    relies_on: Raw
    """It is left encoded, since that of an old run is long and is never needed."""
    users_file: str
    """The name of a file in its folder that flow did not write, if any."""
    users_log: str

    def baseline(self) -> list[str]:
        return msgpack.decode(self.relies_on, type=list[str])


Runs = Mapping[str, RunContents]
"""The runs that can be read, by id."""


class GroupVerdicts(Struct):
    """The verdicts on one group of runs, newest first."""

    group: RunGroup
    policies: Policies
    runs: list[Verdict[Item]]
    logs: list[Verdict[Item]]
    traces: list[Verdict[Item]]
    doubts: list[str] = field(default_factory=list)
    """Sentences on what stays because retention is unsure of it."""

    def by_kind(self) -> Iterator[tuple[str, Verdict[Item]]]:
        for kind, verdicts in (("run", self.runs), ("logs", self.logs), ("trace", self.traces)):
            yield from ((kind, verdict) for verdict in verdicts)


def group_of(head: RunHead) -> RunGroup:
    return head.workflow, head.label, head.host


def holding(users_file: str) -> str:
    """Returns why a run with this file stays, or nothing if there is no such file."""
    return f"it holds {users_file}, which flow did not write" if users_file else ""


def judge_runs(
    heads: Sequence[RunHead],
    runs: Runs,
    policies: Mapping[RunGroup, Policies],
    foreign: Mapping[str, ForeignRun],
    now: datetime,
    current: str = "",
) -> list[GroupVerdicts]:
    """`heads` are all runs, oldest first. Only groups with a policy are judged. `current` has just ended.

    Foreign runs and those from the future are exempt: they stay, and no rule counts them.
    """
    future = {head.id for head in heads if head.is_future(now)}
    exempt = {run: each.reason for run, each in foreign.items()} | dict.fromkeys(future, _FUTURE)
    counted_heads = [head for head in heads if head.id not in exempt]
    groups: dict[RunGroup, list[RunHead]] = defaultdict(list)
    for head in reversed(heads):
        if head.id in runs and group_of(head) in policies:
            groups[group_of(head)].append(head)

    all_judged = []
    for group, members in groups.items():
        own = [head for head in members if head.id not in exempt]
        others = [head for head in members if head.id in exempt]
        baselines = _baselines(own, counted_heads, runs) | _baselines(others, (), runs)
        judged = _judge_group(group, own, runs, policies[group], baselines, now, current)
        for head in others:
            _keep_whole(judged, head, runs[head.id], exempt[head.id])
        if early := [head.id for head in others if head.id in future]:
            judged.doubts.append(f"retention keeps, and does not count, {_listed(early)} dated in the future")
        if any(head.id in foreign and foreign[head.id].in_doubt for head in others):
            present = [head for head in members if head.id not in future]
            if_own = _judge_group(group, present, runs, policies[group], baselines, now, current)
            judged.doubts += _spared_by_doubt(if_own, foreign)
        all_judged.append(judged)
    return all_judged


def _listed(ids: Sequence[str]) -> str:
    more = ", …" if len(ids) > _MOST_NAMED else ""
    return f"{counted(len(ids), 'run')} ({', '.join(ids[:_MOST_NAMED])}{more})"


def _keep_whole(judged: GroupVerdicts, head: RunHead, run: RunContents, reason: str) -> None:
    judged.runs.append(Verdict(Item(head.id, head.timestamp, run.size + (run.logs or 0)), True, reason))
    judged.traces += [Verdict(_trace_item(head, trace, trace.subject), True, reason) for trace in run.traces]


def _trace_item(head: RunHead, trace: CaptureFiles, subject: str, stays: str = "") -> Item:
    wanted = RUNNING if head.status == "running" else ""
    return Item(
        head.id, head.timestamp, trace.size, stays, wanted, (subject, trace.tracer), files=trace.files
    )


def _spared_by_doubt(if_own: GroupVerdicts, foreign: Mapping[str, ForeignRun]) -> list[str]:
    """Doubt is worth a warning only where the policy would otherwise remove something."""
    going = {verdict.item.run for _, verdict in if_own.by_kind() if not verdict.keep}
    spared = [run for run, each in foreign.items() if each.in_doubt and run in going]
    if not spared:
        return []
    first, *others = dict.fromkeys(foreign[run].source for run in spared)
    more = f" and {counted(len(others), 'other file')}" if others else ""
    return [
        f"retention keeps {counted(len(spared), 'run')} of {first}{more}, which may be another workflow; "
        "if it is the same, `flow gc WORKFLOW --adopt FILE` applies the policy"
    ]


def _baselines(own: list[RunHead], heads: Sequence[RunHead], runs: Runs) -> set[str]:
    """Returns the runs that the next gates will need: those that the latest ones did.

    Of other groups' gates only the newest counts, or every pull request would hold a baseline for ever.
    """
    needed: set[str] = set()
    selections = set()
    ids = {head.id for head in own}
    for head in own:
        run = runs[head.id]
        if head.measured and run.selection not in selections and (baseline := run.baseline()):
            needed.update(baseline)
            if not ids.isdisjoint(baseline):
                needed.add(head.id)
            selections.add(run.selection)
            if not run.selection:
                break
    for head in reversed(heads):
        if head.measured and head.id not in ids and head.id in runs:
            baseline = runs[head.id].baseline()
            if not ids.isdisjoint(baseline):
                return needed.union(baseline)
    return needed


def _shared_subjects(runs: Iterable[Sequence[CaptureFiles]]) -> set[str]:
    """Returns those that several steps of one run trace, as for each device. Each step then counts apart."""
    shared = set()
    for traces in filter(None, runs):
        steps = {trace.subject: trace.step for trace in traces}
        shared |= {trace.subject for trace in traces if trace.step != steps[trace.subject]}
    return shared


def _kept_whole(heads: list[RunHead], runs: Runs, current: str) -> dict[str, str]:
    """Returns the runs that stay with their logs and traces whatever the policy, and why."""
    good = [head for head in heads if head.status == "passed"]
    whole = {good[0].id: _LAST_GOOD} if good else {}
    # The last good run may have built and measured nothing.
    if measured := next((head for head in good if head.measured), None):
        whole.setdefault(measured.id, f"{_LAST_GOOD} with measurements")
    whole |= {head.id: PINNED for head in heads if runs[head.id].pinned}
    whole |= {head.id: RUNNING for head in heads if head.status == "running"}
    return whole | {current: "it has just ended"}


def _log_items(heads: list[RunHead], runs: Runs, whole: Mapping[str, str]) -> Iterator[Item]:
    for head in heads:
        run = runs[head.id]
        if run.logs is not None:
            stays = whole.get(head.id) or holding(run.users_log)
            yield Item(head.id, head.timestamp, run.logs, stays, RUNNING if head.status == "running" else "")


def _trace_items(heads: list[RunHead], runs: Runs, whole: Mapping[str, str]) -> Iterator[Item]:
    traced = next((head.id for head in heads if head.status == "passed" and runs[head.id].traces), "")
    stays = {traced: f"{_LAST_GOOD} with traces", **whole}
    shared = _shared_subjects(runs[head.id].traces for head in heads)
    for head in heads:
        for trace in runs[head.id].traces:
            subject = f"{trace.subject} ({trace.step})" if trace.subject in shared else trace.subject
            yield _trace_item(head, trace, subject, stays.get(head.id, ""))


def _judge_group(
    group: RunGroup,
    heads: list[RunHead],
    runs: Runs,
    policies: Policies,
    baselines: set[str],
    now: datetime,
    current: str,
) -> GroupVerdicts:
    whole = _kept_whole(heads, runs, current)
    logs = judge([*_log_items(heads, runs, whole)], policies.logs, now)
    traces = judge([*_trace_items(heads, runs, whole)], policies.traces, now)

    # Logs with a limit of their own are not the run's, so that one flood cannot cost the history.
    has_limit = policies.logs.max_size is not None
    log_sizes = {} if has_limit else {v.item.run: v.item.size for v in logs if v.keep}
    with_traces = {verdict.item.run for verdict in traces if verdict.keep}
    items = []
    for head in heads:
        run = runs[head.id]
        item = Item(head.id, head.timestamp, run.size + log_sizes.get(head.id, 0), minor=not head.measured)
        if head.id in whole:
            item.stays = whole[head.id]
        elif head.id in baselines:
            item.stays = "the gate's baseline needs it"
        elif run.accepted:
            item.stays = ACCEPTED
        else:
            item.stays = holding(run.users_file or run.users_log)
        if head.status == "running":
            item.wanted = RUNNING
        elif run.imported:
            item.wanted = "imported"
        elif policies.runs is None and (head.measured or head.id in with_traces):
            item.wanted = "it has measurements" if head.measured else "its traces are kept"
        items.append(item)
    verdicts = judge(items, policies.runs or UNMEASURED_RUNS, now)

    gone = {verdict.item.run for verdict in verdicts if not verdict.keep}
    for verdict in (*logs, *traces):
        if verdict.keep and verdict.item.run in gone:
            verdict.keep, verdict.reason = False, "its run goes"
    return GroupVerdicts(group, policies, verdicts, logs, traces)
