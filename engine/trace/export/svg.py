"""A flame graph as one SVG file that zooms and searches, and needs nothing else.

Callers are above their callees, so that the first screen shows the wide boxes however deep the stacks are.
"""

import re
import zlib
from collections.abc import Iterator
from html import escape
from pathlib import Path

from msgspec.structs import replace

from engine.trace.flame import Box, flame_graph
from engine.trace.summary import Summary, widest_frames
from engine.trace.wording import format_amount

_MOST_BOXES = 20_000
_ROW = 18
_TOP = 70
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_HUES = {"host": 10, "sampled": 10, "task": 250, "device": 130}
_STYLE = """
text { font: 12px system-ui, sans-serif; fill: #111 }
.heading { font-size: 16px; font-weight: 600 }
.legend { fill: #555 }
.box, #search { cursor: pointer }
.box rect { stroke: white }
.box:hover rect { stroke: #111 }
.caller { opacity: 0.55 }
.match rect { fill: #e879f9 }
"""


def flame_svg(summary: Summary, title: str, baseline: Summary | None = None) -> str:
    """With a baseline, colour tells how each function's self time changed. `summary` must have frames."""
    boxes = flame_graph(replace(summary, frames=widest_frames(summary.frames, _MOST_BOXES, 1e-5)), baseline)
    placed = list(_laid_out(boxes))
    deepest = max(depth for _, _, depth in placed)
    largest = max(abs(box.own - (box.old_own or 0)) for box in boxes) or 1
    whole, height = boxes[0].total, _TOP + _ROW * (deepest + 1)
    legend = "Click to zoom, / to search, Esc to reset."
    if boxes[0].old_total is not None:
        legend = f"Widths are the new trace's. Red: self time grew. Blue: it shrank. {legend}"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{height}">',
        f"<title>{_text(title)}</title><style>{_STYLE}</style>",
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text class="heading" x="8" y="22">{_text(title)}</text>',
        f'<text class="legend" x="8" y="40">{legend}</text>',
        '<text id="search" x="99%" y="40" text-anchor="end">Search</text>',
        '<text id="details" x="8" y="60"> </text>',
    ]
    for box, offset, depth in placed:
        left, width = offset / whole, box.total / whole
        parts.append(
            f'<svg class="box" x="{left:.4%}" y="{_TOP + _ROW * depth}" width="{width:.4%}" '
            f'height="{_ROW}" data-left="{left:.12f}" data-width="{width:.12f}" data-depth="{depth}">'
            f"<title>{_text(_details(box, whole, summary.unit))}</title>"
            f'<rect width="100%" height="100%" fill="{_colour(box, largest)}"/>'
            f'<text x="4" y="13">{_text(box.name)}</text></svg>'
        )
    script = Path(__file__).with_name("flame.js").read_text(encoding="utf-8")
    return "\n".join([*parts, f"<script><![CDATA[\n{script}]]></script></svg>\n"])


def _laid_out(boxes: list[Box]) -> Iterator[tuple[Box, int, int]]:
    """Each box with its left edge and depth, callers first, callees by name."""
    callees: list[list[int]] = [[] for _ in boxes]
    for at, box in enumerate(boxes[1:], 1):
        callees[box.parent].append(at)
    waiting = [(0, 0, 0)]
    while waiting:
        at, left, depth = waiting.pop()
        yield boxes[at], left, depth
        row = []
        for callee in sorted(callees[at], key=lambda callee: boxes[callee].name):
            row.append((callee, left, depth + 1))
            left += boxes[callee].total
        waiting += reversed(row)


def _details(box: Box, whole: int, unit: str) -> str:
    total, own = format_amount(box.total, unit), format_amount(box.own, unit)
    if box.old_total is not None and box.old_own is not None:
        total += f" ({format_amount(box.total - box.old_total, unit, signed=True)})"
        own += f" ({format_amount(box.own - box.old_own, unit, signed=True)})"
    return f"{total}, {box.total / whole:.1%}, self {own}: {box.name}"


def _colour(box: Box, largest_change: int) -> str:
    if box.old_own is None:
        shade = zlib.crc32(box.name.encode(errors="replace"))
        return f"hsl({_HUES[box.kind] + shade % 40},80%,{68 + shade // 40 % 12}%)"
    change = (box.own - box.old_own) / largest_change
    if abs(change) < 0.01:
        return "hsl(0,0%,90%)"
    return f"hsl({0 if change > 0 else 215},85%,{92 - 30 * abs(change):.0f}%)"


def _text(text: str) -> str:
    return escape(_NOT_IN_XML.sub(" ", text))
