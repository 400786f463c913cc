"""Picks steps by id, pattern and tag."""

import re
from collections.abc import Iterable, Iterator, Sequence

from engine import wildcards
from engine.errors import FlowError, suggest
from engine.plan.graph import Steps
from engine.plan.step import Segment, Step

_SEGMENT = re.compile(r"([^/\[]+)(?:\[(.*?)\](?=/|$))?", re.DOTALL)


def step_names(step_id: str) -> set[str]:
    """The names that pick a step of which only the id is left, as in the record of a run."""
    path = [Segment(name, (("", case),) if case else ()) for name, case in _SEGMENT.findall(step_id)]
    return {name for name, _ in _names(path)}


def _names(path: Iterable[Segment]) -> Iterator[tuple[str, int]]:
    """Yields the ids of a step and the templates around it, with and without brackets, and their depths."""
    full = bare = ""
    for depth, segment in enumerate(path, 1):
        for name in {full + segment.text(), full + segment.name, bare + segment.text(), bare + segment.name}:
            yield name, depth
        full, bare = f"{full}{segment.text()}/", f"{bare}{segment.name}/"


def matching(steps: Steps, pattern: str, *, lazy_too: bool = False) -> list[str]:
    """A lazy step is picked only by its own name, not by a wildcard or with the template around it."""
    is_exact = not wildcards.has_wildcard(pattern)
    depths = {
        step.id: [depth for name, depth in _names(step.path) if wildcards.matches(name, pattern)]
        for step in steps.values()
    }
    named = [step_id for step_id, found in depths.items() if found]
    if not named:
        known = {name for step in steps.values() for name, _ in _names(step.path)}
        raise FlowError(f"no step matches '{pattern}'", suggest(pattern, known, "steps"))
    eager = [i for i in named if steps[i].lazy_depth <= (max(depths[i]) if is_exact else 0)]
    return named if lazy_too else eager or named


def select(steps: Steps, patterns: Sequence[str], tags: Sequence[str]) -> list[str]:
    """The steps that any pattern or tag picks; with neither, all that are not lazy."""
    if not patterns and not tags:
        return [step.id for step in steps.values() if not step.lazy_depth]
    picked = [step_id for pattern in patterns for step_id in matching(steps, pattern)]
    return picked + [step_id for tag in tags for step_id in _tagged(steps.values(), tag)]


def _tagged(steps: Iterable[Step], tag: str) -> list[str]:
    tagged = [step for step in steps if tag in step.tags]
    if not tagged:
        known = {tag for step in steps for tag in step.tags}
        raise FlowError(f"no step has the tag '{tag}'", suggest(tag, known, "tags"))
    return [step.id for step in tagged if not step.lazy_depth] or [step.id for step in tagged]
