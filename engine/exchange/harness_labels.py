"""What intel/llvm's harness called the library's benchmarks, from the table that comes with the library."""

from typing import Any

from engine.bundled import LIBRARY, WORKFLOWS
from engine.plan.step import Step
from engine.spec.expressions import split
from engine.spec.places import Place
from engine.spec.scalars import as_text
from engine.spec.vars import Vars
from engine.spec.workflow import read_limited
from engine.spec.yaml_data import parse_yaml


class HarnessLabels:
    def __init__(self) -> None:
        place = Place(str(WORKFLOWS / "harness-labels.yaml"))
        table = parse_yaml(read_limited(place), place, [])
        self._vars = Vars(table["vars"])
        self._by_file = {f"{LIBRARY / name}.yaml": steps for name, steps in table["labels"].items()}

    def of(self, step: Step) -> list[str | dict[str, str]]:
        """In the form of a benchmark's `aliases`."""
        written = self._by_file.get(step.place.file, {}).get(step.path[-1].name, [])
        names = {"matrix": step.matrix, "vars": self._vars.written}
        return [
            self._text(alias, names)
            if isinstance(alias, str)
            else {key: self._text(text, names) for key, text in alias.items()}
            for alias in (written if isinstance(written, list) else [written])
        ]

    def _text(self, written: str, names: dict[str, Any]) -> str:
        (text, *literals), expressions = split(written)
        for expression, literal in zip(expressions, literals, strict=True):
            text += as_text(self._vars.expanded(expression).evaluate(names)) + literal
        return " ".join(text.split())
