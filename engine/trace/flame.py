"""The boxes of a flame graph, plain or differential, for whatever draws them."""

from msgspec import Struct

from engine.trace.summary import Kind, Summary
from engine.trace.wording import labelled


class Box(Struct):
    """Amounts are in the summary's `unit`."""

    name: str
    """As it is shown: tasks and device work are marked."""
    kind: Kind
    parent: int
    """Its caller's position, which is before its own. The first box is the root, and has -1."""
    total: int
    """Its width: at least the sum of its children's."""
    own: int
    old_total: int | None = None
    old_own: int | None = None
    """The same call path in the baseline, if one is given: 0 where that has no such path."""


def flame_graph(summary: Summary, baseline: Summary | None = None) -> list[Box]:
    """Empty where the summary has no times. Widths are those of `summary`."""
    if not summary.frames:
        return []
    boxes = [Box("all", "host", -1, _width(summary), 0)]
    boxes += [
        Box(labelled(frame.name, frame.kind), frame.kind, frame.parent + 1, frame.total_ns, frame.self_ns)
        for frame in summary.frames
    ]
    if baseline is None or baseline.unit != summary.unit:
        return boxes
    boxes[0].old_total, boxes[0].old_own = _width(baseline), 0
    paths = {(frame.parent, frame.name, frame.kind): at for at, frame in enumerate(baseline.frames)}
    twins: dict[int, int] = {-1: -1}
    roots = [[at for at, frame in enumerate(each.frames) if frame.parent < 0] for each in (summary, baseline)]
    if len(roots[0]) == len(roots[1]) == 1 and summary.frames[0].kind == "sampled":
        # The one root is the program's name, which the two sides of an A/B need not share.
        paths[-1, summary.frames[0].name, "sampled"] = 0
    for at, (frame, box) in enumerate(zip(summary.frames, boxes[1:], strict=True)):
        twin = paths.get((twins[frame.parent], frame.name, frame.kind)) if frame.parent in twins else None
        box.old_total = box.old_own = 0
        if twin is not None:
            twins[at] = twin
            box.old_total, box.old_own = baseline.frames[twin].total_ns, baseline.frames[twin].self_ns
    return boxes


def _width(summary: Summary) -> int:
    return sum(frame.total_ns for frame in summary.frames if frame.parent < 0)
