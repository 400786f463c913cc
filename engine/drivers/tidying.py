"""Applies a workflow's retention."""

from engine.execute.context import Context
from engine.plan.planner import Planner

Policies = dict[str, object]


def read_policies(planner: Planner) -> Policies:
    return planner.setting(["retention"]) or {}


def after_run(policies: Policies, context: Context) -> bool:
    """The run's record is saved, and it still holds its entries. Returns whether results were removed."""
    return False
