"""Takes each job from the cache's last look, through Slurm, to its steps' outcomes."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress

from msgspec import Struct, structs

from engine import host
from engine.errors import FlowError, describe
from engine.execute.context import Context, flow_command
from engine.execute.failures import Cancelled
from engine.execute.identity import Identity, identify
from engine.execute.jobs import Job, Outcome, Task, not_run
from engine.execute.lookup import found_in_cache
from engine.execute.slurm import requests
from engine.execute.slurm.controller import PATIENCE_SECONDS, Controller, Ticket
from engine.execute.slurm.endings import Mishap, judge
from engine.execute.slurm.mailbox import OUTPUT, Mailbox, Order, Result, await_file
from engine.files import file_name
from engine.plan.graph import reach
from engine.quantities import spell_duration
from engine.results.logs import tail
from engine.store import locks
from engine.store.cache import KEY_IN_NAME, Cache, Record
from engine.store.leases import JobLease, Lease

_RETRIES_AFTER_A_LOSS = 2
_CANCEL_SECONDS = 45.0
"""More than Slurm's default KillWait."""
_QUIET_SECONDS = 5.0
_OUTPUT_LINES = 20


class Settings(Struct, kw_only=True):
    capacity: int
    file_delay: float
    """How long a file may take to show on another host."""
    usual_partition: str | None
    variables: Mapping[str, str]


class _Attempt(Struct):
    """One submission of a job."""

    job: Job
    ticket: Ticket
    mailbox: Mailbox
    result: Result | None = None
    started: float | None = None
    why: dict[str, list[str]] = {}


