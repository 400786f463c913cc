"""Writes a recipe: a workflow with only the steps that some benchmarks of a run needed, all pinned."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from engine.actions.git.mirrors import without_credentials
from engine.commands.against.target import only_items
from engine.drivers import repro_store
from engine.drivers.repro_files import Folder
from engine.drivers.repro_store import FlatStep
from engine.drivers.repro_values import Writer
from engine.errors import FlowError, suggest
from engine.files import is_local
from engine.history.keys import matches
from engine.measure import storage
from engine.measure.records import Benchmark
from engine.measure.units import format_value
from engine.plan.graph import reach
from engine.results.folder import Results, write_stored
from engine.results.records import RunRecord
from engine.session.pins import Pins
from engine.session.planning import Request, open_planner
from engine.spec.scalars import as_text

WORKFLOW = "flow.yaml"
_PINS = "pins.json"
_OWN_FILES, _HOST_FILES = "steps", "paths"
_LISTED_RESULTS = 30


class Recipe(Struct):
    run: str
    workflow: Path
    benchmarks: list[str]
    steps: list[str]
    """By their ids in the run."""
    needs: list[str]
    """What the folder does not hold, each as a sentence."""


def write_recipe(results: Results, run: RunRecord, patterns: Sequence[str], folder: Path) -> Recipe:
    author = _Author(results, run, folder)
    chosen = author.choose(patterns)
    if folder.exists() and any(folder.iterdir()):
        raise FlowError(f"{folder} is not empty", "name a new folder with -o")
    recipe = author.write(chosen)
    open_planner(Request(workflow=str(recipe.workflow), results=results), read_only=True).ordered()
    return recipe


class _Author:
    def __init__(self, results: Results, run: RunRecord, folder: Path) -> None:
        self._run = run
        self._records = {step.id: step for step in run.steps}
        self._snapshot, contents = repro_store.load(results, run)
        self._steps = self._snapshot.steps
        self._benchmarks = [b for b in storage.load(results, run).benchmarks if b.step in self._steps]
        self._folder = Folder(folder, contents, (WORKFLOW, _PINS, _OWN_FILES, _HOST_FILES, "results"))
        self._needs = self._folder.needs
        self._pins: dict[str, dict[str, Any]] = {}

    def choose(self, patterns: Sequence[str]) -> list[Benchmark]:
        """With the other variants of each A/B."""
        if not self._benchmarks:
            raise FlowError(f"run {self._run.id} has no benchmarks")
        chosen = [] if patterns else self._benchmarks
        for pattern in patterns:
            found = [b for b in self._benchmarks if b.name == pattern] or [
                b for b in self._benchmarks if matches(b.name, [pattern]) or matches(b.step, [pattern])
            ]
            if not found:
                hint = suggest(pattern, [b.name for b in self._benchmarks], "benchmarks")
                raise FlowError(f"run {self._run.id} has no benchmark '{pattern}'", hint)
            chosen += found
        wanted = {(self._unit(b.step), b.item) for b in chosen}
        return [b for b in self._benchmarks if (self._unit(b.step), b.item) in wanted]

    def _unit(self, step_id: str) -> str:
        """The variants of an A/B become one step."""
        return self._steps[step_id].group or self._steps[step_id].name

    def write(self, benchmarks: list[Benchmark]) -> Recipe:
        needed = reach((benchmark.step for benchmark in benchmarks), self._needs_of)
        units: dict[str, list[str]] = {}
        for step_id in filter(needed.__contains__, self._steps):
            if problem := self._steps[step_id].problem:
                raise FlowError(f"the run could not keep the step {step_id}: {problem}")
            units.setdefault(self._unit(step_id), []).append(step_id)
        self._restrict_items(benchmarks)
        steps = dict(map(self._entry, units.values()))
        paths = dict.fromkeys(name for unit in units.values() for i in unit for name in self._steps[i].paths)
        document = {
            "name": _text(f"{self._run.workflow}-repro"),
            "params": {name: {"type": "path", "default": self._host_path(name)} for name in paths},
            "pins": self._pins and _PINS,
            "steps": steps,
        }
        needs = list(dict.fromkeys(self._needs))
        self._folder.write_workflow(WORKFLOW, document, self._header(benchmarks, needs))
        if self._pins:
            write_stored(self._folder.root / _PINS, Pins(steps=self._pins), durable=False)
        names, ids = [b.name for b in benchmarks], [i for unit in units.values() for i in unit]
        return Recipe(self._run.id, self._folder.root / WORKFLOW, names, ids, needs)

    def _needs_of(self, step_id: str) -> list[str]:
        """A step that was only waited for, and was skipped, would now take this one with it."""
        step = self._steps[step_id]
        skipped = {i for i in step.needs if i in self._records and self._records[i].status == "skipped"}
        return [i for i in step.needs if i in step.implied or i not in skipped]

    def _restrict_items(self, chosen: list[Benchmark]) -> None:
        items: dict[str, list[str]] = {}
        for benchmark in chosen:
            if benchmark.item is not None:
                items.setdefault(benchmark.step, []).append(benchmark.item)
        for step_id, own in items.items():
            self._steps[step_id].written["measure"]["each"] = _text(only_items(own))

    def _entry(self, unit: list[str]) -> tuple[str, dict[str, Any]]:
        """A step stands in the workflow itself, unless it is a variant or its inputs do not fit there."""
        steps = [self._steps[step_id] for step_id in unit]
        first = steps[0]
        if not first.variant and (
            first.inputs is None or self._folder.fits(self._snapshot.inputs[first.inputs])
        ):
            return first.name, self._written(unit[0], "")
        handed = {self._steps[i].name: "step" for step_id in unit for i in self._needs_of(step_id)}
        handed |= {name: "path" for step in steps for name in step.paths}
        name = first.group or first.name
        files = []
        for step_id, step in zip(unit, steps, strict=True):
            inputs = None if step.inputs is None else self._snapshot.inputs[step.inputs]
            files.append(self._folder.place_for(f"{_OWN_FILES}/{step.name}", inputs))
            template = {
                "params": {param: {"type": kind} for param, kind in handed.items()},
                "steps": {name: self._written(step_id, os.path.dirname(files[-1]))},
            }
            self._folder.write_workflow(files[-1], template)
        given = {key: key if kind == "step" else f"${{{{ params.{key} }}}}" for key, kind in handed.items()}
        return name, _use(steps, files) | ({"with": given} if given else {})

    def _written(self, step_id: str, folder: str) -> dict[str, Any]:
        step = self._steps[step_id]
        record = self._records.get(step_id)
        written: dict[str, Any] = {}
        if needs := [self._steps[i].name for i in self._needs_of(step_id) if i not in step.implied]:
            written["needs"] = needs
        if step.inputs is not None:
            written["inputs"] = _text(self._folder.add(self._snapshot.inputs[step.inputs], folder))
        written |= step.written
        pinned = record.pinned if record else {}
        if "git" in written and pinned:
            commits = {"url": pinned["url"], "ref": pinned["commit"], "onto": pinned.get("onto")}
            written["git"] = written["git"] | _text(commits)
        elif "packages" in written and pinned:
            self._pins[step.name] = pinned
        elif written.keys() & {"git", "packages"} and not (record and record.status == "skipped"):
            self._needs.append(f"{step_id} is not pinned, because the run did not get that far")
        self._needs += _host_needs(written)
        return written

    def _host_path(self, name: str) -> Any:
        found = self._snapshot.paths[name]
        if found.files and self._folder.holds(found.files):
            inside = os.path.relpath(found.path, found.files.folder)
            self._folder.add(found.files, f"{_HOST_FILES}/{name}")
            return _text(os.path.normpath(f"{_HOST_FILES}/{name}/{inside}"))
        self._needs.append(f"it uses {found.path} in place; -p {name}=PATH names another")
        return _text(found.path)

    def _header(self, benchmarks: list[Benchmark], needs: list[str]) -> Iterator[str]:
        run = self._run
        yield f"From run {run.id} of '{run.workflow}', on {run.host}."
        yield f"To run it: flow run {WORKFLOW}"
        results = [line for benchmark in benchmarks for line in _results(benchmark)]
        more = [f"and {len(results) - _LISTED_RESULTS:,} more"] * (len(results) > _LISTED_RESULTS)
        params = [
            f"{name}: {as_text(value)}" for name, value in run.params.items() if value not in (None, {})
        ]
        sections = {
            "That run measured": results[:_LISTED_RESULTS] + more,
            "Its params were": params,
            "Note": needs,
        }
        for title, lines in sections.items():
            if lines:
                yield from ("", f"{title}:", *(f"  {without_credentials(line)}" for line in lines))


def _text(value: Any) -> Any:
    """So that nothing in it is taken for an expression."""
    return Writer({}, {}, {}).value(value)


def _use(steps: list[FlatStep], files: list[str]) -> dict[str, Any]:
    if not steps[0].variant:
        return {"uses": _text(f"./{files[0]}")}
    axis = steps[0].variant[0]
    by_value = {step.variant[1]: f"./{file}" for step, file in zip(steps, files, strict=True) if step.variant}
    uses = f"${{{{ {by_value!r}[matrix[{axis!r}]] }}}}"
    return {"matrix": {axis: _text(list(by_value))}, "compare": axis, "uses": uses}


def _host_needs(written: dict[str, Any]) -> Iterator[str]:
    url = (written.get("git") or written.get("download") or {}).get("url", "")
    if url.startswith("file:") or (url and is_local(url)):
        yield f"it reads {url}, which is on this host"
    if "dir" in written:
        yield f"it runs a step in {written['dir']}, whose files are not pinned"
    yield from (f"it uses the host's {tool}" for tool in written.get("tools", ()) if "${{" not in tool)
    yield from (f"it needs the secret {name}" for name in written.get("secrets", ()))


def _results(benchmark: Benchmark) -> list[str]:
    if benchmark.error:
        return [f"{benchmark.name} failed: {benchmark.error.splitlines()[0]}"]
    return [f"{benchmark.name}: {m.metric} {format_value(m.median, m.unit)}" for m in benchmark.headline]
