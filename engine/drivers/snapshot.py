"""What a run keeps of its workflow, so that it can be reproduced after the files have changed."""

import os
import re
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from engine.actions import action_named
from engine.actions.git.mirrors import absolute_url, without_credentials
from engine.actions.measure.wiring import compared_at
from engine.drivers import repro_store
from engine.drivers.repro_store import Files, FlatStep, HostPath, Snapshot
from engine.drivers.repro_values import Writer
from engine.errors import FlowError, describe
from engine.execute.context import Context
from engine.execute.failures import Cancelled
from engine.execute.host_files import scan_inputs
from engine.plan.graph import reach
from engine.plan.scope import AlreadyReported
from engine.plan.step import ALL_CPUS, Step
from engine.session.planning import Plan
from engine.store.digests import digest_bytes
from engine.store.globs import NoMatch
from engine.store.sources import EXECUTABLE, FOLDER, LINK

LARGEST_FILE = 1_000_000
ALL_FILES = 2_000_000
_MOST_FILES_IN_A_PATH = 200
_LONGEST_NAME = 60
_KEYS = ("description", "env", "copy", "secrets", "locks", "memory", "retries", "always", "slurm")


def save(plan: Plan, context: Context) -> None:
    """Called before the first step of a run that measures. It never costs the run its results."""
    if not plan.request.closing:
        return
    try:
        snapshot = _Flattener(plan, context).snapshot()
        repro_store.save(context.results, plan.run, snapshot, _small_files(snapshot, context))
    except Cancelled:
        pass
    except (OSError, UnicodeError) as error:
        reason = describe(error) if isinstance(error, OSError) else "a name in it is not UTF-8"
        context.observer.warned(f"`flow repro` will have no recipe for this run: {reason}")


class _Flattener:
    def __init__(self, plan: Plan, context: Context) -> None:
        self._planner, self._context = plan.planner, context
        steps = plan.planner.steps
        benchmarks = (step.id for step in plan.steps if step.action == "measure")
        needed = reach(benchmarks, lambda step_id: steps[step_id].needs)
        self._steps = [step for step in plan.steps if step.id in needed and not step.skipped]
        self._taken: dict[str, int] = {}
        results = dict(self._template_results())
        self._names = {
            step.id: self._unique(results.get(step.id) or _flat_name(step.id)) for step in self._steps
        }
        groups = dict.fromkeys(step.group for step in self._steps if step.group)
        self._groups = {group: self._unique(_flat_name(group)) for group in groups}
        self._snapshot = Snapshot()
        self._input_sets: dict[tuple[str, tuple[str, ...]], int] = {}
        self._params: dict[str, str] = {}

    def snapshot(self) -> Snapshot:
        for step in self._steps:
            flat = self._snapshot.steps[step.id] = FlatStep(
                name=self._names[step.id], group=self._groups.get(step.group, "")
            )
            flat.needs = [step_id for step_id in step.needs if step_id in self._names]
            try:
                self._fill(flat, step)
            except FlowError as error:
                flat.problem = error.problem
            except (LookupError, RecursionError) as error:
                flat.problem = f"one of its expressions cannot be written out ({error!r})"
        return self._snapshot

    def _template_results(self) -> Iterable[tuple[str, str]]:
        """A template's result keeps the name that the workflow knew it by, and that tracers bind to."""
        scope = self._planner.scope
        for name, instances in scope.declared.items():
            if len(instances) == 1 and instances[0].inner:
                with suppress(FlowError, AlreadyReported):
                    result = scope.leaves(name).one({})
                    if result.action != "measure":
                        yield result.id, name

    def _unique(self, wanted: str, joint: str = "-") -> str:
        name = wanted
        while name in self._taken:
            self._taken[wanted] += 1
            name = f"{wanted}{joint}{self._taken[wanted]}"
        self._taken[name] = 1
        return name

    def _fill(self, flat: FlatStep, step: Step) -> None:
        tools = [os.path.abspath(os.path.join(step.place.folder, t)) if "/" in t else t for t in step.tools]
        paths = {path: self._param_for(path) for path in (*step.paths, *filter(os.path.isabs, tools))}
        writer = Writer(self._planner.steps, self._names, paths)
        written = {key: writer.value(getattr(step, key)) for key in _KEYS if getattr(step, key)}
        if step.activate:
            written["activate"] = [self._names[i] for i in step.activate if i in self._names]
        if conditions := [writer.expression(c.value) for c in step.conditions if not c.required]:
            written["if"] = "${{ " + " and ".join(f"({condition})" for condition in conditions) + " }}"
        others = {
            "tools": tools or None,
            "timeout": step.timeout and f"{step.timeout:f}".rstrip("0").rstrip(".") + "s",
            "cpus": "all" if step.cpus == ALL_CPUS else step.cpus if step.cpus > 1 else None,
            "dir": os.path.join(step.place.folder, os.path.expanduser(step.dir))
            if isinstance(step.dir, str)
            else step.dir,
            "cache": step.cache if step.dir is not None or not step.cache else None,
            "allow_failure": step.allow_failure or None,
            step.action: _body(step, self._planner.workflow.data["steps"]) if step.action else None,
            "outputs": step.outputs,
            "exports": step.exports,
        }
        written |= writer.value(others)
        # A path must stay in the step's key, also where the text has it in another form.
        for path in sorted(paths.keys() - writer.paths_used):
            written["env"] = written.get("env", {}) | {f"FLOW_PATH_{paths[path]}": writer.value(path)}
        flat.implied = [i for i in flat.needs if i in writer.mentioned or i in step.activate]
        if step.action == "measure" and step.body.get("each"):
            # After `implied`, since a recipe for some of the items has no use for it.
            written["measure"]["each"] = writer.value(step.body["each"])
        flat.written = self._context.secrets.mask(written)
        flat.paths = list(paths.values())
        if step.inputs and not action_named(step.action).fetches:
            flat.inputs = self._inputs(step)
        if step.group and (compared := compared_at(step)):
            level, axis = compared
            flat.variant = axis, dict(step.path[level].parts)[axis].removeprefix(f"{axis}=")

    def _inputs(self, step: Step) -> int:
        assert step.inputs
        folder = step.inputs.place.folder
        if (folder, step.inputs.patterns) not in self._input_sets:
            self._snapshot.inputs.append(Files(folder, dict(scan_inputs(step, self._context).entries())))
            self._input_sets[folder, step.inputs.patterns] = len(self._snapshot.inputs) - 1
        return self._input_sets[folder, step.inputs.patterns]

    def _param_for(self, path: str) -> str:
        if path not in self._params:
            own = (name for name, value in self._planner.scope.params.items() if value == path)
            name = re.sub(r"\W|^(?=\d)|^$", "_", next(own, os.path.basename(path)), flags=re.ASCII)
            name = self._params[path] = self._unique(f"{name}_path" if name in self._taken else name, "_")
            self._snapshot.paths[name] = HostPath(path, self._files_within_checkout(path))
        return self._params[path]

    def _files_within_checkout(self, path: str) -> Files | None:
        if not path.startswith(f"{self._context.checkout}/"):
            return None
        folder, name = (path, ".") if os.path.isdir(path) else os.path.split(path)
        try:
            digests = dict(self._context.sources.inputs(folder, (f"./{name}",)).entries())
        except NoMatch:
            return None
        return Files(folder, digests) if len(digests) <= _MOST_FILES_IN_A_PATH else None


