"""Finds the `${{ … }}` expressions in a text. A plain dotted name is evaluated here, without Jinja."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from msgspec import Struct

from engine.errors import FlowError
from engine.spec.names import Mention, unknown_key
from engine.spec.scalars import QUOTED

_OPENING = re.compile(r"\$\$\{\{|\$\{\{(?: *([\w.-]+) *\}\})?")
"""It takes in the whole of an expression that is one word, whose end then needs no search."""
_DOTTED = re.compile(r"(steps\.[\w-]+|[A-Za-z_]\w*)(?:\.[A-Za-z_]\w*)*")
_TOKEN = re.compile(QUOTED + "|[{}]", re.DOTALL)
_CONSTANTS = frozenset(("true", "false", "none", "null", "True", "False", "None"))


class Expression(Struct, frozen=True):
    source: str
    path: tuple[str, ...] | None = None
    """The names, if it is a plain dotted name."""
    is_condition: bool = False
    """Then a text in it counts as what it spells: see `ConditionText`."""
    written: str = ""
    """What the file has, if vars were expanded to give `source`."""

    @classmethod
    def of(cls, source: str, *, is_condition: bool = False, written: str = "") -> "Expression":
        dotted = _DOTTED.fullmatch(source)
        path = tuple(source.split(".")) if dotted and dotted[1] not in _CONSTANTS else None
        return cls(source, path, is_condition, written)

    def evaluate(self, names: Mapping[str, Any]) -> Any:
        if self.path is None:
            from engine.spec.sandbox import evaluate, parse

            return evaluate(parse(self.source), names, is_condition=self.is_condition)
        value: Any = names
        for depth, key in enumerate(self.path):
            try:
                value = value[key]
            except (KeyError, TypeError):
                raise unknown_key(".".join(self.path[:depth]), value, key) from None
        return value

    def mentions(self, names: Mapping[str, Any], is_known: Callable[[Mention], bool]) -> list[Mention]:
        """What it uses. Conditions and subscripts that use only known `names` are settled first."""
        path = self.path
        if path is None:
            from engine.spec.mentions import find_mentions

            return find_mentions(self.source, names, is_known, is_condition=self.is_condition)
        every = "all" if path[0] == "steps" and path[2:3] == ("all",) else None
        return [Mention(path[0], path[1] if len(path) > 1 else None, every)]


@lru_cache(maxsize=512)
def split(text: str) -> tuple[tuple[str, ...], tuple[Expression, ...]]:
    """The literal pieces of a text, and the expressions between them."""
    literals, expressions = [""], []
    position = 0
    while match := _OPENING.search(text, position):
        literals[-1] += text[position : match.start()]
        position = match.end()
        if match[0] == "$${{":
            literals[-1] += "${{"
            continue
        if not (source := match[1]):
            end = _closing(text, position)
            source, position = text[position:end].strip(), end + 2
        expressions.append(Expression.of(source))
        literals.append("")
    literals[-1] += text[position:]
    return tuple(literals), tuple(expressions)


def _closing(text: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if token[0] == "{":
            depth += 1
        elif token[0] == "}":
            if depth <= 0 and text.startswith("}}", token.start()):
                return token.start()
            depth -= 1
    raise FlowError("this ${{ is never closed", "end it with }}, or write $${{ for a literal ${{")
