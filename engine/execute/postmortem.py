"""What a failed step leaves in its scratch folder, so that a shell can take up where it stopped."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from engine.errors import FlowError
from engine.store.locks import MACHINE_HELD, NAMES_HELD

if TYPE_CHECKING:
    from engine.execute.workspace import Workspace

_FILE = "postmortem"


class Postmortem(msgspec.Struct):
    run: str
    cwd: bytes
    out: bytes
    variables: dict[bytes, bytes]
    secrets: list[str]
    """Their names only: the shell takes their values from its own caller."""

    @classmethod
    def of(cls, space: "Workspace", environment: dict[str, str]) -> "Postmortem":
        left_out = (*space.step.secrets, MACHINE_HELD, NAMES_HELD)
        masked = space.context.secrets.mask({k: v for k, v in environment.items() if k not in left_out})
        variables = {os.fsencode(name): os.fsencode(value) for name, value in masked.items()}
        return cls(
            space.context.run.id, os.fsencode(space.cwd), bytes(space.out), variables, [*space.step.secrets]
        )


def save_postmortem(space: "Workspace") -> None:
    with suppress(OSError, FlowError):
        if space.known_environment:
            content = msgspec.msgpack.encode(Postmortem.of(space, space.known_environment))
            Path(space.folders.root, _FILE).write_bytes(content)


def load_postmortem(scratch: Path) -> Postmortem | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.msgpack.decode((scratch / _FILE).read_bytes(), type=Postmortem)
    return None
