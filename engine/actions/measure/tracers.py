"""Finds the tracers that a run asks for: steps of the workflow, or templates of the library."""

import os
import shlex
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

from msgspec import Struct, field, structs

from engine.errors import FlowError, suggest
from engine.execute.host_files import find_tool
from engine.execute.products import RunSource, activations, names_for, variables
from engine.execute.workspace import Command, Workspace
from engine.plan.deferred import DeferredParam, is_deferred, located, render, words
from engine.plan.params import Param, declared_params
from engine.plan.planner import Planner
from engine.plan.scope import AlreadyReported, Scope
from engine.plan.settings import flag
from engine.plan.step import Step
from engine.spec.places import Place
from engine.spec.scalars import as_text
from engine.spec.workflow import library, locate
from engine.trace.formats import patterns_from

_MODES = ("inclusive", "exclusive", "off")


class CheckResult(Struct, kw_only=True):
    """What became of a tracer's `check`."""

    passed: bool
    said: str = ""
    """The last line of its output."""
    values: dict[str, str] = field(default_factory=dict)


class TracerBlock(Struct, kw_only=True):
    """A `tracer` block, as it is rendered for one traced run."""

    wrap: list[str]
    direct: bool
    env: dict[str, str]
    finish: Command | None
    files: dict[str, str]
    """The format of each file that it writes, by pattern."""


def _read_block(block: Mapping[str, Any]) -> TracerBlock:
    files, wrap = patterns_from(block.get("files")), block.get("wrap")
    try:
        wrapper = shlex.split(wrap) if isinstance(wrap, str) else list(filter(None, words(wrap)))
    except ValueError as error:
        raise FlowError(f"the tracer's `wrap` is not a list of words: {error}") from None
    return TracerBlock(
        wrap=wrapper,
        direct=flag(block.get("direct") or False),
        env={name: as_text(value) for name, value in (block.get("env") or {}).items() if value is not None},
        finish=block.get("finish"),
        files=files,
    )


class Tracer(Struct):
    name: str
    step: Step
    params: dict[str, Param] | None
    """Those of its template, which are its options. One that is no template takes any option."""
    defaults: dict[str, Any]
    optional: bool = False
    checked: dict[tuple[str, str], CheckResult] = field(default_factory=dict)
    """By host and script, so that each is tried once however many benchmarks there are."""

    def not_traced(self, reason: str) -> str:
        return f"not traced by {self.name}: {reason}"

    def options(self, given: Any, folder: str) -> dict[str, Any]:
        """Returns a benchmark's options over the defaults. A relative path is taken from `folder`."""
        return self.defaults | _converted(self.name, self.params, given, folder)

    def environment(self, space: Workspace) -> dict[str, str]:
        """What its step's `env`, `secrets`, `tools` and `activate` add to a benchmark's environment."""
        step, product = self.step, space.products[self.step.id]
        if not product.succeeded:
            failed = next((i for i in step.needs if not space.products[i].succeeded), step.id)
            raise FlowError(f"the tracer is not ready: {failed} did not succeed")
        # The workflow's `env` and `defaults` reach both steps, and the benchmark's own word on them stands.
        written = variables(step, self._source(space, {})).items()
        own = {name: value for name, value in written if name not in space.step.env}
        own |= {name: value for name, value in space.context.secrets.values.items() if name in step.secrets}
        applied = {snippet.script for snippet in activations(space.step.activate, space.products)}
        snippets = [snippet for snippet in product.activations if snippet.script not in applied]
        folders = [folder for snippet in snippets for folder in snippet.tool_folders]
        folders += [os.path.dirname(find_tool(step, name)) for name in step.tools]
        found = space.environment | {"PATH": ":".join([*folders, space.environment["PATH"]])} | own
        found = space.activated(snippets, found, own) if snippets else found
        return {name: value for name, value in found.items() if space.environment.get(name) != value}

    def check(self, space: Workspace, options: dict[str, Any]) -> str:
        """Its `check` script, if it has one."""
        written = self.step.blocks["tracer"].get("check")
        return as_text(render(written, self._source(space, {"options": options})) or "")

    def block(
        self, space: Workspace, capture: dict[str, str], options: dict[str, Any], checked: dict[str, str]
    ) -> TracerBlock:
        """Its `tracer` block, for a traced run within a benchmark's workspace."""
        source = self._source(space, {"capture": capture, "options": options, "checked": checked})
        return _read_block(render(self.step.blocks["tracer"], source))

    def _source(self, space: Workspace, names: dict[str, Any]) -> RunSource:
        out = space.products[self.step.id].out
        return RunSource(space.products, names_for(self.step, out, space.context) | names)


def _converted(tracer: str, params: Mapping[str, Param] | None, given: Any, folder: str) -> dict[str, Any]:
    if given is None or isinstance(given, bool):
        return {}
    if not isinstance(given, dict):
        raise FlowError(
            f"the options for {tracer} must be a map", "or write `false` to leave that tracer out"
        )
    if params is None:
        return given
    for name in given.keys() - params.keys():
        raise FlowError(f"the tracer {tracer} has no option '{name}'", suggest(name, params, "options"))
    return {
        name: params[name].convert(folder, value)
        for name, value in given.items()
        if value is not None and not is_deferred(value)
    }


