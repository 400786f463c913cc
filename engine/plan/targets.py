"""Picks steps by id, pattern and tag."""

import re
from collections.abc import Iterable, Iterator, Sequence

from engine.errors import FlowError, suggest
from engine.plan.graph import Steps
from engine.plan.step import Step


def matcher(pattern: str) -> re.Pattern[str]:
    """Only `*` and `?` are special, so that an id with brackets matches itself."""
    return re.compile(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), re.DOTALL)


def _names(step: Step) -> Iterator[tuple[str, int]]:
    """Its id and those of the templates around it, with and without brackets, each with its depth."""
    full = bare = ""
    for depth, segment in enumerate(step.path, 1):
        for name in {full + segment.text(), full + segment.name, bare + segment.text(), bare + segment.name}:
            yield name, depth
        full, bare = f"{full}{segment.text()}/", f"{bare}{segment.name}/"


def matching(steps: Steps, pattern: str, *, lazy_too: bool = False) -> list[str]:
    """A lazy step is picked only by its own name, not by a wildcard or with the template around it."""
    matches = matcher(pattern).fullmatch
    is_exact = not any(wildcard in pattern for wildcard in "*?")
    depths = {step.id: [depth for name, depth in _names(step) if matches(name)] for step in steps.values()}
    named = [step_id for step_id, found in depths.items() if found]
    if not named:
        known = {name for step in steps.values() for name, _ in _names(step)}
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
