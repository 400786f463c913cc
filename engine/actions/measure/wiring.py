"""What benchmarks add to a graph. The core sees only the groups and the waits that are set here."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from engine.errors import suggest
from engine.plan.deferred import is_late
from engine.plan.graph import Steps, dependants, reach
from engine.plan.step import Step
from engine.spec.places import WorkflowError

CLOSING = ("gate", "report")


def compared_at(step: Step) -> tuple[int, str] | None:
    """The level of a benchmark's path at which it is compared, and the axis. The innermost wins."""
    if axis := step.body.get("compare"):
        levels = [level for level, segment in enumerate(step.path) if axis in dict(segment.parts)]
        if is_late(axis) or not levels:
            axes = [name for segment in step.path for name, _ in segment.parts]
            place = step.place / "measure" / "compare"
            if is_late(axis):
                raise WorkflowError(place, "`compare` must be known before anything runs")
            raise WorkflowError(place, f"the matrix has no axis '{axis}'", suggest(axis, axes, "axes"))
        return levels[-1], axis
    compared = [(level, segment.compare) for level, segment in enumerate(step.path) if segment.compare]
    return compared[-1] if compared else None


def group_variants(benchmarks: Iterable[Step], errors: list[WorkflowError]) -> None:
    """The variants of an A/B are the benchmarks whose ids differ only along the compared axis."""
    for step in benchmarks:
        try:
            compared = compared_at(step) if isinstance(step.body, dict) else None
        except WorkflowError as error:
            errors.append(error)
            continue
        if compared:
            level, axis = compared
            shown = (segment.text(axis if at == level else None) for at, segment in enumerate(step.path))
            step.group = "/".join(shown)


def connect(steps: Steps, picked: Iterable[str], tracers: Sequence[Step], *, closing: bool) -> set[str]:
    """Returns all that a run of the `picked` steps takes in. Without `closing`, no gate and no report."""
    groups: dict[str, list[Step]] = defaultdict(list)
    for step in steps.values():
        if step.action == "measure" and not step.skipped:
            if step.group:
                groups[step.group].append(step)
            if step.body.get("traceable") is not False:
                step.after = tuple(dict.fromkeys(i for tracer in tracers for i in (tracer.id, *tracer.needs)))

    def brought_in(step_id: str) -> list[str]:
        step = steps[step_id]
        return [*step.waits_for, *(variant.id for variant in groups.get(step.group, ()))]

    chosen = reach(picked, brought_in)
    for variants in groups.values():
        # They start as one, so a variant that needs another shows as a cycle.
        shared = dict.fromkeys(i for variant in variants for i in variant.waits_for)
        for variant in variants:
            variant.after = tuple(i for i in shared if i not in variant.needs)

    closers = [step for step in steps.values() if step.action in CLOSING]
    if not closing:
        return chosen - _with_followers(closers, steps)
    if any(steps[i].action == "measure" and not steps[i].skipped for i in chosen):
        chosen = reach([*chosen, *(step.id for step in closers if not step.lazy_depth)], brought_in)
    for action in CLOSING:
        own = [step for step in closers if step.action == action and not step.skipped]
        later = _with_followers(own, steps)
        for step in own:
            step.after = tuple(
                other.id
                for other in steps.values()
                if other.id in chosen
                and other.id not in later
                and (action == "report" or other.action == "measure")
            )
    return chosen


def _with_followers(first: list[Step], steps: Steps) -> set[str]:
    return reach((step.id for step in first), dependants(steps).__getitem__) if first else set()
