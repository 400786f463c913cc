"""Evaluates a formula as perf does, but for one thing: a count that is missing gives no value, not 0."""

import math
import operator
from collections.abc import Callable

from engine.trace.topdown.grammar import Term

Value = float | None


def _remainder(a: float, b: float) -> float:
    return math.fmod(int(a), int(b)) if math.isfinite(a) and math.isfinite(b) and int(b) else math.nan


_OPERATIONS: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: a / b if b else math.nan,
    "%": _remainder,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "&": lambda a, b: bool(a and b),
    "|": lambda a, b: bool(a or b),
    "^": lambda a, b: bool(a) != bool(b),
    "min": lambda a, b: a if a < b else b,
    "max": lambda a, b: a if a > b else b,
    "d_ratio": lambda a, b: a / b if b else 0.0,
}


def calculate(term: Term, look_up: Callable[[Term], Value]) -> Value:
    """`look_up` gives names, literals and functions about events. Only the branch taken is looked up."""
    if term.operator == "number":
        return float(term.text)
    if not term.operands:
        return look_up(term)
    if term.operator == "if":
        condition = calculate(term.operands[0], look_up)
        return None if condition is None else calculate(term.operands[1 if condition else 2], look_up)
    left, right = (calculate(operand, look_up) for operand in term.operands)
    known = [bool(side) for side in (left, right) if side is not None]
    # One side can settle a threshold whose other side was not recorded.
    if term.operator == "&" and False in known:
        return 0.0
    if term.operator == "|" and True in known:
        return 1.0
    return None if left is None or right is None else float(_OPERATIONS[term.operator](left, right))
