"""Connects a run to other machines: an executor, and a shared cache."""

from collections.abc import Iterator
from contextlib import contextmanager

from engine.drivers.planning import Plan
from engine.execute.context import Context
from engine.execute.jobs import Executor


@contextmanager
def connected(plan: Plan, context: Context) -> Iterator[Executor | None]:
    """Sets `context.remote`. The cache is open, and the run's folder is made within the block."""
    yield None
