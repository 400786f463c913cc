"""Reads a workflow's retention, and applies it after a run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from engine.errors import describe
from engine.execute.context import Context
from engine.plan.planner import Planner
from engine.plan.settings import count
from engine.quantities import parse_duration, parse_size
from engine.retention import policy
from engine.retention.marks import hold_until_exit
from engine.retention.upkeep import keep_up_cache, keep_up_results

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
    run, removed = context.run, False
    with _as_warnings(context) as problems:
        hold_until_exit(str(context.results.run_folder(run.id)))
        removed = keep_up_results(context.results, run, rules, problems)
    with _as_warnings(context) as problems:
        keep_up_cache(context.cache, run, rules.cache, problems)
    return removed


@contextmanager
def _as_warnings(context: Context) -> Iterator[list[str]]:
    """Tidying up never fails a run."""
    problems: list[str] = []
    try:
        yield problems
    except Exception as error:
        problems.append(describe(error))
    if problems:
        more = f", and {len(problems) - 1:,} more" if problems[1:] else ""
        context.observer.warned(f"retention is incomplete: {problems[0]}{more}")
