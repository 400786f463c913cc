"""`flow gc`: applies retention to a whole results folder and to the cache, or tells what that would do."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import msgspec
from msgspec import Struct

from engine.drivers.planning import Request, open_planner
from engine.drivers.tidying import read_policies
from engine.errors import FlowError, describe
from engine.plan.params import Given
from engine.results.folder import DamagedFile, Results
from engine.results.records import RunHead
from engine.retention.collection import collect, preview
from engine.retention.eviction import Fate, judge_cache
from engine.retention.inventory import Inventory
from engine.retention.ledger import Line, line_of, read_ledger, without_namesakes
from engine.retention.policy import CachePolicy, Policies, Policy
from engine.retention.pruning import doomed_paths, prune
from engine.retention.runs import Judged, Ledger, judge_runs
from engine.retention.sizes import freed_by
from engine.store.cache import Cache

_KEEP_ALL = Policies(runs=Policy(), traces=Policy())


class Swept(Struct):
    lines: list[Judged]
    cache_policy: CachePolicy
    fates: list[Fate]
    unlisted: list[str]
    """Files under `traces/` that no run lists."""
    freed: int
    problems: list[str]


class Chosen(Struct):
    """The workflow whose retention is applied."""

    name: str
    file: str
    policies: Policies


def policies_of(workflow: str, params: Sequence[Given], results: Results) -> Chosen:
    """Only the params that its retention mentions need a value."""
    request = Request(workflow=workflow, results=results, params=params)
    planner = open_planner(request, read_only=True, need_params=False)
    written = read_policies(planner)
    planner.raise_errors()
    if planner.scope.bad_params and "${{" in str(planner.workflow.data.get("retention")):
        # A rule that dropped out for lack of a param would leave the others to remove too much.
        open_planner(request, read_only=True).raise_errors()
    return Chosen(planner.workflow.name, planner.workflow.file, msgspec.convert(written, Policies))


def sweep(
    results: Results,
    cache: Cache,
    chosen: Chosen | None,
    limits: dict[str, float],
    *,
    dry_run: bool,
) -> Swept:
    """By the `chosen` workflow's policies, or else those that runs record. `limits` are the cache's."""
    heads = results.heads()
    ledger = read_ledger(results, heads, afresh=True)
    if chosen:
        policies = {line_of(head): chosen.policies for head in heads if head.workflow == chosen.name}
        judging = dict.fromkeys(policies, chosen.file)
        cache_policy = chosen.policies.cache
    else:
        policies = _recorded(
            results, [head for head in heads if head.id in ledger and not ledger[head.id].imported]
        )
        judging = {line_of(head): ledger[head.id].named_by for head in heads if head.id in ledger}
        cache_policy = next(iter(policies.values()), _KEEP_ALL).cache
        policies = dict.fromkeys(map(line_of, heads), _KEEP_ALL) | policies
    cache_policy = msgspec.structs.replace(cache_policy, **limits)

    lines = judge_runs(heads, without_namesakes(heads, ledger, judging), policies, datetime.now(UTC))
    swept = Swept(lines, cache_policy, [], _unlisted(results, ledger), 0, [])
    inventory, judge = Inventory(cache), partial(judge_cache, policy=cache_policy, now=time.time())
    doomed = list(doomed_paths(results, lines))
    if dry_run:
        swept.fates = preview(inventory, judge)
        swept.freed = freed_by(
            [*doomed, *(p for fate in swept.fates if not fate.keep for p in fate.thing.paths)]
        )
        return swept
    if doomed:
        before = freed_by(doomed)
        swept.problems += prune(results, lines, ledger)
        swept.freed = before - freed_by(doomed)
    collected = collect(inventory, judge)
    swept.fates = collected.fates
    swept.freed += collected.freed
    swept.problems += collected.problems
    if doomed:
        swept.problems += _refresh_dashboard(results)
    return swept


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


def _unlisted(results: Results, ledger: Ledger) -> list[str]:
    listed = {name for holdings in ledger.values() for trace in holdings.traces for name in trace.files}
    files = (f"{folder}/{name}" for folder, _, names in os.walk(results.traces) for name in names)
    return sorted({os.path.relpath(file, results.root) for file in files} - listed)


def _refresh_dashboard(results: Results) -> list[str]:
    if (results.report / "index.html").exists():
        from engine.report import dashboard

        try:
            dashboard.refresh(results)
        except (FlowError, OSError) as error:
            return [f"cannot update the dashboard: {describe(error)}"]
    return []
