"""The `measure` action: one benchmark, the items of `each`, or the variants of an A/B."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

from engine.actions.measure.benchmark import Subject
from engine.actions.measure.runs import Launcher, launching, working_folder
from engine.actions.measure.settings import check_block
from engine.actions.measure.tracers import Tracing
from engine.actions.measure.wiring import compared_at
from engine.errors import FlowError
from engine.execute.action import Action
from engine.execute.failures import StepFailure
from engine.execute.processes import describe_status
from engine.execute.workspace import Workspace
from engine.measure.parsers.rules import read_output
from engine.measure.parsers.text import escaped, legible
from engine.measure.sampling import collect
from engine.plan.step import Step
from engine.spec.scalars import as_text

MOST_ITEMS = 10_000
_LISTED_FAILURES = 5


class Measure(Action):
    cached = False
    exclusive = True

    def check(self, step: Step) -> None:
        check_block(step.body, step.place / "measure")

    def perform(self, space: Workspace) -> None:
        self.perform_together([space])

    def perform_together(self, spaces: list[Workspace]) -> None:
        tracing: Tracing = spaces[0].context.options.for_actions.get("tracing") or Tracing()
        with launching(spaces[0]) as launcher:
            subjects = {space: _subjects(launcher, space) for space in spaces}
            by_item: dict[str | None, list[Subject]] = {}
            for own in subjects.values():
                for subject in own:
                    by_item.setdefault(subject.item, []).append(subject)
            for variants in by_item.values():
                _tell_apart(variants)
            if tracing.mode != "exclusive":
                _measure_all(list(by_item.values()))
                _warn_of_noise(spaces[0], [subject for own in subjects.values() for subject in own])
            # Last, so that a tracer that hangs costs no measurement.
            for space, own in subjects.items():
                _trace_all(space, own, tracing)
        for space, own in subjects.items():
            if failed := [subject for subject in own if subject.failures]:
                space.failure = _failure(failed)
                if len(own) > 1 or len(tracing.tracers) > 1:
                    # The terminal shows the end of the log, where other runs may have written since.
                    failed[0].log_failure_again()


ACTION = Measure()


def _subjects(launcher: Launcher, space: Workspace) -> list[Subject]:
    """None for a step that cannot even begin, which must not take the other variants with it."""
    try:
        subjects = [Subject(launcher, space, item, _variant(space.step)) for item in _items(space)]
        _refuse_namesakes(subjects)
        return subjects
    except FlowError as failure:
        space.failure = failure
        return []


def _refuse_namesakes(subjects: list[Subject]) -> None:
    items: dict[tuple[str, frozenset[tuple[str, str]]], str | None] = {}
    for subject in subjects:
        name = subject.record.name
        other = items.setdefault((name, frozenset(subject.record.series.items())), subject.item)
        if other != subject.item:
            raise StepFailure(f"`name` calls both '{other}' and '{subject.item}' '{name}'")


def _variant(step: Step) -> tuple[str, str] | None:
    """The compared axis, and the step's value on it."""
    if not (compared := step.group and compared_at(step)):
        return None
    level, axis = compared
    return axis, dict(step.path[level].parts)[axis].removeprefix(f"{axis}=")


def _items(space: Workspace) -> Sequence[str | None]:
    """The names that `each` lists. Without it there is one benchmark, which has no item."""
    command = space.render(space.step.body.get("each"), traced=False)
    if command is None:
        return [None]
    folder = ""
    with suppress(FlowError):  # `cwd` may use `item`.
        folder = as_text(space.render(space.step.body.get("cwd"), traced=False) or "")
    with Path(space.folders.root, "items").open("w+b") as listing:
        status = space.call(command, check=False, stdout=listing, cwd=working_folder(space, folder))
        listing.seek(0)
        text = read_output(listing)
    if status:
        space.log.write(text)
        raise StepFailure(f"`each` failed: {describe_status(status)}")
    items: dict[str, str] = {}
    for name in filter(None, map(str.strip, text.split("\n"))):
        if (other := items.setdefault(legible(name), name)) != name:
            problem = f"`each` listed '{escaped(other)}' and '{escaped(name)}', which are not UTF-8 text"
            raise StepFailure(problem, "have it print UTF-8, for example through iconv")
    if not items:
        raise StepFailure("`each` listed no names", "it must print one a line, on standard output")
    if len(items) > MOST_ITEMS:
        raise StepFailure(f"`each` listed {len(items):,} names, and the limit is {MOST_ITEMS:,}")
    return list(items)


def _tell_apart(variants: list[Subject]) -> None:
    """Variants that the workflow gives one `name` get their value added to it."""
    namesakes = Counter(subject.record.name for subject in variants)
    for subject in variants:
        if subject.is_named and (namesakes[subject.record.name] > 1 or len(variants) == 1):
            subject.name_variant()


def _measure_all(benchmarks: list[list[Subject]]) -> None:
    with _recording_the_rest([subject for variants in benchmarks for subject in variants]):
        for variants in benchmarks:
            _measure([subject for subject in variants if subject.begin()])


@contextmanager
def _recording_the_rest(subjects: list[Subject]) -> Iterator[None]:
    """A benchmark that a time-out has cut off has failed. Without a record it would seem to have vanished."""
    try:
        yield
    except FlowError as failure:
        for subject in subjects:
            if not subject.is_settled:
                subject.fail(failure)
        raise


def _measure(variants: list[Subject]) -> None:
    if not variants:
        return
    repeat = variants[0].settings.repeat
    stopped = collect([subject.trial for subject in variants], repeat)
    survivors = [subject for subject in variants if not subject.trial.failure]
    for subject in variants:
        subject.conclude(stopped, repeat, survivors)


def _warn_of_noise(space: Workspace, subjects: list[Subject]) -> None:
    """Once a run. Each benchmark's record has it too."""
    for text in dict.fromkeys(text for subject in subjects for text in subject.noise):
        if not any(earlier.endswith(text) for earlier in space.context.run.warnings):
            space.warnings.append(text)


def _trace_all(space: Workspace, subjects: list[Subject], tracing: Tracing) -> None:
    wanted = [(tracer, [s for s in subjects if s.wants(tracer)]) for tracer in tracing.tracers]
    if tracing.mode == "exclusive" and subjects and not any(traced for _, traced in wanted):
        space.log.write("flow: this run only traces, and this benchmark is not to be traced\n")
    for tracer, traced in wanted:
        if tracer.optional and not space.products[tracer.step.id].succeeded:
            continue  # The step that failed has said why.
        environment = cache(partial(tracer.environment, space))
        for subject in traced:
            subject.trace(tracer, environment)


def _failure(failed: list[Subject]) -> StepFailure:
    problems = [
        failure.problem if subject.item is None else f"{subject.item}: {failure.problem}"
        for subject in failed
        for failure in subject.failures
    ]
    more = [f"and {len(problems) - _LISTED_FAILURES:,} more"] if problems[_LISTED_FAILURES:] else []
    return StepFailure("; ".join(problems[:_LISTED_FAILURES] + more), failed[0].failures[0].hint)
