"""Finds the names that an expression uses, in the branch that it takes."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from jinja2 import nodes

from engine.errors import FlowError
from engine.spec.expressions import Mention
from engine.spec.sandbox import GLOBALS, evaluate_node, parse
from engine.spec.scalars import as_text

_PASSING_NODES = (nodes.List, nodes.Dict, nodes.Pair, nodes.Keyword, nodes.Add, nodes.Or)
_PASSING_FILTERS = ("join", "list", "map", "string", "raw", "default", "flags", "combine", "omit", "pick")


def find_mentions(
    source: str, names: Mapping[str, Any], is_known: Callable[[Mention], bool]
) -> list[Mention]:
    def settle(node: nodes.Expr) -> tuple[list[Mention], bool, Any]:
        """Its mentions, whether its value is known now, and that value."""
        if isinstance(node, nodes.Const):
            return [], True, node.value
        found = walk(node)
        known = all(map(is_known, found))
        return found, known, evaluate_node(node, names) if known else None

    def access(node: nodes.Node) -> list[Mention] | None:
        """For `root.key` and `root[key]`: the mention first, then those of the subscript."""
        if not isinstance(node, nodes.Getattr | nodes.Getitem) or not isinstance(node.node, nodes.Name):
            return None
        if isinstance(node, nodes.Getattr):
            return [Mention(node.node.name, node.attr)]
        if isinstance(node.arg, nodes.Slice):
            return None
        found, known, key = settle(node.arg)
        return [Mention(node.node.name, as_text(key) if known else None), *found]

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
            found, known, holds = settle(node.test)
            branches = [node.expr1 if holds else node.expr2] if known else [node.expr1, node.expr2]
            return found + [mention for branch in branches if branch for mention in walk(branch)]
        if isinstance(node, nodes.And | nodes.Or):
            found, known, holds = settle(node.left)
            decided = known and bool(holds) == isinstance(node, nodes.Or)
            return found if decided else found + walk(node.right)
        if isinstance(node, nodes.Call) and (step := step_member(node.node, "at")):
            return picked(node, step)
        if step := step_member(node, "all"):
            return [Mention("steps", step[0].key, "all"), *step[1:]]
        return access(node) or [mention for child in node.iter_child_nodes() for mention in walk(child)]

    return walk(parse(source))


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
