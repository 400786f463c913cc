"""Performs a job on this host: takes its locks, looks in the cache once more, and runs its attempts."""

import os
from contextlib import ExitStack

from engine.errors import USERS_ERRORS, FlowError
from engine.execute.context import Context
from engine.execute.failures import Cancelled
from engine.execute.jobs import Job, Outcome
from engine.execute.member import Member, as_failure
from engine.execute.processes import Tree
from engine.store import locks
from engine.store.digests import digest_bytes


def perform(job: Job, context: Context) -> list[Outcome]:
    members = [Member(task, job, context) for task in job.tasks]
    try:
        with ExitStack() as held:
            _perform(job, members, context, held)
    except (Cancelled, *USERS_ERRORS) as error:
        for member in members:
            member.outcome = member.outcome or member.ended_by(error)
    return [member.finish() for member in members]


def _perform(job: Job, members: list[Member], context: Context, held: ExitStack) -> None:
    cache, first = context.cache, members[0]
    for member in members:
        member.open()
    if first.is_cached:
        held.enter_context(
            locks.exclusive(
                cache.lock(first.identity.key), first.waiting("another run, which is building it")
            )
        )
        if first.look_up():
            return
    names = {name: f"the lock '{name}'" for member in members for name in member.step.locks}
    names |= {context.own_folder("work", m.step.id): "its work folder" for m in members if m.step.uses_work}
    for name in sorted(names.keys() - os.environ.get(locks.NAMES_HELD, "").splitlines()):
        held.enter_context(
            locks.exclusive(cache.lock(f"named-{digest_bytes(name.encode())}"), first.waiting(names[name]))
        )
    alone = job.action.exclusive
    user = "another flow or an upload" if context.remote else "another flow"
    pause = first.waiting(f"the machine, which {user} is using" if alone else "another flow's measurement")
    hold = held.enter_context(context.machine.hold(pause, alone=alone))

    for member in members:
        member.start()
    retries = min(member.step.retries for member in members)
    timeouts = [member.step.timeout or 0 for member in members]
    for attempt in range(retries + 1):
        with context.supervisor.tree(sum(timeouts) if all(timeouts) else None) as tree:
            failures = _attempt(job, members, tree, hold)
        if not any(failures):
            return
        if attempt < retries:
            for member, failure in zip(members, failures, strict=True):
                member.prepare_retry(failure, f"try {attempt + 2} of {retries + 1}")


def _attempt(job: Job, members: list[Member], tree: Tree, hold: locks.Hold) -> list[FlowError | None]:
    spaces = [member.workspace(tree, hold) for member in members]
    try:
        for space in spaces:
            space.fill_scratch()
        if len(spaces) > 1 or members[0].step.group:
            job.action.perform_together(spaces)
        else:
            job.action.perform(spaces[0])
    except USERS_ERRORS as error:
        for space in spaces:
            space.failure = space.failure or as_failure(error)
    for member, space in zip(members, spaces, strict=True):
        try:
            if not space.failure:
                member.succeed(space)
        except USERS_ERRORS as error:
            space.failure = as_failure(error)
        if space.failure:
            member.outcome = member.ended_by(space.failure)
    return [space.failure for space in spaces]
