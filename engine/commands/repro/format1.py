"""Recipes of format 1, which hold each step as workflow text, with templates and matrices expanded."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any

from msgspec import Struct, field

from engine.commands.repro.folder import Folder, copy_of, literal
from engine.errors import FlowError
from engine.plan.deferred import words
from engine.results.records import RunRecord
from engine.session.planning import only_items
from engine.session.recipe import Files, HostPath, StoredStep
from engine.spec.places import Place
from engine.spec.validation import validate
from engine.store.sources import LINK


class FlatStep(StoredStep, kw_only=True):
    name: str
    """What the other steps call it."""
    written: dict[str, Any] = field(default_factory=dict)
    """In the workflow language, without `inputs` and `needs`."""
    implied: list[str] = field(default_factory=list)
    """Those of `needs` that it mentions or activates."""
    variant: tuple[str, str] | None = None
    """In an A/B: the compared axis, and its value on it."""
    problem: str = ""
    """Why it could not be written out."""


class FlatRecipe(Struct):
    steps: dict[str, FlatStep]
    inputs: list[Files]
    paths: dict[str, HostPath]

    def drop_skipped_needs(self, run: RunRecord) -> None:
        """A step that was only waited for, and was skipped, would now take others with it."""
        skipped = {step.id for step in run.steps if step.status == "skipped"}
        for step in self.steps.values():
            step.needs = [i for i in step.needs if i in step.implied or i not in skipped]

    def workflow_steps(
        self, needed: Sequence[str], targets: Mapping[str, list[str]], folder: Folder
    ) -> dict[str, Any]:
        """The `steps` of the folder's workflow."""
        by_name: dict[str, list[FlatStep]] = {}
        for step_id in needed:
            step = self.steps[step_id]
            if step.problem:
                raise FlowError(f"the run could not keep the step {step_id}: {step.problem}")
            if items := targets.get(step_id):
                step.written["measure"]["each"] = list(map(literal, words(only_items(items))))
            by_name.setdefault(step.group or step.name, []).append(step)
        return {name: self._entry(name, steps, folder) for name, steps in by_name.items()}

    def _entry(self, name: str, steps: list[FlatStep], folder: Folder) -> dict[str, Any]:
        """Each variant of an A/B is a template, and so is a step with inputs, to lie beside them."""
        first = steps[0]
        if not first.variant and first.inputs is None:
            return self._written(first)
        handed = {self.steps[i].name: "step" for step in steps for i in step.needs}
        handed |= {path: "path" for step in steps for path in step.paths}
        params = {param: {"type": kind} for param, kind in handed.items()}
        files = {}
        for step in steps:
            beside = "steps" if step.inputs is None else copy_of(self.inputs[step.inputs].folder)
            file = os.path.join(beside, f"{step.name}.step.yaml")
            folder.write_yaml(file, {"params": params, "steps": {name: self._written(step)}})
            files[step.variant[1] if step.variant else ""] = f"./{file}"
        given = {key: key if kind == "step" else f"${{{{ params.{key} }}}}" for key, kind in handed.items()}
        if not first.variant:
            return {"uses": literal(files[""]), "with": given}
        axis = first.variant[0]
        uses = f"${{{{ {files!r}[matrix[{axis!r}]] }}}}"
        return {"matrix": {axis: list(map(literal, files))}, "compare": axis, "uses": uses, "with": given}

    def _written(self, step: FlatStep) -> dict[str, Any]:
        written = dict(step.written)
        if needs := [self.steps[i].name for i in step.needs if i not in step.implied]:
            written["needs"] = needs
        if step.inputs is not None:
            digests = self.inputs[step.inputs].digests
            written["inputs"] = [literal(f"./{n}") for n in digests if not digests[n].startswith(LINK)]
        # An expression may have given what the schema refuses as a literal, such as the text "3" for a count.
        for keys in {error.place.keys[2:] for error in validate({"steps": {"step": written}}, Place(""))}:
            with suppress(LookupError, TypeError):
                owner: Any = reduce(getitem, keys[:-1], written)  # type: ignore[arg-type]
                if "${{" not in str(owner[keys[-1]]):
                    owner[keys[-1]] = f"${{{{ {owner[keys[-1]]!r} }}}}"
        return written
