"""Turns a finished attempt into a record: checks its outputs, reads its values and takes its digest."""

import os
import re
from collections.abc import Iterator

from engine.errors import suggest
from engine.execute.failures import StepFailure
from engine.execute.host_files import mentioned_tools, tool_aliases
from engine.execute.identity import Identity
from engine.execute.secrets import Secrets
from engine.execute.workspace import Workspace
from engine.plan.late import words
from engine.store import manifest, patterns, trees
from engine.store.cache import KEY_IN_NAME, Record
from engine.store.digests import digest_bytes

MAX_WRITTEN_BYTES = 1_000_000
_VALUE = re.compile(r"\s*([\w.-]+)=(.*)")


def seal(space: Workspace, identity: Identity, *, fetched: bool) -> Record:
    """The record is not saved yet. What was `fetched` is known by its key, and not by its files."""
    context, cache, out = space.context, space.context.cache, str(space.out)
    if os.path.islink(out) or not os.path.isdir(out):
        raise StepFailure("the step removed or replaced its output folder", "write into ${{ out }}/")
    _check_outputs(space)
    _check_dependencies(space)
    values = space.values | _values(_written(space.folders.values, "$FLOW_VALUES"), context.secrets)
    summary = context.secrets.mask(_written(space.folders.summary, "$FLOW_SUMMARY"))

    secrets = context.secrets.telltale()
    host_paths = [] if fetched else identity.host_paths(context)
    aliases = tool_aliases(identity.files)
    sought = {*secrets, *map(os.fsencode, (*host_paths, *identity.paths, *aliases))} - {b"/"}
    search = trees.Search(os.fsencode(f"{cache.entries}/"), sought)
    listing = trees.settle(out, trees.list_tree(out))
    content = trees.digest_tree(out, listing, search, space.check_stopped)
    search.file = "$FLOW_VALUES"
    written_values = "\n".join(f"{name}={value}" for name, value in values.items())
    search(os.fsencode(written_values))
    for piece in secrets:
        if piece in search.found:
            raise LeakedSecret(
                f"the secret {context.secrets.pieces[piece]} is in {search.found[piece]}",
                "outputs are kept and shared, so they must hold no secrets",
            )

    held = set(map(os.fsdecode, search.found))
    refers_to = {}
    for entry in sorted(search.entries - {space.out.name}):
        cache.hold(entry[:KEY_IN_NAME])
        if other := cache.used.get(entry) or cache.record(entry):
            refers_to[entry] = other.digest
    # An upgraded compiler must reach the dependants of a step that only points at it.
    pointed_at = held | set(mentioned_tools(identity.files, written_values))
    pointed_at |= {tool for alias in held & aliases.keys() for tool in aliases[alias]}
    host_digests = sorted(
        digest for path, (digest, _) in identity.files.digests.items() if path in pointed_at
    )
    portable_values = {name: value.replace(out, "@out@") for name, value in values.items()}
    described = (
        [identity.key] if fetched else [content, portable_values, sorted(refers_to.values()), host_digests]
    )
    return Record(
        key=identity.key,
        entry=space.out.name,
        digest=digest_bytes(manifest.encode(described)),
        content=content,
        fingerprint=trees.fingerprint(listing),
        size=sum(status.st_size for _, status in listing),
        values=values,
        summary=summary,
        refers_to=refers_to,
        host_paths=[path for path in host_paths if path in held],
        movable=not search.entries,
        step=space.step.id,
        workflow=context.run.workflow,
        manifest=identity.manifest,
    )


class LeakedSecret(StepFailure):
    """What the step wrote must not be kept, even to debug it."""


def _check_outputs(space: Workspace) -> None:
    for pattern in words(space.render(space.step.outputs)) if space.step.outputs else ():
        relative = pattern.removeprefix(f"{space.out}/")
        if "\0" in relative:
            raise StepFailure("a path in `outputs` holds a NUL character")
        if os.path.normpath(relative).split("/")[0] in ("", ".."):
            raise StepFailure(f"the output '{pattern}' is not within ${{{{ out }}}}")
        if os.path.exists(f"{space.out}/{relative}"):
            continue
        if os.path.islink(f"{space.out}/{relative}"):
            raise StepFailure(f"the output '{relative}' is a link to nowhere")
        try:
            patterns.find(str(space.out), [relative], frozenset())
        except patterns.NoMatch:
            hint = suggest(relative, os.listdir(space.out), "files in ${{ out }}")
            if os.path.lexists(f"{space.cwd}/{relative}"):
                hint = f"it is in the step's own folder: write it to ${{{{ out }}}}/{relative}"
            raise StepFailure(f"the output '{relative}' is missing", hint) from None


def _check_dependencies(space: Workspace) -> None:
    """Other steps would read the altered files, and be stored under the digest of the original."""
    cache = space.context.cache
    for name, record in _readable(space):
        if cache.verify(record):
            cache.used.pop(record.entry, None)
            hint = "another step's output is only for reading; `copy:` makes a writable copy"
            raise StepFailure(f"the output of {name} was altered while this step ran", hint)


def _readable(space: Workspace) -> Iterator[tuple[str, Record]]:
    """Its dependencies; and, if it is to be cached, the entries that those lead to."""
    cache, products = space.context.cache, [(i, space.products[i]) for i in space.step.needs]
    direct = [(step_id, product.record) for step_id, product in products if product.record]
    yield from direct
    if not space.cached:
        return
    search = trees.Search(os.fsencode(f"{cache.entries}/"), ())
    for script in {activation.script for _, product in products for activation in product.activations}:
        search(os.fsencode(script))
    seen = {record.entry for _, record in direct}
    further = [*search.entries, *(entry for _, record in direct for entry in record.refers_to)]
    for entry in further:
        if entry not in seen and (record := cache.used.get(entry) or cache.record(entry)):
            seen.add(entry)
            further += record.refers_to
            yield record.step, record


def _written(path: str, name: str) -> str:
    if not os.path.isfile(path):
        return ""
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        text = file.read(MAX_WRITTEN_BYTES + 1)
    if len(text) > MAX_WRITTEN_BYTES:
        raise StepFailure(f"{name} is over the limit of 1 MB", "write large things into ${{ out }}")
    return text


def _values(text: str, secrets: Secrets) -> dict[str, str]:
    values = {}
    for number, line in enumerate(text.split("\n"), 1):
        if match := _VALUE.fullmatch(line):
            values[match[1]] = match[2]
        elif line.strip():
            problem = f"line {number} of $FLOW_VALUES is not name=value: {secrets.mask(line)[:80]!r}"
            raise StepFailure(problem, "a value is one line")
    return values
