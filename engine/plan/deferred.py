"""Values that are known only when their step runs, and their rendering.

Planning evaluates every expression that it can. What is left stands in the step's fields as `Late` and
`Text`, which carry all that they need but the results of other steps.
"""

from collections.abc import Mapping
from typing import Any, Protocol

from msgspec import Struct, field

from engine.errors import FlowError
from engine.spec.expressions import Expression
from engine.spec.places import Place, WorkflowError
from engine.spec.quoting import Context, quote
from engine.spec.scalars import as_text


class StepRefs(Struct, gc=False):
    """The instances that an expression means by `steps.X`."""

    own: str | None = None
    at: dict[tuple[tuple[str, str], ...], str] = field(default_factory=dict)
    all: list[str] | None = None


class Late(Struct, gc=False):
    expression: Expression
    place: Place
    names: dict[str, Any]
    """What it uses of the names that planning knew."""
    steps: dict[str, StepRefs] = field(default_factory=dict)


class Text(Struct, gc=False):
    """Literal pieces, with a late value between each two."""

    literals: list[str]
    holes: list[Late]
    contexts: list[Context] | None
    """How to quote each, in a script."""


class Pending(Struct):
    """A param whose value mentions steps."""

    value: Any
    lates: list[Late]
    convert: Any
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

    def finish(self, late: Late, value: Any) -> Any:
        """The last word on an expression's value."""


def render(value: Any, source: Source) -> Any:
    kind = type(value)
    if kind is Text:
        return _render_text(value, source)
    if kind is Late:
        return _evaluate(value, source)
    if kind is dict:
        return {key: render(item, source) for key, item in value.items()}
    if kind is list:
        return [render(item, source) for item in value]
    return value


def words(value: Any) -> list[str]:
    """A list of texts, from one value or nested lists of them. Unset ones are dropped."""
    if type(value) is not list:
        return [] if value is None else [as_text(value)]
    return [word for item in value for word in ([item] if type(item) is str else words(item))]


def is_late(value: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return any(map(is_late, value)) if isinstance(value, list) else isinstance(value, Late | Text)


def _render_text(text: Text, source: Source) -> str:
    pieces = [text.literals[0]]
    for index, late in enumerate(text.holes):
        value = _evaluate(late, source)
        try:
            pieces.append(quote(value, text.contexts[index]) if text.contexts else as_text(value))
        except FlowError as error:
            raise located(error, late.place, late.expression) from None
        pieces.append(text.literals[index + 1])
    return "".join(pieces)


def _evaluate(late: Late, source: Source) -> Any:
    # The commonest two, without a map of all names.
    match late.expression.path:
        case ("out",) if "out" in source.names:
            return source.names["out"]
        case ("steps", name, "out") if (picked := late.steps.get(name)) and picked.own:
            return source.step(picked.own)["out"]
    names = {**source.names, **late.names}
    if "params" in names:
        names["params"] = {name: _settled(value, source) for name, value in names["params"].items()}
    if late.steps:
        names["steps"] = {name: _view(picked, source) for name, picked in late.steps.items()}
    try:
        return source.finish(late, late.expression.evaluate(names))
    except FlowError as error:
        raise located(error, late.place, late.expression) from None


def _settled(value: Any, source: Source) -> Any:
    if type(value) is not Pending:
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