class SlurmExecutor:
    def __init__(self, context: Context, settings: Settings) -> None:
        self.capacity = settings.capacity
        self._context = context
        self._settings = settings
        self._controller = Controller(
            settings.variables, context.observer.warned, lambda: context.supervisor.hurry
        )
        self._owner = Lease(context.cache.root / "leases")
        self._cancellations = 0
        self._survivors: list[str] = []
        self._platforms = {host.platform()}
        self._benchmark_hosts: set[str] = set()
        self._guard = threading.Lock()

    def takes(self, job: Job, context: Context) -> bool:
        # A block that is wrong fails its step, in `perform`.
        with suppress(FlowError):
            last = None if job.action.exclusive else context.memory.steps.get(job.id)
            return not all(
                requests.stays_local(task, last, self._settings.usual_partition) for task in job.tasks
            )
        return True

    def perform(self, job: Job, context: Context) -> list[Outcome]:
        cancellations = self._cancellations

        def check_wanted() -> None:
            context.supervisor.check_stopped()
            if cancellations != self._cancellations:
                raise Cancelled

        try:
            options = requests.sbatch_options(job)
            with ExitStack() as held:
                found = self._look_up(job, held, check_wanted)
                if isinstance(found, Outcome):
                    return [found]
                return self._run(job, options, found, check_wanted)
        except Cancelled:
            return [not_run(task.step, "cancelled", []) for task in job.tasks]
        except (FlowError, OSError) as error:
            problem = context.secrets.mask(describe(error) if isinstance(error, OSError) else str(error))
            return [not_run(task.step, "failed", task.why, problem) for task in job.tasks]

    def cancel(self) -> None:
        self._cancellations += 1
        self._controller.cancel_all()

    def close(self) -> None:
        self._controller.close()
        self._owner.release()
        if ids := " ".join(sorted(self._survivors, key=int)):
            self._context.observer.warned(
                f"Slurm has not confirmed the end of these jobs: {ids}. The next run cancels them again"
            )

    def _look_up(self, job: Job, held: ExitStack, check_wanted: Callable[[], None]) -> Outcome | list[str]:
        """What another run or the shared cache has needs no node. Or else, what the shared cache says."""
        context, task = self._context, job.tasks[0]
        if task.why or len(job.tasks) > 1 or not (identity := self._identity_here(task, job)):
            return []
        told = False

        def pause() -> None:
            nonlocal told
            if not told:
                told = True
                context.observer.waiting(job.id, "another run, which is building it")
            context.supervisor.stopping.wait(0.25)
            check_wanted()

        def cached() -> Record | str:
            return context.cache.lookup(identity.key, lambda: identity.host_paths(context))

        # The key's own lock is for the node to take.
        held.enter_context(locks.exclusive(context.cache.lock(f"job-{identity.key}"), pause))
        found, refusal, why = cached(), "", []
        if isinstance(found, str) and context.remote:
            with locks.exclusive(context.cache.lock(identity.key), pause):
                refusal = context.remote.fetch(identity.key, identity.host_paths(context), job.id)
            found, why = cached(), ["from the shared cache"]
        if isinstance(found, str):
            return [refusal] if refusal else []
        outcome = found_in_cache(task.step, job.action, found, identity, task.products, context)
        outcome.record.why = why
        return outcome

    def _identity_here(self, task: Task, job: Job) -> Identity | None:
        # It may need a tool that only the nodes have.
        with suppress(FlowError):
            return identify(task.step, job.action, task.products, self._context, task.pinned or {})
        return None

    def _run(
        self, job: Job, options: list[str], notes: list[str], check_wanted: Callable[[], None]
    ) -> list[Outcome]:
        for retries_left in reversed(range(_RETRIES_AFTER_A_LOSS + 1)):
            lease = JobLease.create(self._owner)
            with self._controller.ticket(lease.job_folder) as ticket:
                attempt = _Attempt(job, ticket, Mailbox(lease.job_folder))
                try:
                    check_wanted()
                    lease.hold(_needed(job, self._context.cache))
                    attempt.mailbox.place(self._order(job))
                    command = [*flow_command("engine.execute.slurm.node"), str(lease.job_folder)]
                    self._controller.submit(ticket, options, command)
                    if not ticket.id:
                        raise Cancelled
                    self._follow(attempt, notes)
                    outcomes, mishap = self._conclude(attempt, notes)
                finally:
                    attempt.mailbox.withdraw()
                    if ticket.id and not ticket.is_over:
                        self._survivors.append(ticket.id)
                    else:
                        lease.release()
            if not (mishap and mishap.is_worth_retrying and retries_left and not ticket.is_unwanted):
                return outcomes
            self._context.observer.warned(f"{job.id}: {_named(ticket)} {mishap.what}; it is submitted again")
        raise AssertionError

    def _order(self, job: Job) -> Order:
        context = self._context
        return Order(
            job,
            # `-j` shares out this host.
            structs.replace(context.options, cpus=requests.cpus_of(job)),
            # Or the orders of a run would grow with its square.
            structs.replace(context.run, steps=[], captures=[], warnings=[]),
            os.getcwd(),
            self._settings.file_delay,
        )

    def _follow(self, attempt: _Attempt, notes: list[str]) -> None:
        """Until Slurm says that the job has ended, or it is no use waiting."""
        ticket, controller, context = attempt.ticket, self._controller, self._context
        submitted, deadline, has_told = time.monotonic(), float("inf"), False
        while not ticket.is_over:
            now = time.monotonic()
            if ticket.is_unwanted:
                attempt.mailbox.withdraw()
                deadline = min(deadline, now + _CANCEL_SECONDS)
                if context.supervisor.hurry:
                    deadline = min(deadline, now + 1)
            if now > deadline or controller.is_lost:
                return
            self._read_messages(attempt, notes)
            if attempt.result or ticket.is_unwanted:
                controller.ask_soon()
            status = ticket.status
            if not has_told and status and status.state == "PENDING" and now - submitted > _QUIET_SECONDS:
                has_told = attempt.started is None
                if has_told:
                    context.observer.waiting(attempt.job.id, f"a node: job {ticket.id}, {status.reason}")
            ticket.changed.wait(min(1.0, 0.05 + (now - (attempt.started or submitted)) / 50))
            ticket.changed.clear()

    def _read_messages(self, attempt: _Attempt, notes: list[str]) -> None:
        for message in attempt.mailbox.receive():
            if isinstance(message, Result):
                attempt.result = message
            elif message.method == "started":
                step_id, why, log = message.arguments
                attempt.started, attempt.why[step_id] = attempt.started or time.monotonic(), [*why, *notes]
                self._context.observer.started(step_id, attempt.why[step_id], log)
            else:
                getattr(self._context.observer, message.method)(*message.arguments)

    def _conclude(self, attempt: _Attempt, notes: list[str]) -> tuple[list[Outcome], Mishap | None]:
        ticket, context = attempt.ticket, self._context
        state = ticket.status.state if ticket.status and ticket.status.has_ended else ""
        delay = self._settings.file_delay
        deadline = time.monotonic() + {"COMPLETED": delay, "FAILED": min(delay, 3)}.get(state, 0)
        self._read_messages(attempt, notes)
        while not (attempt.result or ticket.is_unwanted) and time.monotonic() < deadline:
            time.sleep(0.2)
            self._read_messages(attempt, notes)

        result, output = attempt.result, tail(attempt.mailbox.folder / OUTPUT, _OUTPUT_LINES)
        mishap = judge(state, result, output)
        if mishap and ticket.is_unwanted:
            mishap = Mishap("cancelled", "was cancelled")
        elif mishap and not ticket.is_over:
            silence = f"Slurm has not answered for {spell_duration(PATIENCE_SECONDS)}"
            mishap = Mishap("failed", f"is given up: {silence}")
        if mishap or not result:
            assert mishap
            context.cache.made_rubbish = True
            outcomes = [self._unfinished(attempt, task, mishap, output) for task in attempt.job.tasks]
            for outcome, own in zip(outcomes, result.outcomes if result else (), strict=False):
                outcome.captures = own.captures
        else:
            outcomes = self._accept(attempt.job, result)
        for outcome in outcomes:
            record = outcome.record
            record.why = (
                record.why if record.status == "cancelled" else attempt.why.get(record.id, record.why)
            )
            record.job, record.node = ticket.id, ticket.status.node if ticket.status else ""
        return outcomes, mishap

    def _unfinished(self, attempt: _Attempt, task: Task, mishap: Mishap, output: list[str]) -> Outcome:
        context, problem = self._context, f"{_named(attempt.ticket)} {mishap.what}"
        if mishap.status == "cancelled":
            outcome = not_run(task.step, "cancelled", [problem])
            if not attempt.ticket.is_unwanted:
                outcome.warnings.append(f"{problem}, and not by flow")
        else:
            outcome = not_run(task.step, "failed", task.why, str(FlowError(problem, mishap.hint)))
        log = context.logs / f"{file_name(task.step.id)}.log"
        if output:
            with suppress(OSError), log.open("a", encoding="utf-8") as file:
                file.writelines(f"{context.secrets.mask(line)}\n" for line in output)
        outcome.record.log = f"logs/{log.name}" if log.exists() else None
        outcome.record.seconds = round(time.monotonic() - attempt.started, 4) if attempt.started else 0.0
        return outcome

    def _accept(self, job: Job, result: Result) -> list[Outcome]:
        context, cache, delay = self._context, self._context.cache, self._settings.file_delay
        for name in result.held:
            cache.hold(name)
        cache.made_rubbish |= result.made_rubbish
        for record in filter(None, (outcome.product.record for outcome in result.outcomes)):
            for path in (f"{cache.records}/{record.entry}", cache.out(record.entry)):
                if not await_file(path, delay):
                    hint = "if the file system is that slow, raise $FLOW_SLURM_FILE_DELAY"
                    raise FlowError(f"this host does not see {path}, which the job wrote", hint)
            cache.used[record.entry] = record
        for record in result.made:
            cache.point(record)
        with self._guard:
            if job.action.exclusive:
                self._benchmark_hosts.add(result.host)
                context.run.host = min(self._benchmark_hosts)
            if result.platform not in self._platforms:
                self._platforms.add(result.platform)
                context.observer.warned(
                    f"a node is {result.platform} and this host is {host.platform()}, so only a job can find"
                    " what that node built, and nothing of it comes from the shared cache"
                )
        return result.outcomes


def _needed(job: Job, cache: Cache) -> set[str]:
    """Its dependencies, and what those refer to."""

    def referred(entry: str) -> Iterable[str]:
        record = cache.used.get(entry) or cache.record(entry)
        return record.refers_to if record else ()

    records = [product.record for task in job.tasks for product in task.products.values() if product.record]
    return {entry[:KEY_IN_NAME] for entry in reach((record.entry for record in records), referred)}


def _named(ticket: Ticket) -> str:
    node = f" on {ticket.status.node}" if ticket.status and ticket.status.node else ""
    return f"Slurm job {ticket.id}{node}"
