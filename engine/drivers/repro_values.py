"""Writes a planned value as workflow text again.

All that planning knew (params, matrix, the caller's variables, the host) becomes literal. Only what
a step learns when it runs stays an expression.
"""

import re
from collections.abc import Mapping
from typing import Any

from engine.plan.deferred import Late, Text
from engine.plan.graph import Steps
from engine.spec.expressions import Raw
from engine.spec.scalars import Spelled, plain

LATE_NAMES = ("steps", "out", "work", "jobs", "traced", "item")


class Writer:
    """For the values of one step."""

    def __init__(self, steps: Steps, names: Mapping[str, str], paths: Mapping[str, str]) -> None:
        """`names` are the steps' new ones. `paths` has the param that stands for each host path."""
        self.steps = steps
        self.mentioned: set[str] = set()
        self.paths_used: set[str] = set()
        self._names = names
        self._paths = paths
        longest_first = "|".join(map(re.escape, sorted(paths, key=len, reverse=True)))
        self._path = re.compile(rf"({longest_first})(?![\w.-])") if paths else None

    def value(self, value: Any) -> Any:
        if isinstance(value, Late):
            return "${{ " + self.expression(value) + " }}"
        if isinstance(value, Text):
            return self._text(value.literals, list(map(self.expression, value.holes)))
        if isinstance(value, str):
            return self._text([value], [])
        if isinstance(value, dict):
            return {self.value(key): self.value(item) for key, item in value.items() if item is not None}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value if item is not None]
        return plain(value)

    def expression(self, late: Late) -> str:
        path = late.expression.path or ("",)
        if path[0] in LATE_NAMES[1:]:
            return late.expression.source
        if path[0] == "steps" and path[2] in ("out", "values"):
            step_id = late.steps[path[1]].own
            if step_id and not self.steps[step_id].skipped:
                return ".".join((self.step(step_id), *path[2:]))
        from engine.drivers.repro_expressions import residue

        return residue(late, self)

    def step(self, step_id: str) -> str:
        self.mentioned.add(step_id)
        return f"steps.{self._names[step_id]}"

    def literal(self, value: Any, *, as_number: bool = False) -> str:
        """An expression for a known value. `3.10` keeps its spelling, unless it is calculated with."""
        if isinstance(value, Raw):
            return f"({self.literal(''.join(value))} | raw)"
        if isinstance(value, Spelled):
            return self.literal(value.real if as_number else str(value))  # type: ignore[attr-defined]
        if isinstance(value, str):
            texts, params = self._around_paths(value)
            pieces = [
                repr(texts[0]),
                *(p for pair in zip(params, map(repr, texts[1:]), strict=True) for p in pair),
            ]
            return f"({' ~ '.join(piece for piece in pieces if piece != repr(''))})" if params else pieces[0]
        if isinstance(value, dict):
            members = (f"{key!r}: {self.literal(item, as_number=as_number)}" for key, item in value.items())
            return "{" + ", ".join(members) + "}"
        if isinstance(value, list):
            return f"[{', '.join(self.literal(item, as_number=as_number) for item in value)}]"
        text = str(value).lower()
        return f"({text})" if text.startswith("-") else text

    def _around_paths(self, text: str) -> tuple[list[str], list[str]]:
        """The text's pieces, and the param for each host path between them."""
        pieces = self._path.split(text) if self._path else [text]
        self.paths_used.update(pieces[1::2])
        return pieces[::2], [f"params.{self._paths[path]}" for path in pieces[1::2]]

    def _text(self, literals: list[str], holes: list[str]) -> str:
        written = ""
        for literal, hole in zip(literals, [*holes, ""], strict=True):
            texts, params = self._around_paths(literal)
            for text, expression in zip(texts, [*params, hole], strict=True):
                written += text.replace("${{", "$${{")
                if expression:
                    # A dollar sign just before an expression would escape it.
                    bare = written.rstrip("$")
                    dollars = "${{ " + repr(written[len(bare) :]) + " | raw }}" if bare != written else ""
                    written = bare + dollars + "${{ " + expression + " }}"
        return written
