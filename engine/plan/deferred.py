"""Values that are known only when their step runs, and their rendering.

Planning evaluates every expression that it can. What is left stands in the step's fields as `Deferred` and
`DeferredText`, which carry all that they need but the results of other steps.
"""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeAlias

from msgspec import Struct, field

from engine.errors import FlowError
from engine.spec.expressions import Expression
from engine.spec.places import Place, WorkflowError
from engine.spec.quoting import ShellContext, quote
from engine.spec.scalars import as_text


class StepRefs(Struct):
    """The instances that an expression means by `steps.X`."""

    own: str | None = None
    at: dict[tuple[tuple[str, str], ...], str] = field(default_factory=dict)
    all: list[str] | None = None


class Deferred(Struct):
    expression: Expression
    place: Place
    names: dict[str, Any]
    """What it uses of the names that planning knew."""
    steps: dict[str, StepRefs] = field(default_factory=dict)


class DeferredText(Struct):
    """Literal pieces, with a deferred value between each two."""

    literals: list[str]
    holes: list[Deferred]
    contexts: list[ShellContext] | None
    """How to quote each, in a script."""


Planned: TypeAlias = (
    str | int | float | Deferred | DeferredText | list["Planned"] | dict[str, "Planned"] | None
)
"""A value of a workflow with every expression evaluated that planning can. `render` does the rest."""


class DeferredParam(Struct):
    """A param whose value mentions steps."""

    value: Planned
    deferred_values: list[Deferred]
    convert: Callable[[Any], Any]
    """Checks the value against the param's type, once it is known."""
    is_path: bool


class Source(Protocol):
    """What rendering asks of a run."""

    names: Mapping[str, Any]
    """`out`, `work`, `jobs`, and those that the action adds."""

    def step(self, step_id: str) -> dict[str, Any]:
        """A dependency's `out`, `values`, `status` and `matrix`."""

    def saw_path(self, path: str) -> None:
        """A `path` param turned out to name this."""

    def finish(self, deferred: Deferred, value: Any) -> Any:
        """The last word on an expression's value."""


def render(value: Planned, source: Source) -> Any:
    """Plain data, which its reader converts to the type that it needs."""
    if isinstance(value, DeferredText):
        return _render_text(value, source)
    if isinstance(value, Deferred):
        return _evaluate(value, source)
    if isinstance(value, dict):
        return {key: render(item, source) for key, item in value.items()}
    if isinstance(value, list):
        return [render(item, source) for item in value]
    return value


def words(value: Any) -> list[str]:
    """A list of texts, from one value or nested lists of them. Unset ones are dropped."""
    if type(value) is not list:
        return [] if value is None else [as_text(value)]
    return [word for item in value for word in ([item] if type(item) is str else words(item))]


def is_deferred(value: Planned) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return (
        any(map(is_deferred, value))
        if isinstance(value, list)
        else isinstance(value, Deferred | DeferredText)
    )


def _render_text(text: DeferredText, source: Source) -> str:
    pieces = [text.literals[0]]
    for index, deferred in enumerate(text.holes):
        value = _evaluate(deferred, source)
        try:
            pieces.append(quote(value, text.contexts[index]) if text.contexts else as_text(value))
        except FlowError as error:
            raise located(error, deferred.place, deferred.expression) from None
        pieces.append(text.literals[index + 1])
    return "".join(pieces)


def _evaluate(deferred: Deferred, source: Source) -> Any:
    # The commonest two need no map of all names. That saves 2% of what each step costs when it is cached.
    match deferred.expression.path:
        case ("out",) if "out" in source.names:
            return source.names["out"]
        case ("steps", name, "out") if (picked := deferred.steps.get(name)) and picked.own:
            return source.step(picked.own)["out"]
    names = {**source.names, **deferred.names}
    if "params" in names:
        names["params"] = {name: _settled(value, source) for name, value in names["params"].items()}
    if deferred.steps:
        names["steps"] = {name: _view(picked, source) for name, picked in deferred.steps.items()}
    try:
        return source.finish(deferred, deferred.expression.evaluate(names))
    except FlowError as error:
        raise located(error, deferred.place, deferred.expression) from None


def _settled(value: Any, source: Source) -> Any:
    if type(value) is not DeferredParam:
        return value
    settled = value.convert(render(value.value, source))
    if value.is_path and settled is not None:
        source.saw_path(settled)
    return settled


def _view(picked: StepRefs, source: Source) -> dict[str, Any]:
    view = source.step(picked.own) if picked.own else {}
    if picked.at:
        view["at"] = lambda **axes: source.step(picked.at[tuple(sorted((k, as_text(axes[k])) for k in axes))])
    if picked.all is not None:
        view["all"] = [step for step in map(source.step, picked.all) if step["status"] != "skipped"]
    return view


def located(error: FlowError, place: Place, expression: Expression | None = None) -> WorkflowError:
    if isinstance(error, WorkflowError):
        return error
    if expression is None:
        return WorkflowError(place, error.problem, error.hint)
    problem = error.problem + (", once vars are expanded" if expression.written else "")
    text = (expression.written or expression.source).partition("\n")[0]
    return WorkflowError(place, problem, error.hint, of_text=text)
