"""Finds the `${{ … }}` expressions in a text. A plain dotted name is evaluated here, without Jinja."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from msgspec import Struct

from engine.errors import FlowError, suggest
from engine.spec.scalars import type_name

MAX_RESULT_BYTES = 1_000_000
QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""

_OPENING = re.compile(r"\$?\$\{\{")
_DOTTED = re.compile(r"(steps\.[\w-]+|[A-Za-z_]\w*)(?:\.[A-Za-z_]\w*)*")
_TOKEN = re.compile(QUOTED + "|[{}]", re.DOTALL)
_CONSTANTS = frozenset(("true", "false", "none", "null", "True", "False", "None"))


class UnknownName(FlowError):
    """A name that is not there: a slip, whichever branch it stands in."""

    def __init__(self, problem: str, hint: str, name: str) -> None:
        super().__init__(problem, hint)
        self.name = name


class Misspelt(UnknownName):
    """A step, a param, a var or a top-level name that is not there. It is an error even in a skipped step."""


class Raw(str):
    """Shell code, spliced into a command on purpose."""


class Mention(Struct, frozen=True, gc=False):
    """A name that an expression uses, in the branch that it takes."""

    root: str
    key: str | None = None
    """What follows the root. None where the whole is used, or the key is not known yet."""
    instances: str | tuple[tuple[str, Any], ...] | None = None
    """For a step: "all", or the arguments of `at`."""
    member: str | None = None
    """For a step: what is asked of it, such as `out`."""
    may_be_undefined: bool = False
    """The expression provides for that, with `default` or `is defined`."""


class Expression(Struct, frozen=True, gc=False):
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
            from engine.spec.sandbox import evaluate

            return evaluate(self, names)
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

            return find_mentions(self, names, is_known)
        every = "all" if path[0] == "steps" and path[2:3] == ("all",) else None
        return [Mention(path[0], path[1] if len(path) > 1 else None, every)]


def unknown_key(owner: str, value: object, key: str) -> UnknownName:
    if not owner:
        assert isinstance(value, Mapping)
        for root in ("params", "matrix", "vars"):
            if key in value.get(root, ()):
                return Misspelt(f"unknown name '{key}'", f"did you mean '{root}.{key}'?", key)
        return Misspelt(f"unknown name '{key}'", suggest(key, value, "names"), key)
    if owner == "env":
        return UnknownName(f"the variable {key} is not set", f"set it, or write env.{key} | default('')", key)
    if not isinstance(value, Mapping):
        return UnknownName(f"{owner} is {type_name(value)}, and has no '{key}'", "", key)
    noun = {"params": "param", "matrix": "matrix axis"}.get(owner)
    problem = f"unknown {noun} '{key}'" if noun else f"{owner} has no '{key}'"
    if dotted := next((name for name in map(str, value) if name.startswith(f"{key}.")), None):
        hint = f"a name with a dot goes in brackets: {owner}['{dotted}']"
    elif key in ("items", "keys", "get"):
        hint = "a dot always means a key: use | items, | list or | default(…)"
    else:
        hint = suggest(key, map(str, value), "params" if owner == "params" else "keys")
    return (Misspelt if owner == "params" else UnknownName)(problem, hint, key)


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
        end = _closing(text, position)
        expressions.append(Expression.of(text[position:end].strip()))
        position = end + 2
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
