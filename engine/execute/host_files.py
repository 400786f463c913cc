"""What a step reads from the host: its inputs, its tools and its `path` params."""

import os
import re

from msgspec import Struct

from engine import host
from engine.errors import describe, suggest
from engine.execute.context import Context
from engine.execute.environment import SYSTEM_PATH
from engine.plan.step import Step
from engine.spec.places import WorkflowError
from engine.store.patterns import NoMatch
from engine.store.sources import NOTHING, Scan


class HostFiles(Struct, gc=False):
    """What a step reads from the host, as it was at one moment."""

    inputs: Scan
    tools: dict[str, str]
    """Each tool's path."""
    digests: dict[str, tuple[str, bytes]]
    """Of the tools and the `path` params, by path, with their stamps."""


_NO_FILES = HostFiles(NOTHING, {}, {})


def scan_host(step: Step, paths: tuple[str, ...], context: Context, *, fresh: bool = False) -> HostFiles:
    if not (step.inputs or step.tools or paths):
        return _NO_FILES
    inputs = scan_inputs(step, context, fresh=fresh)
    tools = {name: find_tool(step, name) for name in step.tools}
    digests = {path: context.sources.path(path, fresh=fresh) for path in (*tools.values(), *paths)}
    return HostFiles(inputs, tools, digests)


def scan_inputs(step: Step, context: Context, *, fresh: bool = False) -> Scan:
    if not step.inputs:
        return NOTHING
    place = step.inputs.place
    try:
        return context.sources.inputs(place.folder, step.inputs.patterns, fresh=fresh)
    except NoMatch as error:
        problem, hint = (
            f"the input '{error.pattern}' matches nothing",
            _input_hint(place.folder, error.pattern),
        )
        raise WorkflowError(place, problem, hint, of_text=error.pattern) from None
    except OSError as error:
        raise WorkflowError(place, f"cannot read an input: {describe(error)}") from None


def _input_hint(folder: str, pattern: str) -> str:
    if os.path.lexists(f"{folder}/{pattern}"):
        return "it is excluded" if os.path.exists(f"{folder}/{pattern}") else "it is a link to nowhere"
    parent = os.path.dirname(pattern)
    beside = os.listdir(f"{folder}/{parent}") if os.path.isdir(f"{folder}/{parent}") else []
    hint = suggest(pattern, [os.path.join(parent, name) for name in beside])
    return hint if hint.startswith("did you") else f"inputs are relative to {folder}"


def tool_path(step: Step, name: str) -> str | None:
    return host.which(os.path.join(step.place.folder, name) if "/" in name else name)


def find_tool(step: Step, name: str) -> str:
    found = tool_path(step, name)
    if not found:
        hint = "install it, or bring it with a `packages` step and `activate`"
        raise WorkflowError(step.place / "tools", f"the tool '{name}' is not on PATH", hint, of_text=name)
    return found


def mentioned_tools(files: HostFiles, text: str) -> list[str]:
    """The paths of the tools that a text names."""
    named = set(re.findall(r"[\w.+-]+", text)) if files.tools else set()
    by_path = {tool for alias, tools in tool_aliases(files).items() if alias in text for tool in tools}
    return [path for name, path in files.tools.items() if os.path.basename(name) in named or path in by_path]


def tool_aliases(files: HostFiles) -> dict[str, list[str]]:
    """Other paths that lead to tools: a link's target, and a folder that steps would not see otherwise."""
    aliases: dict[str, list[str]] = {}
    for path in files.tools.values():
        for alias in {os.path.realpath(path), os.path.dirname(path)} - {path, *SYSTEM_PATH.split(":")}:
            aliases.setdefault(alias, []).append(path)
    return aliases
