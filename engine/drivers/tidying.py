"""Reads a workflow's retention, and applies it after a run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import msgspec

from engine.errors import describe
from engine.execute.context import Context
from engine.plan.planner import Planner
from engine.plan.settings import count
from engine.quantities import parse_duration, parse_size
from engine.retention import policy
from engine.retention.ledger import read_ledger
from engine.retention.runs import judge_runs
from engine.retention.upkeep import keep_up

Policies = dict[str, dict[str, float]]
"""As a run records them: what the workflow sets, in counts, seconds and bytes."""

_UNITS: dict[str, Callable[[Any], float]] = {
    "within": parse_duration,
    "unused": parse_duration,
    "max_size": lambda written: min(parse_size(written), 1 << 62),
}


def read_policies(planner: Planner) -> Policies:
    policies: Policies = {}
    for kind, rules in (planner.workflow.data.get("retention") or {}).items():
        for rule in rules or ():
            value = planner.setting(["retention", kind, rule], _UNITS.get(rule, count))
            if value is not None:
                policies.setdefault(kind, {})[rule] = value
    return policies


def after_run(policies: Policies, context: Context) -> bool:
    """The run's record is saved, and it still holds its entries. Returns whether results were removed."""
    rules = msgspec.convert(policies, policy.Policies)
    run, results, removes = context.run, context.results, False
    with _as_warnings(context) as problems:
        heads = results.heads()
        ledger = read_ledger(results, heads, afresh=False)
        # Only its own line: an ad-hoc run, perhaps of an edited workflow, must not evict the nightlies.
        own = {(run.workflow, run.label, run.host): rules}
        judged = judge_runs(heads, ledger, own, datetime.now(UTC), run.id)
        if removes := any(line.removes for line in judged):
            from engine.retention.pruning import prune

            problems += prune(results, judged, ledger)
    with _as_warnings(context) as problems:
        outputs = [step.out for step in run.steps if step.out]
        has_worked = any(step.status not in ("cached", "skipped") for step in run.steps)
        problems += keep_up(context.cache, rules.cache, outputs=outputs, has_worked=has_worked)
    return removes


@contextmanager
def _as_warnings(context: Context) -> Iterator[list[str]]:
    """Tidying up never fails a run."""
    problems: list[str] = []
    try:
        yield problems
    except Exception as error:
        problems.append(describe(error) if isinstance(error, OSError) else repr(error))
    if problems:
        more = f", and {len(problems) - 1:,} more" if problems[1:] else ""
        context.observer.warned(f"retention is incomplete: {problems[0]}{more}")
