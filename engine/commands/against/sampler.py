"""Builds commits through the cache, measures them side by side in rounds, and saves each round."""

import copy
import random
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct, field, structs

from engine.commands.against.commits import Commit, Repository
from engine.commands.against.search import CommitTrial, Round
from engine.commands.against.target import BenchmarkAtCommits
from engine.errors import FlowError, suggest
from engine.execute.context import Observer
from engine.files import remove_tree
from engine.measure import storage, units
from engine.measure.comparison import Change
from engine.measure.records import Benchmark, Better, Measurement
from engine.results.folder import Results, new_run_id, write_stored
from engine.results.records import RunRecord
from engine.session.planning import Plan
from engine.session.run import run_plan

FORMAT = 1
FILE = "bisection.json"


class Interrupted(Exception):
    def __init__(self, signal: int) -> None:
        self.signal = signal


class Stuck(FlowError):
    """A step failed that the search cannot do without."""


class BisectState(Struct, kw_only=True):
    """What `bisection.json` holds. The search is replayed from its rounds."""

    format: int = FORMAT
    good: str
    bad: str
    setup: str = ""
    """A digest of the workflow and of what it reads from the host. If that changes, the rounds are void."""
    finished: bool = False
    pins: dict[str, dict[str, Any]] = field(default_factory=dict)
    metric: str = ""
    unit: str | None = None
    """The unit of the first value, which all others are converted to."""
    better: Better = "lower"
    rounds: dict[str, list[Round]] = field(default_factory=dict)
    """A key lists the commits that were measured together, with spaces between them."""
    skipped: dict[str, str] = field(default_factory=dict)
    """For each commit that gave no value, the reason."""

    def rounds_of(self, commits: Sequence[str]) -> list[Round]:
        return self.rounds.get(" ".join(commits), [])

    def add_round(self, values: dict[str, float], commits: Sequence[str]) -> None:
        self.rounds.setdefault(" ".join(commits), []).append(tuple(values[commit] for commit in commits))

    def save(self, folder: Path) -> None:
        write_stored(folder / FILE, self, durable=False)


class BisectListener(Protocol):
    def building(self, plan: Plan) -> AbstractContextManager[Observer]:
        """Gives the observer of a commit's first run."""

    def sampling(self, number: int) -> None:
        """The round with this number begins."""

    def waiting(self, for_what: str) -> None: ...

    def noted(self, text: str) -> None: ...

    def compared_ends(self, state: BisectState, ends: Change) -> None: ...

    def tried(self, state: BisectState, trial: CommitTrial, commit: Commit) -> None: ...


class _Waits(Observer):
    def __init__(self, listener: BisectListener) -> None:
        self._listener = listener

    def waiting(self, step_id: str, for_what: str) -> None:
        self._listener.waiting(for_what)


class Sampler:
    """Gives a search its rounds: from `state` as far as that has them, and then by measuring."""

    def __init__(
        self,
        target: BenchmarkAtCommits,
        repository: Repository,
        folder: Path,
        state: BisectState,
        listener: BisectListener,
    ) -> None:
        self.line, self.parents = repository.line, repository.parents
        self._target = target
        self._folder = folder
        self._state = state
        self._listener = listener
        self._plans: dict[str, Plan] = {}

    @property
    def better(self) -> Better:
        return self._state.better

    def rounds(self, commits: Sequence[str], count: int) -> list[Round] | None:
        state = self._state
        if any(commit in state.skipped for commit in commits):
            return None
        while len(state.rounds_of(commits)) < count:
            if not all(map(self._prepare, commits)):
                return None
            self._listener.sampling(len(state.rounds_of(commits)) + 1)
            values = {}
            for commit in random.sample(commits, len(commits)):
                value = self._sample(commit, self._plans[commit], _Waits(self._listener))
                if value is None:
                    return None
                values[commit] = value
            state.add_round(values, commits)
            self._state.save(self._folder)
        return state.rounds_of(commits)

    def _prepare(self, commit: str) -> bool:
        """Builds the commit and warms its benchmark up. That run's value does not count."""
        if commit not in self._plans:
            plan = self._plan(commit)
            with self._listener.building(plan) as observer:
                self._sample(commit, plan, observer)
            # Planned anew, since its first run may have added to the pins.
            self._plans[commit] = plan = self._plan(commit)
            plan.planner.steps[self._target.benchmark.step].block["warmup"] = 0
        return commit not in self._state.skipped

    def _plan(self, commit: str) -> Plan:
        return self._target.plan(commit, self._state.pins, self._folder / "runs")

    def _sample(self, commit: str, plan: Plan, observer: Observer) -> float | None:
        """Measures the commit once. If that fails, the commit is skipped, and that run's logs are kept."""
        results = plan.request.results
        ended = run_plan(structs.replace(plan, run=copy.deepcopy(plan.run)), observer)
        run = ended.run
        try:
            if ended.signal:
                remove_tree(results.run_folder(run.id))
                raise Interrupted(ended.signal)
            value = self._value(self._measured(results, run))
        except Stuck:
            raise
        except FlowError as error:
            if commit in (self._state.good, self._state.bad):
                end = "good" if commit == self._state.good else "bad"
                hint = error.hint or f"its logs are in {results.run_folder(run.id) / 'logs'}"
                raise Stuck(f"the {end} end, {commit[:10]}, gives no value: {error.problem}", hint) from None
            self._state.skipped[commit] = error.problem
            self._state.save(self._folder)
            return None
        finally:
            plan.run.id = new_run_id(run.timestamp)
        self._state.pins = {step.id: step.pinned for step in run.steps if step.pinned} | self._state.pins
        remove_tree(results.run_folder(run.id))
        return value

    def _measured(self, results: Results, run: RunRecord) -> Benchmark:
        for step in run.steps:
            if step.status == "failed" and not step.allowed_failure:
                problem = f"{step.id} failed: {step.error}".partition("\n")[0]
                # A server that is down says nothing about the commit. A merge conflict does.
                if step.id in self._target.moving and "onto" not in step.pinned:
                    raise Stuck(problem, "run the same command again to resume")
                raise FlowError(problem)
        for benchmark in storage.load(results, run).benchmarks:
            if benchmark.error:
                raise FlowError(benchmark.error.partition("\n")[0])
            return benchmark
        raise FlowError(f"{self._target.benchmark.step} was skipped")

    def _value(self, benchmark: Benchmark) -> float:
        state = self._state
        measured = _metric(benchmark, state.metric)
        if state.unit is None:
            state.metric, state.unit, state.better = measured.metric, measured.unit, measured.better
        value = units.convert(measured.median, measured.unit, state.unit)
        if value is None:
            raise FlowError(f"its unit is '{measured.unit}', which does not convert to '{state.unit}'")
        return value


def _metric(benchmark: Benchmark, name: str) -> Measurement:
    by_name = {measured.metric: measured for measured in benchmark.measurements}
    if name in by_name:
        return by_name[name]
    if name:
        raise FlowError(f"it has no metric '{name}'", suggest(name, by_name, "metrics"))
    if len(benchmark.headline) > 1:
        listed = ", ".join(measured.metric for measured in benchmark.headline)
        raise Stuck(f"{benchmark.name} has several metrics", f"name one with --metric: {listed}")
    return benchmark.headline[0]
