"""Questions about a graph of steps: order, cycles, reach and the longest chain."""

from collections.abc import Callable, Iterable, Mapping

from engine.plan.step import Step
from engine.spec.places import WorkflowError

Steps = Mapping[str, Step]


def dependants(steps: Steps) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {step_id: [] for step_id in steps}
    for step in steps.values():
        for needed in step.waits_for:
            found[needed].append(step.id)
    return found


def in_order(steps: Steps) -> list[Step]:
    """Each step after those that it waits for, and otherwise as written. Raises for a cycle."""
    ordered: dict[str, Step] = {}
    for first in steps.values():
        if first.id in ordered:
            continue
        trail = {first.id: iter(first.waits_for)}
        while trail:
            current = next(reversed(trail))
            for needed in trail[current]:
                if needed not in ordered:
                    if needed in trail:
                        raise _cycle(steps, needed)
                    trail[needed] = iter(steps[needed].waits_for)
                    break
            else:
                trail.popitem()
                ordered[current] = steps[current]
    return list(ordered.values())


def _cycle(steps: Steps, start: str) -> WorkflowError:
    import networkx as nx

    graph = nx.DiGraph((step.id, needed) for step in steps.values() for needed in step.waits_for)
    loop = [step_id for step_id, *_ in nx.find_cycle(graph, start)]
    shown = loop if len(loop) <= 20 else [*loop[:10], "…", *loop[-9:]]
    problem = f"these steps need each other in a cycle: {' -> '.join([*shown, loop[0]])}"
    hint = "mentioning steps.X makes X a dependency, as `needs` and `activate` do"
    return WorkflowError(steps[loop[0]].place, problem, hint, of_key=True)


def reach(start: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    """`start`, and all that can be reached from it."""
    found = set(start)
    unvisited = list(found)
    while unvisited:
        for neighbour in neighbours(unvisited.pop()):
            if neighbour not in found:
                found.add(neighbour)
                unvisited.append(neighbour)
    return found


def chain_lengths(ordered: list[Step], seconds: Callable[[str], float]) -> dict[str, float]:
    """For each step, the time of the longest chain that starts with it."""
    lengths = dict.fromkeys((step.id for step in ordered), 0.0)
    for step in reversed(ordered):
        length = lengths[step.id] = lengths[step.id] + seconds(step.id)
        for needed in step.waits_for:
            lengths[needed] = max(lengths[needed], length)
    return lengths
