"""A file's `vars`. Each is expanded into the expression that uses it, before anything else looks at that.

So what a var mentions counts as if it were written in place. A part that holds no expression is not
expanded: it is looked up under the name `vars`, which keeps its type and a number's spelling.
"""

import re
from collections.abc import Iterator
from typing import Any

from engine.errors import FlowError, suggest
from engine.spec.expressions import Expression, split
from engine.spec.names import Misspelt
from engine.spec.places import Place, WorkflowError
from engine.spec.scalars import MAX_RESULT_BYTES, QUOTED

_Keys = tuple[str | int, ...]

# Patterns as text, so that a workflow without vars compiles none.
_KEY = r"""\s*\.\s*([A-Za-z_]\w*)|\[\s*['"]([\w-]+)['"]\s*\]"""
# Quoted text, a step's name and a keyword argument may spell `vars` too.
_USE = rf"(?s){QUOTED}|(?<![\w.])(?:steps\.[\w-]+|vars\b(?!\s*=[^=])(?P<keys>(?:{_KEY})*))"


class Vars:
    def __init__(self, written: dict[str, Any]) -> None:
        self.written = written
        self._expanded: dict[Expression, Expression] = {}
        self._sources: dict[_Keys, str] = {}
        self._expanding: list[_Keys] = []

    def expanded(self, expression: Expression) -> Expression:
        if "vars" not in expression.source:
            return expression
        if expression not in self._expanded:
            source = re.sub(_USE, self._replacement, expression.source)
            written = "" if source == expression.source else expression.source
            self._expanded[expression] = Expression.of(
                source, is_condition=expression.is_condition, written=written
            )
        return self._expanded[expression]

    def collection(self, written: Any, place: Place) -> tuple[Any, Place]:
        """For a field that only names a list or a map here: that, and its place. Otherwise the field."""
        if not self.written or type(written) is not str or not (path := _whole_path(written)):
            return written, place
        keys, value = self._descend(path[1:])
        if path != ("vars", *keys):
            return written, place
        value, own = self.collection(value, Place(place.file, path, place.used_at, place.original))
        return (value, own) if isinstance(value, list | dict) else (written, place)

    def errors(self, place: Place) -> Iterator[WorkflowError]:
        """Bad syntax, unknown vars and cycles, also in a var that nothing uses."""
        from engine.spec.sandbox import parse

        for keys, value in _parts(self.written, ()):
            try:
                if isinstance(value, str):
                    for expression in split(value)[1]:
                        parse(expression.source)
                self._source(keys, value)
            except (FlowError, RecursionError) as error:
                # The innermost var that was being expanded is at fault, not those that use it.
                at = Place(place.file, ("vars", *(self._expanding or [keys])[-1]), place.used_at)
                if isinstance(error, RecursionError):
                    yield WorkflowError(at, "vars mention one another too deeply")
                    return
                yield WorkflowError(at, error.problem, error.hint)
                # So that the vars which use it do not repeat the error.
                self._sources |= dict.fromkeys(self._expanding, "none")
                self._expanding.clear()

    def _descend(self, names: tuple[str, ...]) -> tuple[tuple[str, ...], Any]:
        """As many of the names as are keys of maps within maps, and the value there."""
        value: Any = self.written
        for depth, name in enumerate(names):
            if not isinstance(value, dict) or name not in value:
                return names[:depth], value
            value = value[name]
        return names, value

    def _target(self, accesses: str) -> tuple[_Keys, Any, str]:
        """From what follows `vars`: the keys that are written here, their value, and the accesses left."""
        found = list(re.finditer(_KEY, accesses))
        if not found:
            raise FlowError("a var must be named, as vars.NAME", "to pick one, make a map: vars.NAME[KEY]")
        names = tuple(access[1] or access[2] for access in found)
        keys, value = self._descend(names)
        if not keys:
            hint = suggest(names[0], self.written, "vars") if self.written else "this file has no `vars`"
            raise Misspelt(f"unknown var '{names[0]}'", hint, names[0])
        return keys, value, accesses[found[len(keys) - 1].end() :]

    def _replacement(self, use: re.Match[str]) -> str:
        if use["keys"] is None:
            return use[0]
        keys, value, rest = self._target(use["keys"])
        return self._source(keys, value) + rest if _has_expression(value) else use[0]

    def _source(self, keys: _Keys, value: Any) -> str:
        """An expression that gives the value, and can stand wherever a name can."""
        if keys in self._expanding:
            cycle = (*self._expanding[self._expanding.index(keys) :], keys)
            names = [".".join(("vars", *map(str, member))) for member in cycle]
            raise FlowError(f"{names[0]} stands for itself: {' → '.join(names)}")
        if keys not in self._sources:
            self._expanding.append(keys)
            source = self._spelt_out(keys, value)
            if len(source) > MAX_RESULT_BYTES:
                raise FlowError(f"vars.{keys[0]} expands to over the limit of {MAX_RESULT_BYTES // 10**6} MB")
            self._sources[self._expanding.pop()] = source
        return self._sources[keys]

    def _spelt_out(self, keys: _Keys, value: Any) -> str:
        if not _has_expression(value):
            return "vars" + "".join(f"[{key!a}]" for key in keys)
        if isinstance(value, list):
            return "[" + ", ".join(self._source((*keys, i), item) for i, item in enumerate(value)) + "]"
        if isinstance(value, dict):
            pairs = (f"{self._text(key)}: {self._source((*keys, key), item)}" for key, item in value.items())
            return "{" + ", ".join(pairs) + "}"
        return self._text(value)

    def _text(self, text: str) -> str:
        literals, expressions = split(text)
        expanded = map(self.expanded, expressions)
        operands = [inner.source if inner.path else f"({inner.source})" for inner in expanded]
        if literals == ("", ""):
            return operands[0]
        pieces = [ascii(literals[0])]
        for operand, literal in zip(operands, literals[1:], strict=True):
            pieces += (operand, ascii(literal))
        return f"({' ~ '.join(pieces)})"


def _whole_path(text: str) -> tuple[str, ...] | None:
    """The names, if the text is one expression that is a dotted name under `vars`."""
    match = re.fullmatch(r"\$\{\{\s*(vars(?:\.\w+)+)\s*\}\}", text)
    return tuple(match[1].split(".")) if match else None


def _parts(value: Any, keys: _Keys) -> Iterator[tuple[_Keys, Any]]:
    """Each value within a list or a map that holds an expression, the innermost first."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if _has_expression(item):
            if not isinstance(item, str):
                yield from _parts(item, (*keys, key))
            yield (*keys, key), item


def _has_expression(value: Any) -> bool:
    return "${{" in str(value)
