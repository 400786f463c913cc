"""The language of metric formulas: Linux perf's, with the few additions of Intel's own tables."""

import math
import operator
import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, v_args
from msgspec import Struct

_LONGEST = 100_000
_GRAMMAR = r"""
?start: either | either "if" either "else" start -> choice
?either: unlike | either OR unlike -> binary
?unlike: both | unlike XOR both -> binary
?both: comparison | both AND comparison -> binary
?comparison: sum | comparison COMPARE sum -> binary
?sum: product | sum (PLUS | MINUS) product -> binary
?product: factor | product TIMES factor -> binary
?factor: atom | MINUS factor -> negate
?atom: NUMBER -> number
     | NAME -> name
     | NAME "[" NUMBER "]" -> one_unit
     | LITERAL -> literal
     | NAME "(" start ("," start)* ")" -> call
     | "(" start ")"

OR: /\|\|?/
XOR: "^"
AND: /&&?/
COMPARE: /[<>]( *=)?/
PLUS: "+"
MINUS: "-"
TIMES: /[*\/%]/
LITERAL: /#\w+/
NUMBER.2: /(\d+\.?\d*|\.\d+)(e[-+]?\d+)?(?![\w.:@?\\])/i | /nan\b/i
NAME: /([\w.:@?]|\\[-,=])+/
%ignore /\s+/
"""

ABOUT_EVENTS = {"has_event", "source_count", "aggr_nr", "strcmp_cpuid_str"}
_OF_TWO = {"min", "max", "d_ratio"}
Value = float | None


class FormulaError(ValueError):
    pass


class Term(Struct, frozen=True):
    operator: str
    """`number`, `name`, `literal`, `if`, a sign, or a function's name."""
    text: str = ""
    """The number or the name, also for a function about an event."""
    operands: tuple["Term", ...] = ()

    def walk(self) -> Iterator["Term"]:
        waiting = [self]
        while waiting:
            yield (term := waiting.pop())
            waiting += reversed(term.operands)


@v_args(inline=True)
class _Terms(Transformer[Token, Term]):
    def number(self, token: Token) -> Term:
        return Term("number", str(token))

    def name(self, token: Token) -> Term:
        return Term("name", token.replace("\\", "").replace("@", "/"))

    def literal(self, token: Token) -> Term:
        return Term("literal", token[1:].lower())

    def one_unit(self, token: Token, _index: Token) -> Term:
        """perf adds up an uncore event's units, so their mean stands for one of them."""
        event = self.name(token)
        return Term("/", operands=(event, Term("source_count", event.text)))

    def negate(self, _sign: Token, operand: Term) -> Term:
        return Term("-", operands=(Term("number", "0"), operand))

    def binary(self, left: Term, sign: Token, right: Term) -> Term:
        return Term(re.sub(r" |(?<=[&|])[&|]", "", sign), operands=(left, right))

    def choice(self, then: Term, condition: Term, otherwise: Term) -> Term:
        return Term("if", operands=(condition, then, otherwise))

    def call(self, function: Token, *operands: Term) -> Term:
        if function in _OF_TWO and len(operands) == 2:
            return Term(str(function), operands=operands)
        if function in ABOUT_EVENTS and len(operands) == 1 and operands[0].operator == "name":
            return Term(str(function), operands[0].text)
        if function in _OF_TWO | ABOUT_EVENTS:
            raise FormulaError(f"{function} takes {'two values' if function in _OF_TWO else 'one name'}")
        raise FormulaError(f"there is no function {function}")


@cache
def _parser() -> Callable[[str], Any]:
    return Lark(_GRAMMAR, parser="lalr", transformer=_Terms()).parse


@lru_cache(maxsize=4096)
def parse(formula: str) -> Term:
    if len(formula) > _LONGEST:
        raise FormulaError(f"the formula is longer than the limit of {_LONGEST:,} characters")
    try:
        term: Term = _parser()(formula)
    except UnexpectedInput as error:
        if getattr(getattr(error, "token", None), "type", "") == "$END":
            raise FormulaError("the formula ends too soon") from None
        at = error.pos_in_stream or 0
        raise FormulaError(f"unexpected '{formula[at : at + 20]}' at character {at + 1}") from None
    return term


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
