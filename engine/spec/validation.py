"""Checks a workflow against its JSON Schema, and words what is wrong."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from jsonschema import Draft7Validator, ValidationError

from engine.bundled import SCHEMAS
from engine.errors import nearest, suggest
from engine.spec.places import Place, WorkflowError
from engine.spec.scalars import as_text, type_name

_TYPE_NAMES = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a map",
}
_OTHER_TOOLS_KEYS = {
    "needs": ("deps", "depends", "depends_on", "depends-on", "dependencies", "requires", "after"),
    "run": ("cmd", "cmds", "command", "script", "shell"),
    "inputs": ("sources",),
    "outputs": ("generates", "outs", "artifacts"),
    "steps": ("jobs", "tasks", "stages"),
    "params": ("variables",),
    "if": ("when",),
    "dir": ("cwd", "working-directory"),
}
# The schema asks of these only that they hold text, so steps that differ in that text are alike to it.
_FREE_TEXT = ("run", "inputs", "outputs", "needs", "description")


@cache
def workflow_schema() -> dict[str, Any]:
    schema: dict[str, Any] = json.loads((SCHEMAS / "workflow.schema.json").read_bytes())
    return schema


def validate(document: Any, place: Place) -> Iterator[WorkflowError]:
    validator = Draft7Validator(workflow_schema())
    steps = document.get("steps") if isinstance(document, dict) else None
    if not isinstance(steps, dict):
        steps = {}
    else:
        document = document | {"steps": {name: {} for name in steps if not _is_plain_name(name)}}
    for error in validator.iter_errors(document):
        yield from _worded(error, place)

    step_validator = validator.evolve(schema={"$ref": "#/definitions/step"})
    valid_shapes = set()
    for name, step in steps.items():
        shape = _shape(step)
        if shape not in valid_shapes:
            errors = list(step_validator.iter_errors(step))
            if not errors:
                valid_shapes.add(shape)
            for error in errors:
                yield from _worded(error, place / "steps" / name)


def _is_plain_name(name: str) -> bool:
    return bool(re.search(workflow_schema()["definitions"]["name"]["pattern"], name))


def _shape(step: Any) -> str:
    if not isinstance(step, dict):
        return repr(step)
    return repr([(key, _types(value) if key in _FREE_TEXT else value) for key, value in step.items()])


def _types(value: Any) -> object:
    return {type(item) for item in value} if isinstance(value, list) else type(value)


def _worded(error: ValidationError, place: Place) -> Iterator[WorkflowError]:
    for key in error.absolute_path:
        place /= key
    schema: Any = error.schema
    instance: Any = error.instance
    named = next((f"'{key}'" for key in reversed(place.keys) if isinstance(key, str)), "a workflow")
    if place.keys and isinstance(place.keys[-1], int):
        named = f"each item of {named}"
    if error.validator == "additionalProperties":
        known = schema["properties"]
        for key in instance:
            if key not in known and not any(re.search(p, key) for p in schema.get("patternProperties", ())):
                if meant := _meant(key, known):
                    hint = f"did you mean '{meant}'?"
                elif instance[key] is None:
                    hint = "within { }, a comma ends a value: put text that has one in quotes"
                else:
                    hint = suggest(key, known, "keys")
                yield WorkflowError(place / key, f"unknown key '{key}'", hint, of_key=True)
    elif error.validator == "required":
        known = schema["properties"]
        given = {key if key in known else _meant(key, known) for key in instance}
        for key in schema["required"]:
            if key not in given:
                yield WorkflowError(place, f"{named} needs '{key}'", known[key]["description"])
    elif "propertyNames" in error.absolute_schema_path:
        problem = f"'{instance}' cannot be a name here"
        yield WorkflowError(place / instance, problem, f"use {schema['title']}", of_key=True)
    else:
        found = type_name(instance) if isinstance(instance, list | dict | None) else f"'{as_text(instance)}'"
        hint = _value_hint(instance, schema)
        yield WorkflowError(place, f"{named} must be {_expected(schema)}, not {found}", hint)


def _meant(key: str, known: dict[str, Any]) -> str | None:
    """The key that an unknown one is another tool's word for, or a slip for."""
    translated = (ours for ours, theirs in _OTHER_TOOLS_KEYS.items() if key in theirs and ours in known)
    return next(translated, None) or nearest(key, known)


def _choices(schema: dict[str, Any]) -> list[str]:
    return [choice for option in schema.get("anyOf", [schema]) for choice in option.get("enum", ())]


def _expected(schema: dict[str, Any]) -> str:
    if "title" in schema:
        return str(schema["title"])
    if choices := _choices(schema):
        return "one of " + ", ".join(choices)
    types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    return " or ".join(_TYPE_NAMES[name] for name in types if name != "null")


def _value_hint(instance: Any, schema: dict[str, Any]) -> str:
    if isinstance(instance, str):
        if "{{" in instance and "${{" not in instance:
            return "an expression is written ${{ … }}, with the $"
        if choices := _choices(schema):
            return suggest(instance, choices)
        if "boolean" in schema.get("type", ()):
            return "write true or false, or an expression in ${{ … }}"
        if "array" in schema.get("type", ()):
            return f"write [{instance}]"
    return str(schema.get("description", ""))
