"""`flow gc`: applies retention to a whole results folder and to the cache, or tells what that would do."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import msgspec
from msgspec import Struct

from engine.errors import FlowError
from engine.lab.orphans import ended_jobs
from engine.plan.params import Given
from engine.results.folder import DamagedFile, Results
from engine.results.records import RunHead, RunRecord
from engine.retention.after_run import origin_of, read_policies
from engine.retention.collection import collect, preview
from engine.retention.eviction import Fate, future_doubts, judge_cache
from engine.retention.inventory import Inventory
from engine.retention.ledger import Ledger, Line, line_of, read_ledger
from engine.retention.leftovers import Leftover, find_leftovers, remove_leftovers
from engine.retention.ownership import Owner, Stranger, find_strangers
from engine.retention.policy import CachePolicy, Policies, Policy
from engine.retention.pruning import doomed_paths, prune
from engine.retention.remarks import Remarks
from engine.retention.runs import Judged, is_future, judge_runs
from engine.retention.sizes import freed_by, size_of
from engine.session.planning import Request, open_planner
from engine.store.cache import Cache

_KEEP_ALL = Policies(runs=Policy(), traces=Policy())


class Swept(Struct):
    lines: list[Judged]
    cache_policy: CachePolicy
    fates: list[Fate]
    unlisted: list[str]
    """Files under `traces/` that no run lists."""
    leftovers: list[Leftover]
    remarks: Remarks
    freed: int = 0


class Chosen(Struct):
    """The workflow whose retention is applied."""

    name: str
    owner: Owner
    policies: Policies
    adopted: Sequence[str]
    """Files whose runs the user declares to be this workflow's."""


def policies_of(workflow: str, params: Sequence[Given], results: Results, adopted: Sequence[str]) -> Chosen:
    """Only the params that its retention mentions need a value."""
    request = Request(workflow=workflow, results=results, params=params)
    planner = open_planner(request, read_only=True, need_params=False)
    written = read_policies(planner)
    planner.raise_errors()
    if planner.scope.bad_params and "${{" in str(planner.workflow.data.get("retention")):
        # A rule that dropped out for lack of a param would leave the others to remove too much.
        open_planner(request, read_only=True).raise_errors()
    as_run = RunRecord(
        id="",
        workflow=planner.workflow.name,
        timestamp=datetime.now(UTC),
        hostname=os.uname().nodename,
        source=workflow if workflow.startswith("flow:") else planner.workflow.file,
        origin=origin_of(planner.workflow, results),
        retention=written,
    )
    sources = [file if file.startswith("flow:") else os.path.abspath(file) for file in adopted]
    return Chosen(as_run.workflow, Owner.of(as_run), msgspec.convert(written, Policies), sources)


def sweep(
    results: Results,
    cache: Cache,
    chosen: Chosen | None,
    limits: dict[str, float],
    *,
    dry_run: bool,
) -> Swept:
    """By the `chosen` workflow's policies, or else those that runs record. `limits` are the cache's."""
    heads, now = results.heads(), datetime.now(UTC)
    ledger = read_ledger(results, heads, afresh=True)
    readable = [head for head in heads if head.id in ledger]
    if chosen:
        policies = {line_of(head): chosen.policies for head in readable if head.workflow == chosen.name}
        workflows = dict.fromkeys(policies, chosen.owner)
        cache_policy = chosen.policies.cache
        _check_adopted(chosen, [ledger[head.id].owner for head in readable if head.workflow == chosen.name])
    else:
        made_here = [head for head in readable if not (ledger[head.id].imported or is_future(head, now))]
        policies = _recorded(results, made_here)
        workflows = {line_of(head): ledger[head.id].owner for head in made_here}
        cache_policy = next(iter(policies.values()), _KEEP_ALL).cache
        policies = dict.fromkeys(map(line_of, heads), _KEEP_ALL) | policies
    cache_policy = msgspec.structs.replace(cache_policy, **limits)

    strangers = _strangers(results, readable, ledger, workflows, chosen.adopted if chosen else ())
    lines = judge_runs(heads, ledger, policies, strangers, now)
    leftovers = find_leftovers(results, ledger, now.timestamp())
    for leftover in leftovers:
        leftover.size = size_of(*map(str, leftover.paths))
    remarks = Remarks([doubt for line in lines for doubt in line.doubts])
    swept = Swept(lines, cache_policy, [], _unlisted(results, ledger, leftovers), leftovers, remarks)
    inventory, judge = Inventory(cache), partial(judge_cache, policy=cache_policy, now=time.time())
    doomed = [
        *doomed_paths(results, lines),
        *(str(path) for each in leftovers if not each.keep for path in each.paths),
    ]
    if dry_run:
        swept.fates = preview(inventory, judge, ended_jobs)
        swept.freed = freed_by(
            [*doomed, *(p for fate in swept.fates if not fate.keep for p in fate.thing.paths)]
        )
    else:
        before = freed_by(doomed)
        if any(line.removes for line in lines):
            remarks.problems += prune(results, lines, ledger)
        remarks.problems += remove_leftovers(leftovers)
        collected = collect(inventory, judge, ended_jobs)
        swept.fates, swept.freed = collected.fates, before - freed_by(doomed) + collected.freed
        remarks.problems += collected.problems
        if any(line.removes for line in lines):
            remarks.problems += _refresh_dashboard(results)
    remarks.doubts += future_doubts(swept.fates, time.time())
    return swept


def _check_adopted(chosen: Chosen, owners: Sequence[Owner]) -> None:
    sources = {owner.source for owner in owners}
    for file in chosen.adopted:
        if file not in sources:
            raise FlowError(
                f"no run of '{chosen.name}' came from {file}", "`flow gc --dry-run` names the files"
            )


def _strangers(
    results: Results,
    heads: list[RunHead],
    ledger: Ledger,
    workflows: Mapping[Line, Owner],
    adopted: Sequence[str],
) -> dict[str, Stranger]:
    owners: dict[Line, dict[str, Owner]] = {}
    for head in reversed(heads):
        owners.setdefault(line_of(head), {})[head.id] = ledger[head.id].owner
    strangers: dict[str, Stranger] = {}
    for line, workflow in workflows.items():
        strangers |= find_strangers(owners[line], workflow, results.root, adopted)
    return strangers


def _recorded(results: Results, heads: list[RunHead]) -> dict[Line, Policies]:
    """Those of each line's newest run, the newest of all first."""
    policies: dict[Line, Policies] = {}
    for head in reversed(heads):
        if line_of(head) not in policies:
            policies[line_of(head)] = _KEEP_ALL
            with suppress(FileNotFoundError, DamagedFile, msgspec.ValidationError):
                policies[line_of(head)] = msgspec.convert(
                    results.load(head.id).retention, Policies, strict=False
                )
    return policies


def _unlisted(results: Results, ledger: Ledger, leftovers: Sequence[Leftover]) -> list[str]:
    listed = {name for holdings in ledger.values() for trace in holdings.traces for name in trace.files}
    listed |= {os.path.relpath(path, results.root) for leftover in leftovers for path in leftover.paths}
    return sorted(set(results.trace_files()) - listed)


def _refresh_dashboard(results: Results) -> list[Exception]:
    if (results.report / "index.html").exists():
        from engine.report import dashboard

        try:
            dashboard.refresh(results)
        except (FlowError, OSError) as error:
            return [error]
    return []
