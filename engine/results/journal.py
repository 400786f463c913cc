"""Keeps a run's folder true while the run goes on."""

import fcntl
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec

from engine.errors import FlowError, describe
from engine.files import make_shared_folders, remove_tree
from engine.results.events import EVENTS
from engine.results.folder import Results
from engine.results.records import RunRecord

EVENTS_FORMAT = 1


class Journal:
    def __init__(self, results: Results, run: RunRecord) -> None:
        self._results = results
        self._run = run
        self._folder = results.run_folder(run.id)
        try:
            make_shared_folders(self._folder / "logs")
            self._marker = open(self._folder / ".running", "wb")  # noqa: SIM115
            fcntl.flock(self._marker, fcntl.LOCK_EX)
            self._events = open(self._folder / EVENTS, "ab", buffering=0)  # noqa: SIM115
            results.save(run)
        except OSError as error:
            with suppress(OSError):
                remove_tree(self._folder)
            hint = "name a folder that you can write with --results, on a disk with room"
            raise FlowError(f"cannot write the results: {describe(error)}", hint) from None

    def log(self, event: str, **fields: Any) -> None:
        """Appends a line of JSON in one write, so any thread may call it."""
        line = {"format": EVENTS_FORMAT, "event": event, "timestamp": datetime.now(UTC), **fields}
        # On a full disk, the steps' own failures say more than a lost event would.
        with suppress(OSError):
            self._events.write(msgspec.json.encode(line) + b"\n")

    def close(self) -> None:
        try:
            self._results.save(self._run)
        finally:
            self._events.close()
            (self._folder / ".running").unlink(missing_ok=True)
            self._marker.close()
