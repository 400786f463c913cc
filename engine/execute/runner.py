"""Runs a graph: settles what the cache can, and hands the rest to workers as the schedule allows."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cached_property, partial
from queue import SimpleQueue

from engine import host
from engine.errors import describe, legible
from engine.execute.context import Context
from engine.execute.failures import Cancelled
from engine.execute.jobs import Executor, Job, Outcome, Task, not_run
from engine.execute.lookup import Actions, decide
from engine.execute.products import Product
from engine.execute.schedule import Claim, Progress, Queue
from engine.plan.graph import chain_lengths, reach
from engine.plan.step import Step
from engine.results.records import RunStatus, StepRecord

_UNKNOWN_SECONDS = 1.0


class Runner:
    def __init__(
        self, steps: list[Step], actions: Actions, context: Context, executor: Executor | None = None
    ) -> None:
        """`steps` come after those that they wait for."""
        self.records: dict[str, StepRecord] = {}
        self.products: dict[str, Product] = {}
        self.learnt = False
        """Whether the memory of steps has changed."""
        self._ordered = steps
        self._steps = {step.id: step for step in steps}
        self._actions = actions
        self._context = context
        self._executor = executor
        self._progress = Progress({step.id: step.waits_for for step in steps})
        self._here: Queue[Job] = Queue(
            context.options.cpus, host.usable_memory() if any(s.memory for s in steps) else 0
        )
        self._elsewhere: Queue[Job] = Queue(executor.capacity if executor else 0, 0)
        self._events: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._work: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads = 0
        self._undecided = Counter(step.group for step in steps if step.group)
        self._grouped: dict[str, list[Task]] = defaultdict(list)
        self._building: dict[str, str] = {}
        self._twins: dict[str, list[Step]] = {}
        self._failed_keys: dict[tuple[str, float | None, int], StepRecord] = {}
        self._began = time.monotonic()
        self._failed = self._regressed = False
        self._gave_up = ""

    def interrupt(self) -> None:
        """Safe in a signal handler. A second call skips the grace period."""
        supervisor = self._context.supervisor
        supervisor.hurry = supervisor.stopping.is_set()
        supervisor.stopping.set()
        self._events.put(partial(self._give_up, "the run was interrupted"))

    @property
    def status(self) -> RunStatus:
        if self._context.supervisor.stopping.is_set():
            return "cancelled"
        return "failed" if self._failed else "regressed" if self._regressed else "passed"

    def run(self) -> None:
        last = self._context.memory.steps
        self._context.cache.hold_keys(last[step_id].key for step_id in self._steps if step_id in last)
        try:
            while True:
                # Even looking in the cache would disturb a step that has the machine to itself.
                while self._progress.ready and not self._here.is_exclusive:
                    self._decide(self._steps[self._progress.ready.popleft()])
                self._start_jobs()
                if self._here.running or self._elsewhere.running:
                    self._events.get()()
                elif not self._progress.ready:
                    return
        except BaseException:
            self._context.supervisor.stopping.set()
            self._cancel_running()
            raise
        finally:
            for _ in range(self._threads):
                self._work.put(None)

    def _is_given_up(self, step: Step) -> bool:
        return self._context.supervisor.stopping.is_set() or bool(self._gave_up and not step.always)

    def _decide(self, step: Step) -> None:
        action = self._actions(step.action)
        try:
            if self._is_given_up(step) and not step.skipped:
                raise Cancelled
            decision = decide(step, action, self.products, self._context)
        except Cancelled:
            decision = self._not_started(step)
        tasks = []
        if isinstance(decision, Outcome):
            self._finish(decision)
        else:
            task, key = decision
            if not key or self._is_first_with(key, step):
                tasks = [task]
        if step.group:
            self._grouped[step.group] += tasks
            self._undecided[step.group] -= 1
            tasks = (
                [] if self._undecided[step.group] else self._in_written_order(self._grouped.pop(step.group))
            )
        if tasks:
            self._enqueue(Job(action, tasks))

    def _in_written_order(self, tasks: list[Task]) -> list[Task]:
        return sorted(tasks, key=lambda task: task.step.rank)

    def _not_started(self, step: Step) -> Outcome:
        failed = next((i for i in step.needs if self.products[i].status in ("failed", "blocked")), None)
        if failed:
            return not_run(step, "blocked", [f"{failed} did not succeed"])
        return not_run(step, "cancelled", [self._gave_up or "the run was interrupted"])

    def _is_first_with(self, key: str, step: Step) -> bool:
        """Steps with one key run once. The others wait for the first, and share its fate on equal terms."""
        if failure := self._failed_keys.get((key, step.timeout, step.retries)):
            outcome = not_run(step, "failed", [f"it is the same step as {failure.id}"], failure.error)
            outcome.record.log = failure.log
            self._finish(outcome)
        elif key in self._twins:
            self._twins[key].append(step)
        else:
            self._twins[key], self._building[step.id] = [], key
            return True
        return False

    @cached_property
    def _priorities(self) -> dict[str, float]:
        last = self._context.memory.steps
        return chain_lengths(self._ordered, lambda i: last[i].seconds if i in last else _UNKNOWN_SECONDS)

    def _enqueue(self, job: Job) -> None:
        steps = [task.step for task in job.tasks]
        locks = tuple({name for step in steps for name in step.locks})
        if job.action.exclusive:
            for task in job.tasks:
                ancestors = reach(task.step.needs, lambda step_id: self._steps[step_id].needs)
                task.lineage = [self.records[step_id] for step_id in sorted(ancestors)]
        # Measurements keep the order in which they are written, whatever they took last time.
        priority = -steps[0].rank if job.action.exclusive else self._priorities[job.id]
        if self._executor and not job.action.local and self._executor.takes(job, self._context):
            self._elsewhere.add(job, Claim(locks=locks), priority)
        else:
            cpus, memory = max(step.cpus for step in steps), max(step.memory for step in steps)
            self._here.add(job, Claim(cpus, memory, locks, job.action.exclusive), priority)

    def _start_jobs(self) -> None:
        for queue in (self._here, self._elsewhere) if self._executor else (self._here,):
            for job, claim in queue.start():
                if self._threads < self._here.running + self._elsewhere.running:
                    self._threads += 1
                    threading.Thread(target=self._serve, daemon=True).start()
                self._work.put(partial(self._perform, job, queue, claim))

    def _serve(self) -> None:
        while work := self._work.get():
            work()

    def _perform(self, job: Job, queue: Queue[Job], claim: Claim) -> None:
        """On a worker's thread."""
        try:
            from engine.execute.worker import perform

            elsewhere = self._executor if queue is self._elsewhere else None
            outcomes = elsewhere.perform(job, self._context) if elsewhere else perform(job, self._context)
        except BaseException:
            import traceback

            # A fault in one action, even a library's panic, must neither hang the run nor cost its results.
            problem = self._context.secrets.mask(f"an error within flow itself\n{traceback.format_exc()}")
            outcomes = [not_run(task.step, "failed", [], problem) for task in job.tasks]
        self._events.put(partial(self._job_ended, queue, claim, outcomes))

    def _job_ended(self, queue: Queue[Job], claim: Claim, outcomes: list[Outcome]) -> None:
        queue.release(claim)
        for outcome in outcomes:
            step = self._steps[outcome.record.id]
            if not step.cache or step.dir is not None or step.paths:
                self._context.sources.forget()
            self._finish(outcome)

    def _finish(self, outcome: Outcome) -> None:
        record, context = outcome.record, self._context
        step = self._steps[record.id]
        if step.publish and outcome.product.succeeded and context.options.publish:
            self._publish(step, outcome)
        if record.status != "cached":
            # They may quote a path or a variable, and one stray byte would make the run's record unwritable.
            record.why, record.error = [legible(reason) for reason in record.why], legible(record.error)
            record.started = round(time.monotonic() - self._began - record.seconds, 4)
        self.records[step.id], self.products[step.id] = record, outcome.product
        if outcome.remembered:
            context.memory.steps[step.id], self.learnt = outcome.remembered, True
        if context.remote and outcome.product.record and step.cache and self._actions(step.action).cached:
            context.remote.offer(outcome.product.record)
        context.run.steps.append(record)
        context.run.captures += outcome.captures
        self._regressed |= outcome.regressed
        record.allowed_failure = record.status == "failed" and step.allow_failure
        is_failure = record.status == "failed" and not step.allow_failure
        self._failed |= is_failure or (record.status == "cancelled" and not self._gave_up)
        if is_failure or outcome.regressed or context.run.status == "running":
            context.run.status = self.status
        context.observer.finished(record)
        for warning in outcome.warnings:
            context.observer.warned(legible(f"{step.id}: {warning}"))
        self._progress.finished(step.id)
        if key := self._building.pop(step.id, None):
            if record.status == "failed":
                self._failed_keys[key, step.timeout, step.retries] = record
            self._progress.ready.extend(twin.id for twin in self._twins.pop(key))
        if is_failure and context.options.fail_fast and not self._gave_up:
            self._give_up(f"--fail-fast, after {step.id} failed")

    def _publish(self, step: Step, outcome: Outcome) -> None:
        from engine.execute.scratch import copy_writable
        from engine.results.publishing import publish

        if outcome.product.record and not outcome.product.record.movable:
            outcome.warnings.append(
                f"published/{step.publish} holds paths into the cache, which may be cleared"
            )
        fill = partial(
            copy_writable, outcome.product.out, check_stopped=self._context.supervisor.check_stopped
        )
        try:
            publish(self._context.results, step.publish, fill)
        except Cancelled:
            outcome.record.status, outcome.record.why = "cancelled", ["it was not published"]
            outcome.product = Product("cancelled", step.matrix)
        except OSError as error:
            outcome.record.status, outcome.record.error = "failed", f"cannot publish: {describe(error)}"
            outcome.product = Product("failed", step.matrix)

    def _give_up(self, reason: str) -> None:
        self._gave_up = self._gave_up or reason
        self._cancel_running()
        for job in (*self._here.drain(), *self._elsewhere.drain()):
            if not self._is_given_up(job.tasks[0].step):
                self._enqueue(job)
                continue
            for task in job.tasks:
                self._finish(not_run(task.step, "cancelled", [self._gave_up]))

    def _cancel_running(self) -> None:
        self._context.supervisor.cancel_running()
        if self._executor:
            self._executor.cancel()
