"""Decides, for a step whose dependencies are done, whether it has to run at all. It starts no process."""

from collections.abc import Callable

from engine.errors import USERS_ERRORS, describe
from engine.execute.action import Action
from engine.execute.context import Context
from engine.execute.host_files import tool_path
from engine.execute.identity import Identity, failed_condition, identify, make_product
from engine.execute.jobs import Outcome, Task, not_run
from engine.execute.products import Product, Products, Real
from engine.plan.deferred import render
from engine.plan.step import Step
from engine.results.records import StepRecord
from engine.store.build_log import LastTime
from engine.store.cache import Record

Actions = Callable[[str], Action]


def decide(step: Step, action: Action, products: Products, context: Context) -> Outcome | tuple[Task, str]:
    """Its outcome; or else a task for a worker, with its key where another step could share that."""
    if step.skipped:
        return not_run(step, "skipped", [step.skipped])
    unfinished = [step_id for step_id in step.needs if not products[step_id].digest]
    if unfinished and not step.always and (outcome := _held_back(step, unfinished, products)):
        return outcome
    try:
        if step.conditions and (reason := failed_condition(step, products)):
            return not_run(step, "skipped", [reason])
        pinned = None
        if action.fetches:
            pinned = context.options.pins.get(step.id) or action.known_pin(
                step, render(step.body, Real(products, {})), context
            )
        why = _runs_regardless(
            step, action, [i for i in unfinished if products[i].status != "skipped"], context
        )
        key = ""
        # A tool that only the other hosts have is looked at there.
        lacks_tool = context.has_executor and not all(tool_path(step, name) for name in step.tools)
        if not why and not lacks_tool and (pinned is not None or not action.fetches):
            identity = identify(step, action, products, context, pinned or {})
            found = context.cache.lookup(identity.key, context.checkout_paths)
            if not isinstance(found, str):
                outcome = found_in_cache(step, action, found, identity, products, context)
                if pinned:
                    outcome.record.pinned = context.secrets.mask(pinned)
                return outcome
            key = identity.key
    except USERS_ERRORS as error:
        problem = describe(error)
        return not_run(step, "failed", [], context.secrets.mask(problem.encode(errors="replace").decode()))
    return Task(step, {step_id: products[step_id] for step_id in step.waits_for}, why, pinned), key


def _held_back(step: Step, unfinished: list[str], products: Products) -> Outcome | None:
    for step_id in unfinished:
        if (status := products[step_id].status) != "skipped":
            cause = f"{step_id} failed" if status == "failed" else f"{step_id} is {status}"
            return not_run(step, "cancelled" if status == "cancelled" else "blocked", [cause])
    reason = step.skipped_with(set(unfinished))
    return not_run(step, "skipped", [reason]) if reason else None


def _runs_regardless(step: Step, action: Action, failed: list[str], context: Context) -> list[str]:
    if not action.cached:
        return [f"a {step.action} step always runs"]
    if not step.cache:
        return [
            "it runs in `dir`" if step.dir is not None else "always: true" if step.always else "cache: false"
        ]
    if step.id in context.options.forced:
        return ["forced"]
    return [f"`always`, after {failed[0]} did not succeed"] if failed else []


def found_in_cache(
    step: Step, action: Action, record: Record, identity: Identity, products: Products, context: Context
) -> Outcome:
    product = make_product(step, "cached", action, record, identity, products, context)
    entry = StepRecord(
        step.id,
        "cached",
        step.action,
        step.needs,
        out=product.out,
        values=record.values,
        summary=record.summary,
    )
    if record.has_log:
        entry.log = context.cache.log(record.entry)
    last = context.memory.steps.get(step.id)
    if last and last.key == identity.key and last.digest == product.digest:
        return Outcome(entry, product)
    return Outcome(entry, product, remembered(identity, product, last.seconds if last else 0.0))


def remembered(identity: Identity, product: Product, seconds: float) -> LastTime:
    return LastTime(identity.key, identity.manifest, identity.needs, product.digest, product.values, seconds)
