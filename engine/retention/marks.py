"""What in a run's folder keeps retention from it."""

import fcntl
import os
import re
from contextlib import suppress

from engine.errors import legible
from engine.results.journal import EVENTS
from engine.retention.sizes import names_in
from engine.store.locks import try_lock

PIN = "pinned"
STAGED_FILE = re.compile(r"\..+\.[0-9a-f]{8}\.tmp")
"""The name under which `write_atomically` writes."""

_ACCEPTANCE = "accepted-"
_WRITTEN_BY_FLOW = {
    "run.json", EVENTS, "logs", PIN, "measurements", "measurements.json", "gate.json", "summaries",
    "recipe.zip", "report.md",
}  # fmt: skip


def marks(folder: str) -> tuple[bool, bool]:
    """Whether a run is pinned, and whether a level was accepted in it."""
    names = os.listdir(folder)
    return PIN in names, any(name.startswith(_ACCEPTANCE) for name in names)


def users_file(folder: str) -> str:
    """A file that someone has put into a run's folder, if any. Hidden files do not count."""
    names = [
        n for n in os.listdir(folder) if n not in _WRITTEN_BY_FLOW and not n.startswith((".", _ACCEPTANCE))
    ]
    return legible(min(names, default=""))


def users_log(folder: str) -> str:
    """Likewise among its logs. Of a linked folder only the link would go."""
    logs = f"{folder}/logs"
    if os.path.islink(logs):
        return ""
    names = [name for name in names_in(logs) if not (name.endswith(".log") or name.startswith("."))]
    return legible(f"logs/{min(names)}") if names else ""


def is_readable(folder: str) -> bool:
    return all(os.access(f"{folder}/{name}", os.R_OK, follow_symlinks=False) for name in os.listdir(folder))


def hold_until_exit(folder: str) -> None:
    """A run that has ended still reads its own files, to print them."""
    with suppress(FileNotFoundError):
        fcntl.flock(os.open(f"{folder}/{EVENTS}", os.O_WRONLY), fcntl.LOCK_EX)


def is_held(folder: str) -> bool:
    with suppress(FileNotFoundError), open(f"{folder}/{EVENTS}", "rb") as events:
        return not try_lock(events.fileno(), fcntl.LOCK_SH)
    return False
