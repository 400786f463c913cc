"""What is left of an expression when all that planning knew is worked out."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from jinja2 import nodes

from engine.drivers.repro_values import LATE_NAMES, Writer
from engine.errors import FlowError
from engine.plan.deferred import Late, Pending, Picked, Text
from engine.spec.sandbox import evaluate_node, parse
from engine.spec.scalars import as_text

_UNDEFINED = "{}.undefined"
_COMPARISONS = {
    "eq": "==",
    "ne": "!=",
    "gt": ">",
    "gteq": ">=",
    "lt": "<",
    "lteq": "<=",
    "in": "in",
    "notin": "not in",
}
_CONVERSIONS = {
    "string": "({} | string)",
    "int": "({} | int)",
    "float": "({} | float)",
    "bool": "(({} | string | lower) in ['true', 'yes', 'on', '1'])",
}


def residue(late: Late, writer: Writer) -> str:
    return _Residue(late, writer).bare(parse(late.expression.source))


class _Residue:
    def __init__(self, late: Late, writer: Writer) -> None:
        self._late = late
        self._writer = writer
        params = late.names.get("params", {})
        self._pending = {name: value for name, value in params.items() if isinstance(value, Pending)}

    def bare(self, node: nodes.Node, *, as_number: bool = False) -> str:
        node = self._branch_taken(node)
        if not self._is_known(node):
            return self._late_node(node, as_number=as_number)
        try:
            return self._writer.literal(self._value(node), as_number=as_number)
        except FlowError:
            return _UNDEFINED  # For `default` to replace, or in a branch that is not taken.

    def _operand(self, node: nodes.Node, *, as_number: bool = False) -> str:
        node = self._branch_taken(node)
        text = self.bare(node, as_number=as_number)
        is_whole = isinstance(node, nodes.Name | nodes.Literal | nodes.Getattr | nodes.Getitem | nodes.Call)
        return text if is_whole or self._is_known(node) else f"({text})"

    def _value(self, node: Any) -> Any:
        return node.value if isinstance(node, nodes.Const) else evaluate_node(node, self._late.names)

    def _is_known(self, node: nodes.Node) -> bool:
        if isinstance(node, nodes.Name):
            return node.name not in LATE_NAMES and not (node.name == "params" and self._pending)
        if self._pending and (key := self._key_of("params", node)) is not None:
            return key not in self._pending
        return all(map(self._is_known, node.iter_child_nodes()))

    def _branch_taken(self, node: nodes.Node) -> nodes.Node:
        with suppress(FlowError):
            if isinstance(node, nodes.CondExpr) and node.expr2 and self._is_known(node.test):
                return self._branch_taken(node.expr1 if self._value(node.test) else node.expr2)
            if isinstance(node, nodes.And | nodes.Or) and self._is_known(node.left):
                decided = bool(self._value(node.left)) == isinstance(node, nodes.Or)
                return self._branch_taken(node.left if decided else node.right)
        return node

    def _key(self, node: nodes.Node) -> str | None:
        """The key of `x.key` or `x[key]`, if it is known."""
        if isinstance(node, nodes.Getattr):
            return node.attr
        if isinstance(node, nodes.Getitem) and not isinstance(node.arg, nodes.Slice):
            with suppress(FlowError):
                return as_text(self._value(node.arg)) if self._is_known(node.arg) else None
        return None

    def _key_of(self, root: str, node: nodes.Node) -> str | None:
        owner = node.node if isinstance(node, nodes.Getattr | nodes.Getitem) else None
        return self._key(node) if isinstance(owner, nodes.Name) and owner.name == root else None

    def _late_node(self, node: nodes.Node, *, as_number: bool) -> str:
        operand = self._operand
        if step_id := self._step_id(node):
            return self._step_view(step_id)
        match node:
            case nodes.Name(name="params"):
                return self._unsettled(self._late.names["params"])
            case nodes.Name():
                return node.name
            case nodes.Getattr() | nodes.Getitem():
                return self._member(node, as_number=as_number)
            case nodes.CondExpr():
                return (
                    f"{operand(node.expr1)} if {operand(node.test)} else {operand(node.expr2 or node.expr1)}"
                )
            case nodes.BinExpr():
                as_number = not isinstance(node, nodes.And | nodes.Or)
                left, right = (operand(side, as_number=as_number) for side in (node.left, node.right))
                return f"{left} {node.operator} {right}"
            case nodes.UnaryExpr():
                return f"{node.operator} {operand(node.node)}"
            case nodes.Compare():
                rest = (f"{_COMPARISONS[op.op]} {operand(op.expr, as_number=True)}" for op in node.ops)
                return " ".join((operand(node.expr, as_number=True), *rest))
            case nodes.List() | nodes.Tuple():
                items = ", ".join(map(self.bare, node.items))
                return f"[{items}]" if isinstance(node, nodes.List) else f"({items},)"
            case nodes.Dict():
                return "{" + ", ".join(f"{operand(p.key)}: {operand(p.value)}" for p in node.items) + "}"
            case nodes.Filter() | nodes.Test() | nodes.Call():
                return self._applied(node)
        raise FlowError(f"the expression `{self._late.expression.source}` cannot be written out")

    def _applied(self, node: nodes.Filter | nodes.Test | nodes.Call) -> str:
        subject, arguments = node.node, ", ".join(self._arguments(node))
        assert subject
        if isinstance(node, nodes.Call):
            if isinstance(subject, nodes.Getattr):
                return f"{self._operand(subject.node)}.{subject.attr}({arguments})"
            return (
                f"{subject.name if isinstance(subject, nodes.Name) else self._operand(subject)}({arguments})"
            )
        if node.name == "join" and not arguments and isinstance(subject, nodes.List) and subject.items[1:]:
            return " ~ ".join(map(self._operand, subject.items))
        applied = f"{node.name}({arguments})" if arguments else node.name
        return f"{self._operand(subject)} {'|' if isinstance(node, nodes.Filter) else 'is'} {applied}"

    def _arguments(self, node: nodes.Filter | nodes.Test | nodes.Call) -> Iterator[str]:
        yield from map(self.bare, node.args)
        yield from (f"{keyword.key}={self.bare(keyword.value)}" for keyword in node.kwargs)
        for stars, more in (("*", node.dyn_args), ("**", node.dyn_kwargs)):
            if more:
                yield stars + self._operand(more)

    def _member(self, node: nodes.Getattr | nodes.Getitem, *, as_number: bool) -> str:
        key = self._key(node)
        if self._key_of("params", node) is not None:
            return self._unsettled(self._pending[str(key)])
        if self._key_of("steps", node) is not None:
            return _UNDEFINED
        if key == "all" and (picked := self._picked(node.node)):
            return self._all(picked)
        if key and (step_id := self._step_id(node.node)):
            return self._step_member(step_id, key)
        owner = self._operand(node.node, as_number=as_number)
        if isinstance(node, nodes.Getattr):
            return f"{owner}.{node.attr}"
        ends = (
            [getattr(node.arg, end) for end in nodes.Slice.fields]
            if isinstance(node.arg, nodes.Slice)
            else []
        )
        subscript = ":".join(self._operand(end) if end else "" for end in ends) or self.bare(node.arg)
        return f"{owner}[{subscript}]"

    def _picked(self, node: nodes.Node) -> Picked | None:
        return self._late.steps.get(self._key_of("steps", node) or "")

    def _step_id(self, node: nodes.Node) -> str | None:
        """For `steps.X` and `steps.X.at(…)`."""
        if picked := self._picked(node):
            return picked.own
        callee = node.node if isinstance(node, nodes.Call) else None
        if (
            isinstance(callee, nodes.Getattr)
            and callee.attr == "at"
            and (picked := self._picked(callee.node))
        ):
            assert isinstance(node, nodes.Call)
            return picked.at[tuple(sorted((k.key, as_text(self._value(k.value))) for k in node.kwargs))]
        return None

    def _step_member(self, step_id: str, key: str) -> str:
        step = self._writer.steps[step_id]
        if key != "matrix" and not step.skipped:
            return f"{self._writer.step(step_id)}.{key}"
        known = {"out": "/nonexistent", "values": {}, "status": "skipped", "matrix": step.matrix}
        return self._writer.literal(known[key]) if key in known else _UNDEFINED

    def _step_view(self, step_id: str) -> str:
        members = (
            f"{key!r}: {self._step_member(step_id, key)}" for key in ("out", "values", "status", "matrix")
        )
        return "{" + ", ".join(members) + "}"

    def _all(self, picked: Picked) -> str:
        live = [step_id for step_id in picked.all or () if not self._writer.steps[step_id].skipped]
        if "matrix" in self._late.expression.source:
            return f"[{', '.join(map(self._step_view, live))}]"
        # Each `all` is empty if its step turns out to be skipped.
        return f"([{', '.join(f'{self._writer.step(step_id)}.all' for step_id in live)}] | sum(start=[]))"

    def _unsettled(self, value: Any) -> str:
        """A template's param that mentions steps, or a part of one."""
        if isinstance(value, Pending):
            return _CONVERSIONS.get(value.convert.func.__self__.type, "{}").format(
                self._unsettled(value.value)
            )
        if isinstance(value, Late):
            return f"({self._writer.expression(value)})"
        if isinstance(value, Text):
            pairs = zip(value.holes, value.literals[1:], strict=True)
            pieces = [value.literals[0], *(piece for pair in pairs for piece in pair)]
            return f"({' ~ '.join(map(self._unsettled, pieces))})"
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key!r}: {self._unsettled(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list):
            return f"[{', '.join(map(self._unsettled, value))}]"
        return self._writer.literal(value)
