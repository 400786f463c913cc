"""Finds the tracers that a run asks for: steps of the workflow, or templates of the library."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from engine.errors import FlowError, suggest
from engine.execute.identity import names_for
from engine.execute.products import Real
from engine.plan.expansion import declared_params
from engine.plan.late import Pending, located, render, words
from engine.plan.params import Param
from engine.plan.planner import Planner
from engine.plan.scope import AlreadyReported, Scope
from engine.plan.step import Step
from engine.spec.places import Place
from engine.spec.workflow import library, locate

if TYPE_CHECKING:
    from engine.execute.workspace import Workspace

MODES = ("inclusive", "exclusive", "off")


class Tracer(Struct):
    name: str
    step: Step
    params: dict[str, Param] | None
    """Those of its template, which are its options. One that is no template takes any option."""
    defaults: dict[str, Any]

    def options(self, given: Mapping[str, Any], folder: str) -> dict[str, Any]:
        """With a benchmark's own. A relative path is taken from `folder`."""
        if self.params is None:
            return dict(given)
        for name in given.keys() - self.params.keys():
            problem = f"the tracer {self.name} has no option '{name}'"
            raise FlowError(problem, suggest(name, self.params, "options"))
        return self.defaults | {name: self.params[name].convert(folder, given[name]) for name in given}

    def block(self, space: "Workspace", capture: dict[str, str], options: dict[str, Any]) -> dict[str, Any]:
        """Its `tracer` block, for a traced run within a benchmark's workspace."""
        names = names_for(self.step, space.products[self.step.id].out, space.context)
        source = Real(space.products, names | {"capture": capture, "options": options})
        block: dict[str, Any] = render(self.step.blocks["tracer"], source)
        return block


class Tracing(Struct):
    mode: str = "off"
    tracers: list[Tracer] = field(default_factory=list)


def choose(planner: Planner, mode: str | None, names: Sequence[str] | None) -> Tracing:
    """`mode` and `names` are the command line's, which override the workflow's."""
    place = Place(planner.workflow.file, ("trace", "tracers"))
    written_mode = planner.setting(("trace", "mode"), _mode)
    written_names = planner.setting(("trace", "tracers"), words) or []
    if names and not mode:
        mode = "exclusive" if written_mode == "exclusive" else "inclusive"
    if mode not in (None, "off") and not (names or written_names):
        raise FlowError(f"--trace {mode}, but no tracer is named", "add --tracers NAME, or `trace.tracers`")
    tracing = Tracing(mode or written_mode or "inclusive")
    for name in dict.fromkeys(names or written_names) if tracing.mode != "off" else ():
        try:
            tracing.tracers.append(_find(planner, name, place))
        except AlreadyReported:
            pass
        except FlowError as error:
            if names:
                raise
            planner.errors.append(located(error, place))
    return tracing if tracing.tracers else Tracing()


def _mode(written: Any) -> str:
    if written not in MODES:
        raise FlowError(f"there is no trace mode '{written}'", suggest(str(written), MODES, "modes"))
    return str(written)


def _find(planner: Planner, name: str, place: Place) -> Tracer:
    root = planner.scope
    if name not in root.declared:
        bundled = [known.removeprefix("tracers/") for known in library() if known.startswith("tracers/")]
        if name not in bundled:
            own = [step.path[0].name for step in planner.steps.values() if "tracer" in step.blocks]
            raise FlowError(f"there is no tracer '{name}'", suggest(name, [*bundled, *own], "tracers"))
        uses = f"flow:tracers/{name}"
        params = planner.loader.load(locate(uses, ""), place).data.get("params", {})
        takes = [key for key, spec in params.items() if isinstance(spec, dict) and spec.get("type") == "step"]
        bound = {key: key for key in takes if key in root.declared or key in root.handed}
        planner.add(name, {"uses": uses, "lazy": True, "with": bound}, place)
    step = root.leaves(name).one({})
    if step.skipped:
        raise FlowError(f"the tracer '{name}' is skipped: {step.skipped}")
    if "tracer" not in step.blocks:
        raise FlowError(f"the step '{name}' is no tracer", "give it a `tracer` block, or another name")
    scope = _scope_of(root, step)
    if scope is root:
        return Tracer(name, step, None, {})
    defaults = {key: value for key, value in scope.params.items() if not isinstance(value, Pending)}
    return Tracer(name, step, declared_params(scope), defaults)


def _scope_of(scope: Scope, step: Step) -> Scope:
    for segment in step.path[:-1]:
        inner = (instance.inner for instance in scope.declared[segment.name])
        scope = next(found for found in inner if found and step.id.startswith(found.prefix))
    return scope
