"""Work for an executor, and what comes back. Both can be pickled, to run on another host."""

from typing import Any, Protocol

from msgspec import Struct, field

from engine.execute.action import Action
from engine.execute.context import Context
from engine.execute.products import Product
from engine.plan.step import Step
from engine.results.records import Capture, StepRecord, StepStatus
from engine.store.build_log import LogEntry


class Task(Struct):
    step: Step
    products: dict[str, Product]
    """Of the steps that it needs, or comes after."""
    why: list[str]
    """Given where the step runs whatever the cache holds."""
    pinned: dict[str, Any] | None
    """What its moving names stand for. None if a worker has yet to find that out."""
    key: str
    """Given where it is known already, and another step could have the same."""
    lineage: list[StepRecord] = field(default_factory=list)


class Job(Struct):
    """One step, or the steps of one group."""

    action: Action
    tasks: list[Task]

    @property
    def id(self) -> str:
        return self.tasks[0].step.id


class Outcome(Struct):
    record: StepRecord
    product: Product
    log_entry: LogEntry | None = None
    captures: list[Capture] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    regressed: bool = False


def not_run(step: Step, status: StepStatus, why: list[str], error: str = "") -> Outcome:
    record = StepRecord(step.id, status, step.action, step.needs, why, error)
    return Outcome(record, Product(status, step.matrix))


class Executor(Protocol):
    """Runs jobs somewhere else than in this process."""

    capacity: int
    """How many jobs it takes at once. They claim nothing of this machine."""

    def takes(self, job: Job, context: Context) -> bool: ...

    def perform(self, job: Job, context: Context) -> list[Outcome]:
        """Blocks until the job has ended. It is called on a thread for each job."""

    def cancel(self) -> None:
        """Ends every job under way, so that each `perform` soon returns."""
