"""The job that `flow doctor --slurm` runs: it tries the shared folders from a node."""

import os
import sys
import time
from pathlib import Path

import msgspec
from msgspec import Struct

from engine import host
from engine.files import write_atomically
from engine.lab.slurm.mailbox import await_file
from engine.permissions import try_lock

CALL, ANSWER, FINDINGS = "call", "answer", "findings"


class ProbeFindings(Struct):
    platform: str
    locks: list[bool | None]
    """For each file that the other host has locked: whether that holds here. None if it is not seen."""
    round_trip: float | None
    """Seconds from writing a file to seeing the one that answers it."""
    clock_offset: float
    """Between this host and the file system."""


def is_locked(path: str | Path) -> bool:
    with open(path, "ab") as file:
        return not try_lock(file.fileno())


def clock_offset(folder: Path) -> float:
    stamp = folder / f"clock-{os.getpid()}"
    before = time.time()
    stamp.touch()
    stamped = stamp.stat().st_mtime
    return max(before - stamped, stamped - time.time(), 0.0)


def _holds(path: str, patience: float) -> bool | None:
    try:
        return is_locked(path) if await_file(path, patience) else None
    except OSError:
        return False


def main(folder: Path, patience: float, locked: list[str]) -> None:
    began = time.monotonic()
    (folder / CALL).touch()
    is_answered = await_file(folder / ANSWER, 2 * patience)
    round_trip = time.monotonic() - began if is_answered else None
    locks = [_holds(path, patience) for path in locked]
    findings = ProbeFindings(host.platform(), locks, round_trip, clock_offset(folder))
    write_atomically(folder / FINDINGS, msgspec.json.encode(findings))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), sys.argv[3:])
