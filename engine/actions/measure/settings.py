"""A `measure` block, checked and typed."""

from collections.abc import Mapping
from typing import Any

import msgspec
from blake3 import blake3
from msgspec import Struct

from engine.actions.measure.runs import Recipe
from engine.errors import FlowError
from engine.measure.machine import check_pin, pinning_from
from engine.measure.parsers.rules import rules_from
from engine.measure.sampling import Repeat, count_from, repeat_from
from engine.measure.units import share_from
from engine.plan.deferred import is_late, located
from engine.plan.settings import flag
from engine.spec.places import Place, WorkflowError
from engine.spec.scalars import as_text


class Settings(Struct, kw_only=True):
    warmup: int
    repeat: Repeat
    threshold: float | None
    gate: bool
    traceable: bool
    aliases: list[str]
    group: str
    series: dict[str, str]
    trace: dict[str, Any]
    """Each tracer's options, or False."""


def check_block(block: Any, place: Place) -> None:
    """Raises at the first key that is wrong, of those whose values are known before anything runs."""
    if not isinstance(block, dict) or not block.get("run"):
        raise WorkflowError(place, "`measure` has nothing to `run`", "write `measure: {run: COMMAND}`")
    for key, written in block.items():
        try:
            if key == "parse":
                entries = written if isinstance(written, list) else [written]
                rules_from([entry for entry in entries if not is_late(entry)])
            elif not is_late(written):
                check_pin(written) if key == "pin" else settings_from({key: written})
        except FlowError as error:
            raise located(error, place / key) from None


def settings_from(block: Mapping[str, Any], *, compared: bool = False) -> Settings:
    given = {key: value for key, value in block.items() if value is not None}
    for key in ("series", "trace"):
        if not isinstance(given.get(key, {}), dict):
            raise FlowError(f"`{key}` must be a map")
    return Settings(
        warmup=count_from(given.get("warmup", 1), "warmup", 0),
        repeat=repeat_from(given.get("repeat"), compared=compared),
        threshold=share_from(given["threshold"], "threshold") if "threshold" in given else None,
        gate=flag(given.get("gate", True)),
        traceable=flag(given.get("traceable", True)),
        aliases=aliases_from(given.get("aliases")),
        group=as_text(given.get("group", "")),
        series={key: as_text(value) for key, value in given.get("series", {}).items() if value is not None},
        trace=given.get("trace", {}),
    )


def aliases_from(written: object) -> list[str]:
    """A map among them is for `flow import` alone."""
    aliases = written if isinstance(written, list) else [written]
    return [as_text(alias) for alias in aliases if not isinstance(alias, dict | None)]


def recipe_from(block: Mapping[str, Any]) -> Recipe:
    if not block.get("run"):
        raise FlowError("`measure` has nothing to `run`")
    return Recipe(
        run=block["run"],
        cwd=as_text(block.get("cwd") or ""),
        setup=block.get("setup"),
        check=block.get("check"),
        rules=rules_from(block.get("parse")),
        pinning=pinning_from(block.get("pin")),
    )


def method_of(recipe: Recipe) -> str:
    """The command is left out: an edit to it must not hide a regression by starting history afresh."""
    ways = {msgspec.json.encode([r.kind, r.regex, r.json, r.csv, r.match, r.decimal]) for r in recipe.rules}
    pinned = [len(recipe.pinning.cpus), recipe.pinning.node is not None]
    return blake3(b"".join(sorted(ways)) + msgspec.json.encode(pinned)).hexdigest(6)
