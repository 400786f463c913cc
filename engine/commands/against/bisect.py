"""A bisection's measuring: builds commits through the cache, samples them in rounds, and saves each round."""

import copy
import random
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field, structs

from engine import host
from engine.commands.against.commits import Repository
from engine.commands.against.search import Round
from engine.commands.against.target import Target
from engine.errors import FlowError, suggest
from engine.execute.context import Context, Observer
from engine.execute.host_files import scan_host
from engine.files import remove_tree
from engine.measure import storage, units
from engine.measure.records import Benchmark, Better, Measurement
from engine.results.folder import DamagedFile, Results, new_run_id, read_stored, write_stored
from engine.results.records import RunRecord
from engine.session.planning import Plan, Request, preflight
from engine.session.run import run_plan
from engine.store import locks
from engine.store.cache import Cache, default_home
from engine.store.digests import digest_bytes

FORMAT = 1
FILE = "bisection.json"


class Interrupted(Exception):
    def __init__(self, signal: int) -> None:
        self.signal = signal


class Stuck(FlowError):
    """A step failed that the search cannot do without."""


class State(Struct, kw_only=True):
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
    """That of the first value, which all others are converted to."""
    better: Better = "lower"
    rounds: dict[str, list[Round]] = field(default_factory=dict)
    """By the commits that were measured together, with spaces between them."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Why, by commit."""


class Listener:
    def building(self, plan: Plan) -> AbstractContextManager[Observer]:
        """Hears a commit's first run."""
        return nullcontext(Observer())

    def sampling(self, number: int) -> None:
        """A round begins."""

    def waiting(self, for_what: str) -> None: ...

    def noted(self, text: str) -> None: ...


class _Waits(Observer):
    def __init__(self, listener: Listener) -> None:
        self._listener = listener

    def waiting(self, step_id: str, for_what: str) -> None:
        self._listener.waiting(for_what)


class Question(Struct, kw_only=True):
    """As the user put it. The same question resumes the same bisection."""

    good: str
    bad: str
    benchmark: str | None = None
    metric: str | None = None
    param: str | None = None
    step: str | None = None


