"""A run's own steps, as a timeline or as totals."""

import heapq

from engine.measure.spreadsheet import as_csv
from engine.results.records import RunRecord, StepRecord
from engine.trace.export.perfetto import Event, name_event
from engine.trace.summary import Summary
from engine.trace.tally import ROOT, CallTree


def timeline(run: RunRecord) -> list[Event]:
    """Steps that overlap lie in different lanes."""
    events = [name_event("process", 1, 1, f"{run.workflow} {run.id}")]
    busy: list[tuple[int, int]] = []
    free: list[int] = []
    for step in sorted(filter(_began, run.steps), key=lambda step: step.started):
        start, length = round(step.started * 1e6), round(step.seconds * 1e6)
        while busy and busy[0][0] <= start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        if not free:
            free.append(len(busy) + 1)
            events.append(name_event("thread", 1, free[0], f"lane {free[0]}"))
        lane = heapq.heappop(free)
        heapq.heappush(busy, (start + length, lane))
        details = {"status": step.status, "why": step.why, "needs": step.needs, "error": step.error}
        place: Event = {"pid": 1, "tid": lane, "ts": start, "dur": length}
        events.append({"ph": "X", "name": step.id, "cat": step.status, "args": details} | place)
    return events


def totals(run: RunRecord) -> Summary:
    """A template's steps lie within it."""
    tree = CallTree()
    for step in filter(_began, run.steps):
        node = ROOT
        for name in _parts(step.id):
            node = tree.child(node, (name, "host"))
        tree.own[node] += round(step.seconds * 1e9)
    return Summary(frames=tree.frames() if any(tree.own) else [])


def steps_csv(run: RunRecord) -> bytes:
    lines = [[step.id, step.action, step.status, step.started, step.seconds] for step in run.steps]
    return as_csv([["step", "action", "status", "started", "seconds"], *lines])


def _began(step: StepRecord) -> bool:
    return step.status in ("ran", "cached", "failed") or step.seconds > 0


def _parts(step_id: str) -> list[str]:
    """Splits at slashes, but not at those in a matrix value."""
    parts: list[str] = []
    for piece in step_id.split("/"):
        if parts and parts[-1].count("[") > parts[-1].count("]"):
            parts[-1] += f"/{piece}"
        else:
            parts.append(piece)
    return parts
