"""Reads a run's events, to fill in the record of a run that is going on or was killed."""

from contextlib import suppress
from pathlib import Path

import msgspec

from engine.results.records import Capture, RunRecord, StepRecord

EVENTS = "events.jsonl"


class _Event(msgspec.Struct):
    event: str
    step: str = ""
    log: str | None = None
    record: StepRecord | None = None
    captures: list[Capture] = []


def recover(run: RunRecord, folder: Path) -> None:
    steps: dict[str, StepRecord] = {}
    with suppress(FileNotFoundError), open(folder / EVENTS, "rb") as lines:
        for line in lines:
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                event = msgspec.json.decode(line, type=_Event)
                if event.record:
                    steps[event.step] = event.record
                    run.captures += event.captures
                elif event.event == "step_started":
                    step = steps[event.step] = StepRecord(event.step, "running", log=event.log)
                    if run.status != "running":
                        step.status, step.why = "cancelled", ["flow was killed"]
    run.steps = list(steps.values())
