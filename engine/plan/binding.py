"""Gives the params of a workflow or a template their values."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from msgspec import Struct

from engine.errors import FlowError, nearest, suggest
from engine.plan.deferred import Pending, is_late, located
from engine.plan.evaluation import Dependencies, Evaluator
from engine.plan.params import Given, Param, with_key
from engine.plan.scope import AlreadyReported, Scope, Site
from engine.spec.places import Place, WorkflowError, WorkflowErrors


class Unmet(Struct):
    """A `require` that does not hold, or a host path that is missing. It matters if its steps are run."""

    error: WorkflowError
    prefix: str
    of_host: bool


@contextmanager
def reporting(errors: list[WorkflowError], place: Place) -> Iterator[None]:
    try:
        yield
    except AlreadyReported:
        pass
    except WorkflowErrors:
        raise
    except FlowError as error:
        errors.append(located(error, place))


class Binder:
    def __init__(self, evaluator: Evaluator, errors: list[WorkflowError], unmet: list[Unmet]) -> None:
        self._evaluator = evaluator
        self._errors = errors
        self._unmet = unmet

    def bind(
        self,
        scope: Scope,
        given: list[tuple[Given, Dependencies]],
        caller: Site | None,
        asked_at: Place,
        need_all: bool = True,
    ) -> None:
        """Gives each param its value, in order, so that a default can use the params before it."""
        params = declared_params(scope)
        misspelt = set()
        for item, _ in given:
            if item.name not in params:
                misspelt.add(nearest(item.name, params))
                place = item.place or asked_at
                problem = f"unknown param '{item.name}'" + ("" if item.place else " on the command line")
                self._errors.append(
                    WorkflowError(place, problem, suggest(item.name, params, "params"), of_key=True)
                )
        for name, param in params.items():
            scope.params[name] = None
            scope.bad_params.add(name)
            own = [(item, found) for item, found in given if item.name == name and item.value is not None]
            has_own_step = param.type == "step" and name in scope.workflow.data["steps"]
            if param.required and not own and not has_own_step:
                if need_all and name not in misspelt:
                    how = "add it under `with`" if caller else f"pass -p {name}=VALUE"
                    hint = f"{how} ({param.help})" if param.help else how
                    self._errors.append(
                        WorkflowError(
                            asked_at if caller else param.place, f"the param '{name}' needs a value", hint
                        )
                    )
                continue
            with reporting(self._errors, own[-1][0].place or param.place if own else param.place):
                self._set(scope, param, own, caller)
                scope.bad_params.remove(name)

    def _set(
        self, scope: Scope, param: Param, given: list[tuple[Given, Dependencies]], caller: Site | None
    ) -> None:
        name, found, place = param.name, Dependencies(), param.place
        folder = scope.place.folder
        value: Any = None
        if not given or given[0][0].keys:
            value = self._evaluator.value(param.default, scope.site, place / "default", found, ("steps",))
        for item, mentioned in given:
            # Setting one key of a map keeps the others, and so what they mention.
            found = (
                Dependencies([*found.lates, *mentioned.lates], found.paths + mentioned.paths)
                if item.keys
                else mentioned
            )
            place, folder = (item.place, item.place.folder) if item.place else (place, os.getcwd())
            if item.keys and param.type != "map":
                raise FlowError(f"the param '{name}' is no map, so it has no key '{item.keys[0]}'")
            value = with_key(param.convert(folder, value) if item.keys else None, item.keys, item.value)
        paths = found.paths
        if is_late(value):
            if param.type == "step":
                raise FlowError(
                    f"the param '{name}' takes a step's name", "write the name alone, without steps."
                )
            value = Pending(value, found.lates, partial(param.convert, folder), param.type == "path")
        else:
            value = param.convert(folder, value)
            if param.type == "path" and value:
                if not paths:  # One that is made from another has moved with it.
                    value = self._evaluator.surroundings.host_path(name, value)
                paths += (value,)
                if not os.path.exists(value):
                    missing = WorkflowError(place, f"the param '{name}' names {value}, which does not exist")
                    self._unmet.append(Unmet(missing, scope.prefix, of_host=False))
        if param.type == "step":
            value = _hand(scope, name, value, caller if given and caller else scope.site)
        scope.params[name] = value
        if paths:
            scope.param_paths[name] = paths


def declared_params(scope: Scope) -> dict[str, Param]:
    written = scope.workflow.data.get("params", {})
    return {name: Param.declared(name, spec, scope.place / "params" / name) for name, spec in written.items()}


def _hand(scope: Scope, name: str, step_name: str | None, site: Site) -> str | None:
    """Binds a `step` param. Within the template, the step goes by the param's name."""
    if (
        step_name
        and step_name not in site.scope.unset_steps
        and not (site.scope is scope and step_name == name)
    ):
        known = [*site.scope.workflow.data["steps"], *site.scope.step_params]
        first = step_name.partition("/")[0].partition("[")[0]
        if first not in known:
            raise FlowError(f"unknown step '{step_name}'", suggest(step_name, known, "steps"))
        scope.step_params[name] = site, step_name
    elif name not in scope.workflow.data["steps"]:
        scope.unset_steps.add(name)
        return None
    return name
