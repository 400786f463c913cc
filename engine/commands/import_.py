"""What a workflow's benchmarks say of themselves before they have run, for `flow import`."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from engine.actions.measure.wiring import group_variants
from engine.errors import FlowError
from engine.exchange.batch import Batch, bring_in
from engine.exchange.harness_labels import HarnessLabels
from engine.exchange.importing import Destination
from engine.exchange.matching import ANY_ITEM, Alias, Declared, Matcher
from engine.measure.naming import benchmark_name, disambiguate_names
from engine.measure.parsers.rules import rules_from
from engine.plan.deferred import Deferred, located, render
from engine.plan.settings import flag
from engine.plan.step import Step
from engine.session.planning import Request, open_planner
from engine.spec.scalars import as_text


class _BeforeTheRun:
    def __init__(self, item: str | None) -> None:
        self.names: Mapping[str, Any] = {"traced": False, "item": item}

    def step(self, step_id: str) -> dict[str, Any]:
        raise FlowError(f"`flow import` runs no step, so it cannot know this of {step_id}")

    def saw_path(self, path: str) -> None:
        pass

    def finish(self, deferred: Deferred, value: Any) -> Any:
        return value


def import_files(
    paths: Sequence[Path],
    request: Request,
    label: str | None,
    host: str,
    series: dict[str, str],
    *,
    dry_run: bool,
) -> tuple[Destination, Batch]:
    """Makes the harness's result files a part of the history of the requested workflow."""
    workflow, declared = read(request, series)
    to = Destination(workflow=workflow, label=label, host=host, series=series)
    return to, bring_in(paths, Matcher(declared, series), to, request.results, dry_run=dry_run)


def read(request: Request, series: dict[str, str]) -> tuple[str, list[Declared]]:
    """The workflow's name and benchmarks. `series` stands in for the keys that it has."""
    planner = open_planner(request, read_only=True)
    benchmarks = [step for step in planner.ordered() if step.action == "measure" and not step.skipped]
    # Another tool's labels know nothing of how namesakes are told apart.
    aliases = {step.id: step.block.get("aliases") for step in benchmarks}
    group_variants(benchmarks, planner.errors)
    disambiguate_names(benchmarks, planner.errors)
    planner.raise_errors()
    declared, labels = [], HarnessLabels()
    for step in benchmarks:
        step.body = step.block | {"aliases": aliases[step.id]}
        try:
            declared.append(_declared(step, series, labels))
        except FlowError as error:
            raise located(error, step.place / "measure") from None
    return planner.workflow.name, declared


def _declared(step: Step, given_series: dict[str, str], labels: HarnessLabels) -> Declared:
    has_items = step.block.get("each") is not None
    source = _BeforeTheRun(ANY_ITEM if has_items else None)

    def value(key: str, default: Any) -> Any:
        found = render(step.block.get(key), source)
        return default if found is None else found

    written = step.block.get("series")
    series = {}
    for key, each in (written if isinstance(written, dict) else value("series", {})).items():
        try:
            series[key] = render(each, source)
        except FlowError as error:
            if key not in given_series:
                raise FlowError(error.problem, f"give --series {key}=VALUE") from None
    own = value("aliases", [])
    aliases = [*(own if isinstance(own, list) else [own]), *labels.of(step)]
    return Declared(
        step=step.id,
        name_of=partial(_name, step),
        has_items=has_items,
        aliases=[_alias(each) for each in aliases if each],
        rules=rules_from(value("parse", None)),
        series={key: as_text(each) for key, each in series.items() if each is not None},
        group=as_text(value("group", "")).replace(ANY_ITEM, ""),
        tags=list(step.tags),
        gated=flag(value("gate", True)),
    )


def _name(step: Step, item: str | None) -> str:
    def name_for(item: str | None) -> str:
        return as_text(render(step.block.get("name"), _BeforeTheRun(item)) or "")

    name = name_for(item)
    tells_items_apart = item is not None and name != name_for(f"{item}?")
    return benchmark_name(step.id, name, None if tells_items_apart else item)


def _alias(written: object) -> str | Alias:
    if not isinstance(written, dict):
        return as_text(written)
    try:
        return msgspec.convert(
            {key: as_text(each) for key, each in written.items() if each is not None}, Alias
        )
    except msgspec.ValidationError as error:
        raise FlowError(f"an alias is not valid: {error}") from None
