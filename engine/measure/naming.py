"""What a benchmark is called in history."""

from collections.abc import Iterable

from engine.plan.deferred import is_deferred
from engine.plan.step import Step
from engine.spec.places import WorkflowError
from engine.spec.scalars import as_text


def benchmark_name(step_id: str, name: str | None = None, item: str | None = None) -> str:
    """`name` is the one that the workflow gives. Pass `item` unless `name` already tells items apart."""
    return f"{name or step_id}/{item}" if item is not None else name or step_id


def disambiguate_names(benchmarks: Iterable[Step], errors: list[WorkflowError]) -> None:
    """Benchmarks of one `name` and `series` get what differs in their ids: `suite/NAME[size=1]`.

    It takes all of a workflow's benchmarks, or two that are run on different days would share a series.
    """
    by_name: dict[tuple[str, frozenset[tuple[str, str]], bool], dict[str, list[Step]]] = {}
    for step in benchmarks:
        name, series = step.block.get("name"), step.block.get("series") or {}
        if as_text(None if is_deferred([name, series]) else name) and isinstance(series, dict):
            labels = frozenset((key, as_text(value)) for key, value in series.items() if value is not None)
            # The variants of one A/B count as one, and are told apart when they are measured.
            same = by_name.setdefault((as_text(name), labels, bool(step.group)), {})
            same.setdefault(step.group or step.id, []).append(step)
    for (name, *_), by_id in by_name.items():
        if len(by_id) > 1:
            _separate(name, by_id, errors)


def _separate(name: str, by_id: dict[str, list[Step]], errors: list[WorkflowError]) -> None:
    around = {shown: _around(shown, steps[0]) for shown, steps in by_id.items()}
    suites_differ, axes_differ = (len(set(parts)) > 1 for parts in zip(*around.values(), strict=True))
    taken: dict[tuple[str, str], Step] = {}
    for shown, steps in by_id.items():
        suite, axes = around[shown]
        suite, axes = suite if suites_differ else "", axes if axes_differ else ""
        first = taken.setdefault((suite, axes), steps[0])
        # Only running them shows whether conditions, or items, keep these two apart.
        if first is not steps[0] and not any(s.conditions or s.block.get("each") for s in (first, steps[0])):
            problem = f"{first.id} and {steps[0].id} are both named '{name}'"
            place = steps[0].place / "measure" / "name"
            errors.append(WorkflowError(place, problem, "put what differs into `name` or `series`"))
        for step in steps:
            former = step.block.get("aliases") or []
            aliases = [
                f"{suite}{alias}{axes}" if isinstance(alias, str) else alias
                for alias in (former if isinstance(former, list) else [former])
            ]
            step.body = (
                step.block
                | {"name": f"{suite}{name}{axes}"}
                | ({} if is_deferred(former) else {"aliases": aliases})
            )


def _around(shown: str, step: Step) -> tuple[str, str]:
    """What stands before and after the step's own name, in its id or its group's."""
    own = step.path[-1]
    endings = (own.text(without) for without in (None, *dict(own.parts)))
    ending = next(text for text in endings if f"/{shown}".endswith(f"/{text}"))
    return shown.removesuffix(ending), ending.removeprefix(own.name)