class Bisection:
    """The `Subject` of a search."""

    def __init__(self, target: Target, repository: Repository, folder: Path, listener: Listener) -> None:
        self.target = target
        self.repository = repository
        self.folder = folder
        self.line, self.parents = repository.line, repository.parents
        self.state = State(good="", bad="")
        self._listener = listener
        self._plans: dict[str, Plan] = {}

    @property
    def better(self) -> Better:
        return self.state.better

    def start(self, question: Question, *, restart: bool) -> None:
        saved = None
        with suppress(FileNotFoundError, *[DamagedFile] * restart):
            saved = read_stored(self.folder / FILE, State, FORMAT)
        if saved and not saved.finished and not restart:
            if saved.setup == self._setup(saved.bad):
                self.state = saved
                # Retention takes a bisection that has long been untouched.
                self._save()
                self._listener.noted(f"resuming after {sum(map(len, saved.rounds.values())):,} rounds")
                self.repository.fetch(saved.bad, question.bad)
                return
            self._listener.noted("the workflow or its inputs have changed, so the bisection starts again")
        good, bad = map(self.repository.resolve, (question.good, question.bad))
        self.repository.fetch(bad, question.bad)
        self.repository.fetch(good, question.good)
        start = self.repository.start_of_range(good, bad)
        if start != good:
            self._listener.noted(
                f"--good is on another branch, so {start[:10]}, where they part, stands for it"
            )
        self.state = State(good=start, bad=bad, setup=self._setup(bad), metric=question.metric or "")
        remove_tree(self.folder)

    def finish(self) -> None:
        self.state.finished = True
        self._save()

    def rounds(self, commits: Sequence[str], count: int) -> list[Round] | None:
        state, key = self.state, " ".join(commits)
        if not state.skipped.keys().isdisjoint(commits):
            return None
        while len(state.rounds.get(key, ())) < count:
            if not all(map(self._prepare, commits)):
                return None
            self._listener.sampling(len(state.rounds.get(key, ())) + 1)
            values = {}
            for commit in random.sample(commits, len(commits)):
                values[commit] = self._sample(commit, self._plans[commit], _Waits(self._listener))
                if commit in state.skipped:
                    return None
            state.rounds.setdefault(key, []).append(tuple(values[commit] for commit in commits))
            self._save()
        return state.rounds[key]

    def _prepare(self, commit: str) -> bool:
        """Builds the commit and warms its benchmark up. That run's value does not count."""
        if commit not in self._plans:
            plan = self._plan(commit)
            with self._listener.building(plan) as observer:
                self._sample(commit, plan, observer)
            # Planned anew, since its first run may have added to the pins.
            self._plans[commit] = plan = self._plan(commit)
            plan.planner.steps[self.target.benchmark.step].body["warmup"] = 0
        return commit not in self.state.skipped

    def _plan(self, commit: str) -> Plan:
        return self.target.plan(commit, self.state.pins, self.folder / "runs")

    def _sample(self, commit: str, plan: Plan, observer: Observer) -> float:
        """One value; or else the commit is skipped, and that run's logs are kept."""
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
            if commit in (self.state.good, self.state.bad):
                end = "good" if commit == self.state.good else "bad"
                hint = error.hint or f"its logs are in {results.run_folder(run.id) / 'logs'}"
                raise Stuck(f"the {end} end, {commit[:10]}, gives no value: {error.problem}", hint) from None
            self.state.skipped[commit] = error.problem
            self._save()
            return 0.0
        finally:
            plan.run.id = new_run_id(run.timestamp)
        self.state.pins = {step.id: step.pinned for step in run.steps if step.pinned} | self.state.pins
        remove_tree(results.run_folder(run.id))
        return value

    def _measured(self, results: Results, run: RunRecord) -> Benchmark:
        for step in run.steps:
            if step.status == "failed" and not step.allowed_failure:
                problem = f"{step.id} failed: {step.error.partition(chr(10))[0]}"
                # A server that is down says nothing about the commit. A merge conflict does.
                if step.id in self.target.moving and "onto" not in step.pinned:
                    raise Stuck(problem, "run the same command again to resume")
                raise FlowError(problem)
        for benchmark in storage.load(results, run).benchmarks:
            if benchmark.error:
                raise FlowError(benchmark.error.partition("\n")[0])
            return benchmark
        raise FlowError(f"{self.target.benchmark.step} was skipped")

    def _value(self, benchmark: Benchmark) -> float:
        state = self.state
        measured = _metric(benchmark, state.metric)
        if state.unit is None:
            state.metric, state.unit, state.better = measured.metric, measured.unit, measured.better
        value = units.convert(measured.median, measured.unit, state.unit)
        if value is None:
            raise FlowError(f"its unit is '{measured.unit}', which does not convert to '{state.unit}'")
        return value

    def _setup(self, commit: str) -> str:
        plan = self._plan(commit)
        context = Context(plan.options, plan.run, Observer())
        preflight(plan, context, on_this_host=True)
        parts: list[object] = [workflow.content for workflow in plan.planner.loader.loaded.values()]
        for step in plan.steps:
            with suppress(FlowError):
                files = scan_host(step, step.paths, context)
                parts += [files.inputs.listings, files.tools, files.paths]
        return digest_bytes(msgspec.msgpack.encode(parts))

    def _save(self) -> None:
        write_stored(self.folder / FILE, self.state, durable=False)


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


@contextmanager
def open_bisection(request: Request, question: Question, listener: Listener) -> Iterator[Bisection]:
    target = Target(request, question.benchmark, question.param, question.step)
    given = [(item.name, item.keys, repr(item.value)) for item in request.params]
    asked = [target.workflow_file, given, request.pins, question, host.kind()]
    name = digest_bytes(msgspec.json.encode(asked))[:12]

    def refuse() -> None:
        raise FlowError("this bisection is already running")

    cache = Cache(default_home())
    cache.open()
    with closing(cache), locks.exclusive(cache.lock(f"bisection-{name}"), refuse):
        yield Bisection(
            target, Repository(cache, target.url), request.results.root / "bisections" / name, listener
        )
