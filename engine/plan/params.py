"""A workflow's params: their declarations, and the conversion of what is given for them."""

import os
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from engine.errors import FlowError, suggest
from engine.paths import is_local
from engine.spec.places import Place, WorkflowError, WorkflowErrors
from engine.spec.scalars import as_text, exact_str, parse_scalar, type_name
from engine.spec.workflow import read_limited

_TYPES = ((bool, "bool"), (int, "int"), (float, "float"), (list, "list"), (dict, "map"))
_EXPECTED = {"int": "a whole number", "float": "a number", "bool": "true or false", "map": "a map"}
_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)


class Param(Struct, frozen=True):
    name: str
    place: Place
    type: str
    required: bool
    default: Any
    choices: list[Any] | None = None
    help: str = ""

    @classmethod
    def declared(cls, name: str, written: Any, place: Place) -> "Param":
        spec = written if isinstance(written, dict) else {"default": written}
        default, choices = spec.get("default"), spec.get("choices")
        inferred = next((kind for python, kind in _TYPES if isinstance(default, python)), "string")
        if choices and any(isinstance(choice, str) for choice in choices) and inferred != "list":
            inferred = "string"
        kind = spec.get("type", inferred)
        return cls(name, place, kind, "default" not in spec, default, choices, as_text(spec.get("help")))

    def convert(self, folder: str, value: Any) -> Any:
        """The value in this param's type. A relative path is taken from `folder`."""
        if value is None:
            return None
        converted = _converted(self.type, value)
        if converted is None:
            found = type_name(value) if isinstance(value, list | dict) else f"'{as_text(value)}'"
            expected = _EXPECTED.get(self.type, "text")
            hint = f"declare it with `type: string` to allow any text ({self.place})"
            raise FlowError(f"the param '{self.name}' must be {expected}, not {found}", self.help or hint)
        if self.choices is not None:
            allowed = [as_text(choice) for choice in self.choices]
            for item in converted if isinstance(converted, list) else [converted]:
                if as_text(item) not in allowed:
                    problem = f"the param '{self.name}' cannot be '{as_text(item)}'"
                    raise FlowError(problem, suggest(as_text(item), allowed))
        if self.type == "path" or (self.type == "url" and is_local(converted)):
            return os.path.abspath(os.path.join(folder, os.path.expanduser(converted))) if converted else None
        return converted


def _converted(kind: str, value: Any) -> Any:
    """None if it cannot be."""
    if kind in ("list", "map") and isinstance(value, str):
        if value.startswith(("[", "{")):
            value = _parse_inline(value)
        elif kind == "list":
            return [parse_scalar(item.strip()) for item in value.split(",") if item.strip()]
    if kind == "map" or isinstance(value, dict):
        return value if kind == "map" and isinstance(value, dict) else None
    if kind == "list" or isinstance(value, list):
        return (value if isinstance(value, list) else [value]) if kind == "list" else None
    if kind == "bool":
        return _BOOLEANS.get(as_text(value).lower())
    if kind in ("int", "float"):
        number = parse_scalar(value) if isinstance(value, str) else value
        if kind == "int" and isinstance(number, float) and number.is_integer():
            number = int(number)
        fits = isinstance(number, int if kind == "int" else int | float) and not isinstance(number, bool)
        return number if fits else None
    return exact_str(as_text(value))


def _parse_inline(text: str) -> Any:
    from engine.spec.yaml_data import parse_yaml

    try:
        return parse_yaml(os.fsencode(text), Place(""), [])
    except WorkflowError as error:
        raise FlowError(f"cannot read '{text}': {error.problem}") from None


class Given(Struct, frozen=True):
    """A value for a param, from outside the workflow."""

    name: str
    value: Any
    place: Place | None = None
    """None on the command line."""
    keys: tuple[str, ...] = ()
    """Where it goes within a map."""


def from_command_line(assignments: Sequence[str], files: Sequence[str]) -> list[Given]:
    """Assignments come last, so that they override the files."""
    return [*(given for file in files for given in from_file(file)), *from_assignments(assignments)]


def from_assignments(assignments: Sequence[str]) -> list[Given]:
    """From `name=value` and `map.key=value`."""
    given = []
    for assignment in assignments:
        target, equals, value = assignment.partition("=")
        if not equals or not target:
            raise FlowError(f"'-p {assignment}' gives no value", "write -p name=value")
        if not assignment.isprintable() and assignment != assignment.encode(errors="replace").decode():
            raise FlowError(f"the value of '-p {target}' is not UTF-8 text")
        name, *keys = target.split(".")
        scalar = parse_scalar(value) if keys and value else value
        given.append(Given(name, scalar, None, tuple(keys)))
    return given


def from_file(file: str) -> list[Given]:
    from engine.spec.yaml_data import parse_yaml

    place = Place(os.path.abspath(file))
    errors: list[WorkflowError] = []
    data = parse_yaml(read_limited(place), place, errors)
    if not isinstance(data, dict):
        errors.append(
            WorkflowError(place, "a params file must be a map", "write `name: value` lines, or {} for none")
        )
    if errors:
        raise WorkflowErrors(errors)
    return [Given(name, value, place / name) for name, value in data.items()]


def with_key(mapping: Any, keys: Sequence[str], value: Any) -> Any:
    """A copy of nested maps, with one value set."""
    if not keys:
        return value
    mapping = mapping if isinstance(mapping, dict) else {}
    return mapping | {keys[0]: with_key(mapping.get(keys[0]), keys[1:], value)}
