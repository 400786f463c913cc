"""A run's journal: the events from which its record is filled in while it goes on, or after a kill."""

import fcntl
import os
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from engine import log
from engine.errors import FlowError, describe
from engine.files import remove_tree
from engine.permissions import is_locked, make_shared_folders
from engine.results.records import Capture, RunRecord, StepRecord

EVENTS = "events.jsonl"
EVENTS_FORMAT = 1
RUNNING = ".running"
"""The run keeps this file locked for as long as it goes on."""


class Journal:
    def __init__(self, folder: Path, save_record: Callable[[], None]) -> None:
        self._folder = folder
        self._save_record = save_record
        try:
            make_shared_folders(self._folder / "logs")
            self._marker = open(self._folder / RUNNING, "wb")  # noqa: SIM115
            fcntl.flock(self._marker, fcntl.LOCK_EX)
            self._events = open(self._folder / EVENTS, "ab", buffering=0)  # noqa: SIM115
            save_record()
        except OSError as error:
            with log.ignoring(OSError, while_="removing a run that could not begin"):
                remove_tree(self._folder)
            hint = "name a folder that you can write with --results, on a disk with room"
            raise FlowError(f"cannot write the results: {describe(error)}", hint) from None

    def log(self, event: str, **fields: object) -> None:
        """Appends a line of JSON in one write, so any thread may call it."""
        line = {"format": EVENTS_FORMAT, "event": event, "timestamp": datetime.now(UTC), **fields}
        # On a full disk, the steps' own failures say more than a lost event would.
        with log.ignoring(OSError, while_="writing an event"):
            self._events.write(msgspec.json.encode(line) + b"\n")

    def close(self) -> None:
        try:
            self._save_record()
        finally:
            self._events.close()
            (self._folder / RUNNING).unlink(missing_ok=True)
            self._marker.close()


class _Event(msgspec.Struct):
    event: str
    step: str = ""
    log: str | None = None
    record: StepRecord | None = None
    captures: list[Capture] = []


def recover(run: RunRecord, folder: Path) -> None:
    """Gives the record the steps and captures that the journal has."""
    steps: dict[str, StepRecord] = {}
    with suppress(FileNotFoundError), open(folder / EVENTS, "rb") as lines:
        for line in lines:
            with log.ignoring(msgspec.DecodeError, UnicodeDecodeError, while_="reading an event"):
                event = msgspec.json.decode(line, type=_Event)
                if event.record:
                    steps[event.step] = event.record
                    run.captures += event.captures
                elif event.event == "step_started":
                    step = steps[event.step] = StepRecord(event.step, "running", log=event.log)
                    if run.status != "running":
                        step.status, step.why = "cancelled", ["flow was killed"]
    run.steps = list(steps.values())


def hold_until_exit(folder: Path) -> None:
    """Keeps retention from a run that has ended, since it still reads its own files to print them."""
    with suppress(FileNotFoundError):
        fcntl.flock(os.open(folder / EVENTS, os.O_WRONLY), fcntl.LOCK_EX)


def is_held(folder: Path) -> bool:
    return is_locked(folder / EVENTS)
