"""One benchmark of a `measure` step (one item of one variant), from its block to its stored result."""

import os
import shlex
import time
from typing import Any

from engine import host
from engine.errors import FlowError
from engine.execute.workspace import Workspace
from engine.measure import doctor, machine, statistics, storage
from engine.measure.naming import benchmark_name
from engine.measure.records import Benchmark, Stopped
from engine.measure.runs import Launcher, Runs
from engine.measure.sampling import Repeat, Trial, collect
from engine.measure.settings import method_of, recipe_from, settings_from
from engine.plan.late import words
from engine.quantities import counted, format_size, spell_duration
from engine.spec.scalars import as_text

_SHORTEST_WATCH = 0.5
"""Seconds of running below which the kernel's ticks say nothing about other processes."""


class Subject:
    """Making one raises a FlowError for a block that is wrong."""

    def __init__(self, launcher: Launcher, space: Workspace, item: str | None, variant: str | None) -> None:
        self.space = space
        self._launcher = launcher
        self._item = item
        block = self._block(traced=False)
        self.settings = settings = settings_from(block)
        self.recipe = recipe_from(block)
        name = as_text(block.get("name") or "")
        # Where `name` does not tell the items apart, the item is added to it, and to its former names.
        added = item if item is None or name == as_text(self._name_for(f"{item}?") or "") else None
        run = self.recipe.run
        mask = space.context.secrets.mask
        self.record = Benchmark(
            name=mask(benchmark_name(space.step.id, name, added)),
            step=space.step.id,
            series=settings.series,
            host=host.kind(),
            variant=variant,
            threshold=settings.threshold,
            aliases=mask([self._alias(alias, added) for alias in settings.aliases]),
            group=mask(settings.group),
            tags=list(space.step.tags),
            description=space.step.description,
            gated=settings.gate,
            command=mask(run.strip() if isinstance(run, str) else shlex.join(words(list(run)))),
            method=method_of(self.recipe),
            versions=_versions(space),
            sources=[step.id for step in space.lineage if step.pinned],
            load=round(os.getloadavg()[0], 2),
            started=time.time(),
        )
        self._runs = Runs(launcher, space, self.recipe, self.record.name)
        self.trial = Trial(self._runs.sample, settings.warmup)

    def traced_runs(self, tracer: str) -> Runs:
        recipe = recipe_from(self._block(traced=True))
        return Runs(self._launcher, self.space, recipe, f"{self.record.name} under {tracer}")

    def conclude(self, stopped: Stopped, repeat: Repeat) -> None:
        """Stores what the trial has found."""
        if self.trial.failure:
            raise self.trial.failure
        record, runs = self.record, self._runs
        record.measurements, record.stopped = self.trial.measurements(record.name), stopped
        others = runs.others / runs.wall if runs.wall >= _SHORTEST_WATCH else 0.0
        record.warnings = [
            *runs.warnings,
            *self._imprecision(repeat),
            *doctor.noise(machine.settings(), others),
        ]
        self.save()

    def measure_again(self) -> None:
        again = Trial(self._runs.sample)
        collect([again], Repeat(self.trial.count, self.trial.count))
        if again.failure:
            raise again.failure
        for measurement in self.record.measurements:
            measurement.repeated = again.samples_in(measurement.metric, self.trial)
        self.save()

    def fail(self, error: str) -> None:
        self.record.error, self.record.measurements = self.space.context.secrets.mask(error), []
        self.save()

    def save(self) -> None:
        context = self.space.context
        facts = {
            "cpu": host.cpu_model(),
            "cpus": str(os.cpu_count()),
            "memory": format_size(host.usable_memory()),
        }
        facts |= {"gpu": ", ".join(host.gpus())} if host.gpus() else {}
        storage.save_part(context.results, context.run.id, self.record, facts | machine.settings())

    def check_name(self) -> None:
        context = self.space.context
        if other := storage.namesake(context.results, context.run.id, self.record):
            hint = "put what differs into `name` or `series`"
            raise FlowError(f"{other} has already measured a benchmark named '{self.record.name}'", hint)

    def _block(self, *, traced: bool) -> dict[str, Any]:
        body = {key: value for key, value in self.space.step.body.items() if key != "each"}
        block: dict[str, Any] = self.space.render(body, traced=traced, item=self._item)
        return block

    def _name_for(self, item: str) -> Any:
        try:
            return self.space.render(self.space.step.body.get("name"), traced=False, item=item)
        except FlowError:
            return item

    def _alias(self, alias: str, item: str | None) -> str:
        return alias if item is None or item in alias else benchmark_name(alias, None, item)

    def _imprecision(self, repeat: Repeat) -> list[str]:
        record = self.record
        if record.stopped not in ("max", "budget") or record.variant is not None:
            return []
        reached = [statistics.precision(measurement.samples) for measurement in record.headline]
        worst = max((precision for precision in reached if precision is not None), default=None)
        limit = (
            "the most allowed" if record.stopped == "max" else f"all that fit {spell_duration(repeat.budget)}"
        )
        runs = f"{counted(self.trial.count, 'run')}, {limit}"
        if None in reached or worst is None:
            return [f"the median has no interval after {runs}"]
        return [
            f"the median is within ±{worst:.1%}, not the ±{repeat.precision * 100:g}% asked for, after {runs}"
        ]


def _versions(space: Workspace) -> dict[str, str]:
    """Where two steps give different versions of one thing, both are kept."""
    found: dict[str, set[str]] = {}
    for step in space.lineage:
        for key, version in step.values.items():
            if key.startswith("version."):
                found.setdefault(key.removeprefix("version."), set()).add(version)
    return {name: ", ".join(sorted(versions)) for name, versions in sorted(found.items())}
