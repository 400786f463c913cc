"""What a bisection measures: one benchmark of a workflow, planned for any commit of one repository."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from engine import log
from engine.actions.git.mirrors import absolute_url, without_credentials
from engine.errors import FlowError, abridged, suggest
from engine.history.keys import select
from engine.measure import storage
from engine.measure.naming import benchmark_name
from engine.measure.records import Benchmark
from engine.plan.deferred import is_deferred, words
from engine.plan.graph import Steps, reach
from engine.plan.params import Given
from engine.plan.step import Step
from engine.plan.targets import matching
from engine.results.folder import DamagedFile, Results
from engine.session.planning import Plan, Request, only_items, open_planner, plan_workflow
from engine.spec.scalars import as_text

_ANY_COMMIT = "f" * 40
_RUNS_SEARCHED = 5


class NamedBenchmark(Struct, frozen=True):
    """A benchmark, with where it is in the workflow."""

    name: str
    step: str
    item: str | None = None


class BenchmarkAtCommits:
    def __init__(self, request: Request, benchmark: str | None, param: str | None, step: str | None) -> None:
        """`param` or `step` says where the commit goes. With neither, there must be one `git` step."""
        self._request = structs.replace(request, closing=False, trace="off", pins={})
        self._pins = request.pins
        self._param = param
        planner = open_planner(self._request_for(_ANY_COMMIT))
        planner.ordered()
        self.workflow_file = planner.workflow.file
        steps = planner.steps
        self.benchmark = _find_benchmark(steps, benchmark, request.results, planner.workflow.name)
        needed = reach([self.benchmark.step], lambda step_id: steps[step_id].needs)
        sources = [s for s in steps.values() if s.id in needed and s.action == "git" and not s.skipped]
        moving = self._moving(sources, matching(steps, step, lazy_too=True) if step else None)
        self.moving = [source.id for source in moving]
        """The `git` steps that get the commit."""
        self.url = _one_url(moving)

    def _request_for(self, commit: str) -> Request:
        given = [Given(self._param, commit)] if self._param else []
        return structs.replace(self._request, params=[*self._request.params, *given])

    def _moving(self, sources: list[Step], named: list[str] | None) -> list[Step]:
        name, listed = self.benchmark.name, ", ".join(source.id for source in sources)
        if not sources:
            raise FlowError(f"{name} depends on no `git` step, so there are no commits to search")
        if self._param:
            moving = [source for source in sources if source.block.get("ref") == _ANY_COMMIT]
            problem = f"the param '{self._param}' is not the `ref` of a `git` step that {name} depends on"
        elif named is not None:
            moving = [source for source in sources if source.id in named]
            problem = f"--step names no `git` step that {name} depends on"
        else:
            moving = sources if len(sources) == 1 else []
            problem = f"{name} depends on several `git` steps"
        if not moving:
            raise FlowError(problem, f"name one with --step: {listed}")
        return moving

    def plan(self, commit: str, pins: dict[str, dict[str, Any]], runs: Path) -> Plan:
        """Plans one sample of the benchmark. `pins` hold all else still. Its folder goes into `runs`."""
        request = self._request_for(commit)
        results = Results(request.results.root, runs)
        plan = plan_workflow(structs.replace(request, results=results, targets=[self.benchmark.step]))
        steps = plan.planner.steps
        wanted = (self._pins | pins).items()
        held = plan.options.pins | {
            i: pin for i, pin in wanted if i in self.moving or (i in steps and _asks_for(steps[i], pin))
        }
        for step_id in self.moving:
            steps[step_id].body = steps[step_id].block | {"ref": commit}
            if onto := held.pop(step_id, {}).get("onto"):
                steps[step_id].block["onto"] = onto
        plan.options.pins = held
        measure = steps[self.benchmark.step]
        measure.group, measure.after = "", ()
        measure.body = measure.block | {"repeat": 1}
        measure.block.pop("compare", None)
        if self.benchmark.item is not None:
            measure.block["each"] = only_items([self.benchmark.item])
        needed = reach([measure.id], lambda step_id: steps[step_id].needs)
        plan.steps = [step for step in plan.steps if step.id in needed]
        return plan


def _asks_for(step: Step, pin: dict[str, Any]) -> bool:
    """A pin holds a moving name still. It must not overrule a param, or a version that the commit names."""
    if step.skipped or is_deferred(step.body):
        return False
    if step.action == "git":
        return (as_text(step.block.get("ref")) or "HEAD") == pin.get("ref")
    return step.action == "packages" and {spec.strip() for spec in words(step.body)} == set(
        pin.get("specs", ())
    )


def _one_url(moving: list[Step]) -> str:
    if any(is_deferred(step.block["url"]) for step in moving):
        raise FlowError(f"the `url` of {moving[0].id} must be known before anything runs, to bisect it")
    urls = {absolute_url(as_text(step.block["url"]), step.place.folder) for step in moving}
    if len(urls) > 1:
        listed = without_credentials(", ".join(sorted(urls)))
        raise FlowError(f"the commit would go to several repositories: {listed}", "name one step with --step")
    return urls.pop()


def _find_benchmark(steps: Steps, wanted: str | None, results: Results, workflow: str) -> NamedBenchmark:
    measures = {step.id: step for step in steps.values() if step.action == "measure" and not step.skipped}
    known = {named for step in measures.values() for named in _names(step, wanted or "")}
    if wanted and not any(wanted == named.name for named in known):
        past = {(b.step, b.item): b.name for b in _measured_lately(results, workflow) if b.step in measures}
        known = {named for named in known if (named.step, named.item) not in past}
        known |= {NamedBenchmark(name, *place) for place, name in past.items()}
    names = {named.name for named in known}
    chosen = set(select(names, wanted)) if wanted else names
    found = [named for named in known if named.name in chosen]
    found = [named for named in known if (named.step, named.item) == (wanted, None)] or found
    if len(found) == 1:
        return found[0]
    if found:
        listed = sorted(named.name if len(chosen) > 1 else named.step for named in found)
        problem = f"'{wanted}' could be any of" if wanted else "the workflow has"
        hint = f"name one with --benchmark: {abridged(listed, 8)}"
        raise FlowError(f"{problem} {len(found)} benchmarks", hint)
    names |= {f"{step.id}/ITEM" for step in measures.values() if step.block.get("each")}
    problem = f"the workflow has no benchmark '{wanted}'" if wanted else "name a benchmark with --benchmark"
    raise FlowError(problem, suggest(wanted or "", names, "benchmarks"))


def _names(step: Step, wanted: str) -> Iterator[NamedBenchmark]:
    """Items are known only after a build, so `wanted` is taken at its word."""
    written = step.block.get("name")
    name = benchmark_name(step.id, None if is_deferred(written) else as_text(written))
    if not step.block.get("each"):
        yield NamedBenchmark(name, step.id)
    elif start := next((f"{own}/" for own in (name, step.id) if wanted.startswith(f"{own}/")), None):
        yield NamedBenchmark(wanted, step.id, wanted.removeprefix(start))


def _measured_lately(results: Results, workflow: str) -> Iterator[Benchmark]:
    heads = [head for head in results.heads() if head.measured and head.workflow == workflow]
    for head in heads[-_RUNS_SEARCHED:]:
        with log.ignoring(DamagedFile, while_="looking for the names of benchmarks"):
            yield from storage.load(results, head.id).benchmarks