def _flat_name(step_id: str) -> str:
    """`suite/build[program=copy]` gives `suite-build-copy`."""
    return re.sub(r"(?:[\[,]\w+=|\W)+", "-", step_id)[:_LONGEST_NAME].rstrip("-")


def _body(step: Step, own_steps: Container[str]) -> Any:
    body = step.body
    if step.action == "measure":
        if isinstance(body.get("trace"), dict):
            # The workflow's own tracers are not kept, so options for them would be errors.
            body = body | {
                "trace": {name: own for name, own in body["trace"].items() if name not in own_steps}
            }
        kept = {
            key: value
            for key, value in body.items()
            if key not in ("compare", "aliases", "each") and value != {}
        }
        return kept | {"name": body.get("name") or step.id}
    if step.action in ("git", "download") and isinstance(url := body.get("url"), str):
        return body | {"url": without_credentials(absolute_url(url, step.place.folder))}
    return body


def _small_files(snapshot: Snapshot, context: Context) -> dict[str, bytes]:
    """By digest: the smallest that fit, but none that holds a secret."""
    sizes = {}
    for files in (*snapshot.inputs, *filter(None, (path.files for path in snapshot.paths.values()))):
        for name, digest in files.digests.items():
            if digest != FOLDER and not digest.startswith(LINK):
                path = f"{files.folder}/{name}"
                sizes[digest.removesuffix(EXECUTABLE)] = os.path.getsize(path), path
    contents, room = {}, ALL_FILES
    for digest, (size, path) in sorted(sizes.items(), key=lambda item: item[1]):
        # An entry costs the archive more than a small file does.
        room -= size + 200
        if size > LARGEST_FILE or room < 0:
            break
        content = Path(path).read_bytes()
        if digest_bytes(content) == digest and not any(
            piece in content for piece in context.secrets.telltale()
        ):
            contents[digest] = content
    return contents