class Tracing(Struct):
    mode: str = "off"
    tracers: list[Tracer] = field(default_factory=list)


def choose(planner: Planner, mode: str | None, names: Sequence[str] | None) -> Tracing:
    """`mode` and `names` are the command line's, which override the workflow's."""
    section = Place(planner.workflow.file, ("trace",))
    written_mode = planner.setting(("trace", "mode"), _mode)
    required = planner.setting(("trace", "tracers"), words) or []
    written_names = [*required, *(planner.setting(("trace", "optional"), words) or [])]
    if names and not mode:
        mode = "exclusive" if written_mode == "exclusive" else "inclusive"
    if mode not in (None, "off") and not (names or written_names):
        raise FlowError(f"--trace {mode}, but no tracer is named", "add --tracers NAME, or `trace.tracers`")
    # A replay's options were checked against the tracers of their day.
    if names or not planner.replay:
        _check_benchmarks(planner)
    tracing = Tracing(mode or written_mode or "inclusive")
    if tracing.mode == "off":
        return tracing
    for name in dict.fromkeys(names or written_names):
        optional = name not in (names or required)
        place = section / ("optional" if optional else "tracers")
        try:
            tracing.tracers.append(structs.replace(_find(planner, name, place), optional=optional))
        except AlreadyReported:
            pass
        except FlowError as error:
            if names:
                raise
            planner.errors.append(located(error, place))
    return tracing if tracing.tracers else Tracing()


def _check_benchmarks(planner: Planner) -> None:
    """Checks each benchmark's `trace`, also for tracers that this run does not use."""
    params_of = cache(partial(_params_of, planner))
    reported: set[str] = set()
    for step in planner.steps.values():
        is_live = step.action == "measure" and not step.skipped
        if not is_live or not isinstance(written := step.block.get("trace"), dict):
            continue
        for name, given in written.items():
            try:
                known = given if isinstance(given, dict) or not is_deferred(given) else None
                _converted(name, params_of(name), known, step.place.folder)
            except AlreadyReported:
                pass
            except FlowError as error:
                # From `defaults`, one mistake reaches every benchmark.
                if error.problem not in reported:
                    reported.add(error.problem)
                    planner.errors.append(located(error, step.place / "measure" / "trace" / name))


def _params_of(planner: Planner, name: str) -> dict[str, Param] | None:
    """Returns None where any option is allowed, or the options cannot be known."""
    root = planner.scope
    if name not in root.declared:
        written, place = _bundled_params(planner, name, root.place)
        return {key: Param.declared(key, spec, place / key) for key, spec in written.items()}
    own = [step for step in planner.steps.values() if step.path[0].name == name and "tracer" in step.blocks]
    scope = _scope_of(root, own[-1]) if own else root
    return None if scope is root else declared_params(scope)


def bundled() -> list[str]:
    """The names of the library's tracers."""
    return [known.removeprefix("tracers/") for known in library() if known.startswith("tracers/")]


def _bundled_params(planner: Planner, name: str, place: Place) -> tuple[dict[str, Any], Place]:
    """The params of the library's tracer as they are written, and where."""
    if name not in bundled():
        own = [step.path[0].name for step in planner.steps.values() if "tracer" in step.blocks]
        raise FlowError(f"there is no tracer '{name}'", suggest(name, [*bundled(), *own], "tracers"))
    file = locate(f"flow:tracers/{name}", "")
    return planner.loader.load(file, place).data.get("params", {}), Place(file, ("params",))


def _mode(written: Any) -> str:
    if written not in _MODES:
        raise FlowError(f"there is no trace mode '{written}'", suggest(str(written), _MODES, "modes"))
    return str(written)


def _find(planner: Planner, name: str, place: Place) -> Tracer:
    root = planner.scope
    if name not in root.declared:
        params, _ = _bundled_params(planner, name, place)
        takes = [key for key, spec in params.items() if isinstance(spec, dict) and spec.get("type") == "step"]
        bound = {key: key for key in takes if key in root.declared or key in root.step_params}
        planner.add(name, {"uses": f"flow:tracers/{name}", "lazy": True, "with": bound}, place)
    step = root.candidates(name).one({})
    if step.skipped:
        raise FlowError(f"the tracer '{name}' is skipped: {step.skipped}")
    if "tracer" not in step.blocks:
        raise FlowError(f"the step '{name}' is no tracer", "give it a `tracer` block, or another name")
    _check_files(step)
    scope = _scope_of(root, step)
    if scope is root:
        return Tracer(name, step, None, {})
    defaults = {key: value for key, value in scope.params.items() if not isinstance(value, DeferredParam)}
    return Tracer(name, step, declared_params(scope), defaults)


def _check_files(step: Step) -> None:
    files = step.blocks["tracer"].get("files")
    if isinstance(files, dict):
        files = {pattern: "raw" if is_deferred(kind) else kind for pattern, kind in files.items()}
    try:
        if not is_deferred(files):
            patterns_from(files)
    except FlowError as error:
        raise located(error, step.place / "tracer" / "files") from None


def _scope_of(scope: Scope, step: Step) -> Scope:
    for segment in step.path[:-1]:
        inner = (instance.inner for instance in scope.declared[segment.name])
        scope = next(found for found in inner if found and step.id.startswith(found.prefix))
    return scope
