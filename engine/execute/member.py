"""One step's way through a job: from its key, through its attempts, to its record."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from engine.errors import USERS_ERRORS, FlowError, describe, legible
from engine.execute.context import Context
from engine.execute.failures import StepFailure
from engine.execute.identity import Identity, identify, make_product, reasons
from engine.execute.jobs import Job, Outcome, Task, not_run
from engine.execute.logs import Log
from engine.execute.lookup import found_in_cache, remembered
from engine.execute.processes import Tree
from engine.execute.scratch import Scratch
from engine.execute.sealing import LeakedSecret, seal
from engine.execute.workspace import Workspace
from engine.files import file_name, open_up, remove_tree
from engine.results.records import StepRecord
from engine.store import locks
from engine.store.cache import ALTERED, Record

_LOCK_POLL_SECONDS = 0.02
_QUIET_WAIT_SECONDS = 0.2


def as_failure(error: Exception) -> FlowError:
    return error if isinstance(error, FlowError) else StepFailure(describe(error))


class Member:
    identity: Identity

    def __init__(self, task: Task, job: Job, context: Context) -> None:
        self.step = task.step
        self.outcome: Outcome | None = None
        self.is_cached = self.step.cache and job.action.cached
        self._task = task
        self._action = job.action
        self._context = context
        self._why = task.why
        self._pinned: dict[str, Any] = task.pinned or {}
        self._log: Log | None = None
        self._scratch: Scratch | None = None
        self._spaces: list[Workspace] = []
        self._identified = self._repairing = False
        self._started: float | None = None

    def open(self) -> None:
        context = self._context
        self._log = Log(context.logs / f"{file_name(self.step.id)}.log", context.secrets)
        self._scratch = Scratch(context.cache, context.own_folder("scratch", self.step.id))
        if self._action.fetches and self._task.pinned is None:
            self._scratch.create()
            self._pinned = self._pin()
        self.identity = identify(
            self.step, self._action, self._task.products, context, self._pinned, fresh=True
        )
        self._identified = True

    def _pin(self) -> dict[str, Any]:
        for tries_left in reversed(range(self.step.retries + 1)):
            with self._context.machine.hold(self.waiting("another flow's measurement"), alone=False) as hold:
                try:
                    with self._context.supervisor.tree(self.step.timeout) as tree:
                        return self._action.pin(self._bare_workspace(tree, hold))
                except FlowError:
                    if not tries_left:
                        raise
        raise AssertionError

    def waiting(self, for_what: str) -> Callable[[], None]:
        polls = 0

        def pause() -> None:
            nonlocal polls
            polls += 1
            if polls == round(_QUIET_WAIT_SECONDS / _LOCK_POLL_SECONDS):
                self._context.observer.waiting(self.step.id, for_what)
            # A long wait must not disturb the measurement that it is for.
            self._context.supervisor.stopping.wait(_LOCK_POLL_SECONDS * (1 if polls < 100 else 10))
            self._context.supervisor.check_stopped()

        return pause

    def look_up(self) -> bool:
        """Another run may have built it meanwhile."""
        context, identity = self._context, self.identity
        if self._why:
            return False
        found = context.cache.lookup(identity.key, context.checkout_paths)
        refusal, self._repairing = "", found == ALTERED
        is_local = not isinstance(found, str)
        if context.remote and not is_local:
            refusal = context.remote.fetch(identity.key, context.checkout_paths, self.step.id)
            found = context.cache.lookup(identity.key, context.checkout_paths)
        if isinstance(found, str):
            self._why = [*reasons(self.step, identity, found, context), *filter(None, [refusal])]
            return False
        self.outcome = found_in_cache(self.step, self._action, found, identity, self._task.products, context)
        self.outcome.record.why = [] if is_local else ["from the shared cache"]
        return True

    def start(self) -> None:
        assert self._log
        self._started = time.monotonic()
        if self.step.uses_work:
            self._context.cache.claim_folder(self._context.own_folder("work", self.step.id))
        self._context.observer.started(self.step.id, self._why, self._log.path)

    def _bare_workspace(self, tree: Tree, hold: locks.Hold) -> Workspace:
        assert self._log and self._scratch
        space = Workspace(self.step, self._task.products, self._context, self._log, tree, hold, self._scratch)
        self._spaces.append(space)
        return space

    def workspace(self, tree: Tree, hold: locks.Hold) -> Workspace:
        space = self._bare_workspace(tree, hold)
        space.folders.create()
        space.out = Path(self._context.cache.out(self._context.cache.allocate(self.identity.key)))
        space.files, space.cached, space.lineage = self.identity.files, self.is_cached, self._task.lineage
        space.pinned, space.repairing = self._pinned, self._repairing
        return space

    def prepare_retry(self, failure: FlowError | None, note: str) -> None:
        assert self._log
        problem = failure.problem if failure else "another step of its group failed"
        self._log.write(f"flow: {problem}; {note}\n")
        warning = self._context.secrets.mask(f"{self.step.id}: {problem}; {note}")
        self._context.observer.warned(legible(warning))
        if failure:
            remove_tree(self._spaces[-1].out)
        self.outcome = None

    def succeed(self, space: Workspace) -> None:
        context, cache, identity = self._context, self._context.cache, self.identity
        record, distrust = seal(space, identity, fetched=self._action.fetches)
        if distrust:
            space.warnings.append(f"{distrust}, so its output is not cached")
            cache.made_rubbish = True
        current = None if self.is_cached else cache.lookup(identity.key, context.checkout_paths)
        if isinstance(current, Record) and _same_output(current, record):
            # Or every run would leave another copy behind.
            remove_tree(space.out)
            record = current
        else:
            record.has_log = self.is_cached and self._keep_log(record)
            cache.save(record)
            if not distrust:
                cache.point(record)
            cache.used[record.entry] = record
        product = make_product(self.step, "ran", self._action, record, identity, self._task.products, context)
        entry = StepRecord(
            self.step.id,
            "ran",
            self.step.action,
            self.step.needs,
            out=product.out,
            values=record.values,
            summary=record.summary,
        )
        self.outcome = Outcome(entry, product)

    def _keep_log(self, record: Record) -> bool:
        """A hit can then show how the entry was made, after its run has gone."""
        assert self._log
        source, target = self._log.path, self._context.cache.log(record.entry)
        if not os.stat(source).st_size and not self._context.secrets:
            return False
        with suppress(OSError):
            remove_tree(target)
            try:
                os.link(source, target)
            except OSError:
                _copy_end(source, target)
            return True
        return False

    def ended_by(self, error: BaseException) -> Outcome:
        self._context.cache.made_rubbish = True
        if not isinstance(error, USERS_ERRORS):
            return not_run(self.step, "cancelled", [])
        failure = as_failure(error)
        if self._spaces and isinstance(failure, LeakedSecret):
            remove_tree(self._spaces[-1].out)
            remove_tree(self._spaces[-1].folders.root)
        elif self._spaces and not failure.hint and type(failure) is StepFailure:
            from engine.execute.hints import hint_for

            failure = StepFailure(failure.problem, hint_for(self._spaces[-1], failure.problem))
        outcome = not_run(self.step, "failed", [], legible(self._context.secrets.mask(str(failure))))
        if self._spaces and self._spaces[-1].out.exists():
            # It is kept to be looked at, and its size counts.
            open_up(str(self._spaces[-1].out))
            outcome.record.out = outcome.product.out = str(self._spaces[-1].out)
        return outcome

    def finish(self) -> Outcome:
        assert self.outcome
        outcome, record, context = self.outcome, self.outcome.record, self._context
        failed = record.status == "failed"
        if self._log and (self._log.close() or self._started is not None) and record.status != "cached":
            record.log = f"logs/{self._log.path.name}"
        elif self._log:
            remove_tree(self._log.path)
        if self._scratch:
            if failed and self._spaces:
                from engine.execute.postmortem import save_postmortem

                save_postmortem(self._spaces[-1])
            self._scratch.release(keep=failed)
        for space in self._spaces:
            outcome.captures += space.captures
        if self._spaces:
            outcome.warnings = context.secrets.mask(self._spaces[-1].warnings)
            outcome.regressed = self._spaces[-1].regressed
        record.pinned = context.secrets.mask(self._pinned)
        if record.status != "cached":
            record.why = self._why
            record.seconds = round(time.monotonic() - self._started, 4) if self._started else 0.0
            if self._identified:
                outcome.remembered = remembered(self.identity, outcome.product, record.seconds)
        return outcome


def _same_output(old: Record, new: Record) -> bool:
    return (old.digest, old.content, old.values, old.summary) == (
        new.digest,
        new.content,
        new.values,
        new.summary,
    )


def _copy_end(source: Path, target: str, size: int = 1 << 20) -> None:
    with source.open("rb") as log:
        log.seek(max(0, source.stat().st_size - size))
        Path(target).write_bytes(log.read(size))
