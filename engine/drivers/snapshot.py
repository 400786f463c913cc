"""What a run keeps of its workflow, so that it can be reproduced after the files have changed."""

from engine.drivers.planning import Plan
from engine.execute.context import Context


def save(plan: Plan, context: Context) -> None:
    """Called before the first step of a run that measures."""
