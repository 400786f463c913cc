"""Help with a failed step: a guess at what it forgot to declare, and what `flow shell` needs to reopen it."""

import os
import re
from contextlib import suppress
from pathlib import Path

import msgspec

from engine import host
from engine.errors import FlowError
from engine.execute.environment import SYSTEM_PATH
from engine.execute.workspace import Workspace
from engine.results.logs import tail
from engine.store.locks import MACHINE_HELD, NAMES_HELD

_FILE = "postmortem"
_MISSING_COMMAND = re.compile(r"([\w.+-]+): (?:command )?not found|cannot start ([\w.+-]+): No such file")
_UNBOUND = re.compile(r"(\w+): unbound variable")
_MISSING_FILE = re.compile(
    r"no such file|not found|cannot (?:open|find|stat|access|read)|can't open|not exist|no rule", re.I
)
_PATH = re.compile(r"""'([^']+)'|"([^"]+)"|‘([^’]+)’|(?<=: )([^:'"]+)(?=: )|([^\s:'",()]+)""")


def hint_for(space: Workspace, problem: str) -> str:
    for line in reversed([*tail(space.log.path, 30), problem]):
        if missing := _MISSING_COMMAND.search(line):
            name = missing[1] or missing[2]
            if (found := host.which(name)) and os.path.dirname(found) not in SYSTEM_PATH.split(":"):
                return f"{name} is on your PATH, which steps do not see: add `tools: [{name}]`"
        if unbound := _UNBOUND.search(line):
            name = unbound[1]
            if name in space.step.secrets:
                return f"the secret {name} is not set in flow's own environment"
            if name in os.environ:
                return f"steps do not see your variables: pass {name} under `env` or `secrets`"
        if space.step.dir is None and _MISSING_FILE.search(line) and (file := _undeclared_file(space, line)):
            return f"{file} is beside the workflow, but a step sees only its inputs: add `inputs: [{file}]`"
    return ""


def _undeclared_file(space: Workspace, line: str) -> str | None:
    scratch = space.folders.cwd
    # bash starts its messages with the step's name.
    candidates = [
        "".join(groups)
        for groups in _PATH.findall(line.replace(f"{scratch}/", "").removeprefix(space.step.id))
    ]
    for path in map(os.path.normpath, candidates):
        beside = (
            not os.path.isabs(path)
            and path.strip("./")
            and os.path.exists(f"{space.step.place.folder}/{path}")
        )
        if beside and not os.path.exists(f"{scratch}/{path}"):
            return path
    return None


class Postmortem(msgspec.Struct):
    run: str
    cwd: bytes
    out: bytes
    variables: dict[bytes, bytes]
    secrets: list[str]
    """Their names only: the shell takes their values from its own caller."""


def save_postmortem(space: Workspace) -> None:
    if not space.known_environment:
        return
    context, left_out = space.context, (*space.step.secrets, MACHINE_HELD, NAMES_HELD)
    masked = context.secrets.mask({k: v for k, v in space.known_environment.items() if k not in left_out})
    variables = {os.fsencode(name): os.fsencode(value) for name, value in masked.items()}
    with suppress(OSError, FlowError):
        saved = Postmortem(
            context.run.id, os.fsencode(space.cwd), bytes(space.out), variables, [*space.step.secrets]
        )
        Path(space.folders.root, _FILE).write_bytes(msgspec.msgpack.encode(saved))


def load_postmortem(scratch: Path) -> Postmortem | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.msgpack.decode((scratch / _FILE).read_bytes(), type=Postmortem)
    return None
