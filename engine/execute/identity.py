"""Works out a step's manifest and key, and the product of a step whose record is known."""

import os
import re
from typing import Any

from msgspec import Struct, structs

from engine import host
from engine.errors import FlowError
from engine.execute.action import Action
from engine.execute.context import Context
from engine.execute.host_files import HostFiles, mentioned_tools, scan_host
from engine.execute.products import Activation, Product, Products, Real, Symbolic, activations
from engine.plan.late import render, words
from engine.plan.step import Step
from engine.results.records import StepStatus
from engine.spec.scalars import as_text, is_true
from engine.store import manifest
from engine.store.cache import Record
from engine.store.digests import digest_bytes
from engine.store.manifest import Manifest


class Identity(Struct, gc=False):
    key: str
    manifest: bytes
    """With secrets masked."""
    needs: dict[str, str]
    files: HostFiles
    paths: tuple[str, ...]

    def host_paths(self, context: Context) -> list[str]:
        """The paths that its output may hold without their being in the key."""
        return [context.checkout, *self.files.tools.values()]


def identify(
    step: Step,
    action: Action,
    products: Products,
    context: Context,
    pinned: dict[str, Any],
    *,
    fresh: bool = False,
) -> Identity:
    source = Symbolic(products)
    settings: dict[str, Any] = {"outputs": words(render(step.outputs, source))} if step.outputs else {}
    if action.fetches:
        described = Manifest(
            manifest.FORMAT, "", step.action, action.identity(pinned), settings, {}, [], [], {}, {}, []
        )
        return _identity(
            described, {}, scan_host(step, step.exported_paths, context), step.exported_paths, context
        )

    if not action.cached:
        fields = None
    elif step.action:
        fields = render(step.body, source)
        fields = words(fields) if type(fields) is list else fields
    else:
        fields = {"exports": render(step.exports, source)}
    if step.copy or step.dir is not None or step.secrets:
        more = {"copy": step.copy, "dir": step.dir, "secrets": list(step.secrets) or None}
        settings |= {key: render(value, source) for key, value in more.items() if value is not None}
    env = variables(step, source)
    if step.exports:
        render(step.exports, source)
    if source.opaque:
        settings["expressions"] = source.opaque
    paths = (*step.paths, *source.paths) if source.paths else step.paths
    files = scan_host(step, paths, context, fresh=fresh)
    needs = {step_id: products[step_id].digest or products[step_id].status for step_id in step.needs}
    contents = {path: files.digests[path][0] for path in paths}
    if paths:
        fields, settings, env, contents = _relocated([fields, settings, env, contents], context.checkout)
    if step.dir is not None:
        # What such a step does stays in that folder, so another checkout's is another step.
        settings["dir"] = [settings["dir"], step.place.folder]
    if not (step.cache and action.cached):
        # Such steps are never shared, so each has a key of its own.
        settings["step"] = [context.workflow_id, step.id]
    described = Manifest(
        manifest.FORMAT,
        host.platform(),
        step.action,
        fields,
        settings,
        env,
        [activation.digest for activation in activations(step.activate, products)] if step.activate else [],
        files.inputs.listings,
        {name: files.digests[path][0] for name, path in files.tools.items()},
        contents,
        sorted(set(needs.values())),
    )
    return _identity(described, needs, files, paths, context)


def _identity(
    described: Manifest, needs: dict[str, str], files: HostFiles, paths: tuple[str, ...], context: Context
) -> Identity:
    encoded = manifest.encode(described)
    key = digest_bytes(encoded)
    if context.secrets:
        mask = context.secrets.mask
        masked = structs.replace(
            described,
            fields=mask(described.fields),
            settings=mask(described.settings),
            env=mask(described.env),
        )
        encoded = manifest.encode(masked)
    return Identity(key, encoded, needs, files, paths)


def variables(step: Step, source: Real) -> dict[str, str]:
    if not step.env:
        return {}
    return {name: as_text(value) for name, value in render(step.env, source).items() if value is not None}


def _relocated(value: Any, checkout: str) -> Any:
    if isinstance(value, dict):
        return {_relocated(key, checkout): _relocated(item, checkout) for key, item in value.items()}
    if isinstance(value, list):
        return [_relocated(item, checkout) for item in value]
    return (
        re.sub(re.escape(checkout) + r"(?![\w.-])", "@checkout@", value) if isinstance(value, str) else value
    )


def names_for(step: Step, out: str, context: Context) -> dict[str, Any]:
    work = f"{context.cache.own}/{context.own_folder('work', step.id)}" if step.uses_work else ""
    return {"out": out, "work": work, "jobs": context.granted(step.cpus)}


def make_product(
    step: Step,
    status: StepStatus,
    action: Action,
    record: Record,
    identity: Identity,
    products: Products,
    context: Context,
) -> Product:
    out = context.cache.out(record.entry)
    product = Product(status, step.matrix, out, record.digest, record.values, (), record)
    if step.activate:
        product.activations = activations(step.activate, products)
    built_in = action.exports(out)
    if step.exports or built_in:
        source = Symbolic(products)
        symbolic = as_text(render(step.exports, source))
        tools = mentioned_tools(identity.files, symbolic)
        known = identity.files.digests
        mentioned = [
            known[path][0] for path in (*tools, *step.exported_paths, *source.paths) if path in known
        ]
        described = [symbolic, *source.opaque]
        if step.paths:
            described = _relocated(described, context.checkout)
        product.digest = digest_bytes(manifest.encode([record.digest, *described, mentioned]))
        own = as_text(render(step.exports, Real(products, names_for(step, out, context))))
        folders = tuple(map(os.path.dirname, tools))
        product.activations += (Activation(f"{built_in}\n{own}", product.digest, folders),)
    if not step.action and product.activations:
        # Passing on an environment is all that such a step does.
        product.digest = digest_bytes(
            manifest.encode([activation.digest for activation in product.activations])
        )
    return product


def reasons(step: Step, identity: Identity, miss: str, context: Context) -> list[str]:
    """Why a step that could have been cached has to run. `miss` is what the cache said."""
    last = context.memory.steps.get(step.id)
    if last is None:
        return [miss]
    if last.key == identity.key:
        return [miss if last.digest else "it did not succeed last time"]
    old, new = manifest.decode(last.manifest), manifest.decode(identity.manifest)
    return manifest.explain(old, last.needs, new, identity.needs) or [miss]


def failed_condition(step: Step, products: Products) -> str:
    """Why the step is skipped, if a condition that waited for steps says so."""
    for condition in step.conditions:
        if not is_true(render(condition.value, Real(products, {}))):
            if condition.required:
                raise FlowError(condition.text)
            return condition.text
    return ""
