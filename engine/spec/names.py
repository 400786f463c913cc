"""The names that an expression uses, and the errors for those that are not there."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from engine.errors import FlowError, suggest
from engine.spec.scalars import type_name


class UnknownName(FlowError):
    """A name that is not there: a slip, whichever branch it stands in."""

    def __init__(self, problem: str, hint: str, name: str) -> None:
        super().__init__(problem, hint)
        self.name = name


class Misspelt(UnknownName):
    """A step, a param, a var or a top-level name that is not there. It is an error even in a skipped step."""


class Mention(Struct, frozen=True):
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
