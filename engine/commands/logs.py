"""Which logs a run still has, and following a run that is going on."""

import os
import time
from collections.abc import Iterable, Iterator

from engine.results.folder import Results
from engine.results.journal import EVENTS
from engine.results.records import RunRecord, StepRecord

_POLL_SECONDS = 0.1


def remaining_logs(results: Results, run: RunRecord, steps: Iterable[StepRecord]) -> dict[str, str]:
    """Gives, by step, the logs that have not been removed."""
    logs = {step.id: results.log_of(run.id, step) for step in steps}
    return {step_id: log for step_id, log in logs.items() if log and not _is_removed(log)}


def _is_removed(log: str) -> bool:
    """A log in a folder that cannot be read may still be there."""
    try:
        os.stat(log)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return False


def watch(results: Results, run: RunRecord) -> Iterator[RunRecord]:
    """Yields the run's record at short intervals, and last of all as it ended."""
    events, size_read = results.run_folder(run.id) / EVENTS, -1
    while run.status == "running":
        yield run
        time.sleep(_POLL_SECONDS)
        # Reading all events again and again would disturb a measurement.
        size = events.stat().st_size
        if size != size_read or not results.is_running(run.id):
            run, size_read = results.load(run.id), size
    yield run
