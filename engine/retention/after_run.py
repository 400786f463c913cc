"""Reads a workflow's retention, and applies it after a run."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from engine.errors import legible
from engine.execute.context import Context
from engine.plan.planner import Planner
from engine.plan.settings import count
from engine.quantities import parse_duration, parse_size
from engine.results.captures import drop_notes
from engine.results.folder import Results
from engine.results.records import Origin
from engine.retention import policy
from engine.retention.marks import hold_until_exit
from engine.retention.remarks import Remarks
from engine.retention.upkeep import keep_up_cache, keep_up_leftovers, keep_up_results
from engine.spec.workflow import Workflow
from engine.store.digests import digest_bytes
from engine.store.leases import EndedJobs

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


def origin_of(workflow: Workflow, results: Results) -> Origin:
    return Origin(
        named=bool(workflow.data.get("name")),
        place=legible(os.path.relpath(workflow.file, results.root)),
        steps=digest_bytes(repr(workflow.data.get("steps")).encode()),
    )


def apply(policies: Policies, context: Context, ended_jobs: EndedJobs) -> bool:
    """The run's record is saved, and it still holds its entries. Returns whether results were removed."""
    rules = msgspec.convert(policies, policy.Policies)
    run, results, remarks, removed = context.run, context.results, Remarks(), False
    with _as_problem(remarks):
        hold_until_exit(str(results.run_folder(run.id)))
        drop_notes(results, run)
        removed = keep_up_results(results, run, rules, remarks)
        keep_up_leftovers(results, remarks)
    with _as_problem(remarks):
        keep_up_cache(context.cache, run, rules.cache, remarks, ended_jobs)
    for warning in remarks.warnings():
        context.observer.warned(warning)
    return removed


@contextmanager
def _as_problem(remarks: Remarks) -> Iterator[None]:
    """Tidying up never fails a run."""
    try:
        yield
    except Exception as error:
        remarks.problems.append(error)
