"""Finds the names that an expression uses, in the branch that it takes."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from jinja2 import nodes

from engine.errors import FlowError
from engine.spec.names import Mention
from engine.spec.sandbox import GLOBALS, evaluate, parse
from engine.spec.scalars import as_text, is_true

_PASSING_NODES = (nodes.List, nodes.Dict, nodes.Pair, nodes.Keyword, nodes.Add, nodes.Or)
_PASSING_FILTERS = ("join", "list", "map", "string", "raw", "default", "flags", "combine", "omit", "pick")
_TAKE_UNDEFINED = ("default", "d", "defined", "undefined")


def find_mentions(
    source: str, names: Mapping[str, Any], is_known: Callable[[Mention], bool], *, is_condition: bool
) -> list[Mention]:
    holds = is_true if is_condition else bool
    provided_for = _provided_for(source)

    def settle(node: nodes.Expr) -> tuple[list[Mention], bool, Any]:
        """Its mentions, whether its value is known now, and that value."""
        if isinstance(node, nodes.Const):
            return [], True, node.value
        found = walk(node)
        known = all(map(is_known, found))
        return found, known, evaluate(node, names, is_condition=is_condition) if known else None

    def access(node: nodes.Node) -> list[Mention] | None:
        """For `root.key` and `root[key]`: the mention first, then those of the subscript."""
        if not isinstance(node, nodes.Getattr | nodes.Getitem) or not isinstance(node.node, nodes.Name):
            return None
        root = node.node.name
        if isinstance(node, nodes.Getattr):
            return [Mention(root, node.attr, may_be_undefined=(root, node.attr) in provided_for)]
        if isinstance(node.arg, nodes.Slice):
            return None
        found, known, key = settle(node.arg)
        is_provided_for = (root, repr(node.arg)) in provided_for
        return [Mention(root, as_text(key) if known else None, may_be_undefined=is_provided_for), *found]

    def step_member(node: nodes.Node, member: str) -> list[Mention] | None:
        found = access(node.node) if isinstance(node, nodes.Getattr) and node.attr == member else None
        return found if found and found[0].root == "steps" else None

    def picked(call: nodes.Call, step: list[Mention]) -> list[Mention]:
        axes, found = [], step[1:]
        for keyword in call.kwargs:
            used, known, value = settle(keyword.value)
            if not known:
                raise FlowError("the arguments of at() must be known before anything runs")
            axes.append((keyword.key, as_text(value)))
            found += used
        if call.args or call.dyn_args or call.dyn_kwargs:
            raise FlowError("at() takes axes by name", "write at(axis=value)")
        return [Mention("steps", step[0].key, tuple(sorted(axes))), *found]

    def walk(node: nodes.Node) -> list[Mention]:
        if isinstance(node, nodes.Name):
            return [] if node.name in GLOBALS else [Mention(node.name)]
        if isinstance(node, nodes.CondExpr):
            found, known, value = settle(node.test)
            branches = [node.expr1 if holds(value) else node.expr2] if known else [node.expr1, node.expr2]
            return found + [mention for branch in branches if branch for mention in walk(branch)]
        if isinstance(node, nodes.And | nodes.Or):
            found, known, value = settle(node.left)
            decided = known and holds(value) == isinstance(node, nodes.Or)
            return found if decided else found + walk(node.right)
        if isinstance(node, nodes.Call) and (step := step_member(node.node, "at")):
            return picked(node, step)
        if step := step_member(node, "all"):
            return [Mention("steps", step[0].key, "all"), *step[1:]]
        if isinstance(node, nodes.Getattr) and (step := step_member(node, node.attr)):
            return [Mention("steps", step[0].key, member=node.attr), *step[1:]]
        return access(node) or [mention for child in node.iter_child_nodes() for mention in walk(child)]

    return walk(parse(source))


@cache
def _provided_for(source: str) -> set[tuple[str, str]]:
    """Each root and key that the expression gives a `default`, or tests for being defined."""
    tree = parse(source)
    found: set[tuple[str, str]] = set()
    for node in (tree, *tree.find_all((nodes.Filter, nodes.Test))):
        if isinstance(node, nodes.Filter | nodes.Test):
            # As in `select('defined')`.
            named = [argument.value for argument in node.args[:1] if isinstance(argument, nodes.Const)]
            if any(name in _TAKE_UNDEFINED for name in (node.name, *named)):
                found |= set(_accesses(node.node))
    return found


def _accesses(node: nodes.Node | None) -> Iterator[tuple[str, str]]:
    """Those whose value, if undefined, is the node's own or one of its items."""
    match node:
        case nodes.Getattr(node=nodes.Name(name=root), attr=key):
            yield root, key
        case nodes.Getitem(node=nodes.Name(name=root), arg=key):
            yield root, repr(key)
        case nodes.CondExpr(expr1=first, expr2=second):
            yield from (*_accesses(first), *_accesses(second))
        case nodes.And(right=last) | nodes.Or(right=last):
            yield from _accesses(last)
        case nodes.List(items=items):
            yield from (access for item in items for access in _accesses(item))


@cache
def looks_at_placeholders(source: str) -> bool:
    """Whether it does more with `out`, `work`, `jobs` or a step's `out` than to pass it on."""

    def looks(node: nodes.Node, is_passed_on: bool) -> bool:
        name = getattr(node, "name", None) or getattr(node, "attr", None) or getattr(node, "value", None)
        if isinstance(node, nodes.Name | nodes.Getattr | nodes.Const) and name in ("out", "work", "jobs"):
            return not is_passed_on or name == "jobs"
        if isinstance(node, nodes.CondExpr):
            branches = (branch for branch in (node.expr1, node.expr2) if branch)
            return looks(node.test, False) or any(looks(branch, is_passed_on) for branch in branches)
        passes_on = isinstance(node, _PASSING_NODES) or (
            isinstance(node, nodes.Filter) and name in _PASSING_FILTERS
        )
        return any(looks(child, is_passed_on and passes_on) for child in node.iter_child_nodes())

    return looks(parse(source), True)
