"""Cuts a summary down to a size that can stay with every run for ever."""

import zlib

from msgspec.structs import replace

from engine.trace.summary import OTHER, Frame, Kind, Row, Summary

ROWS = 200
FRAMES = 600
COUNTERS = 300
_WARNINGS = 20
_NAME_LENGTH = 200
_THINNEST_FRAME = 1 / 5000


def trim(summary: Summary) -> Summary:
    warnings = summary.warnings[:_WARNINGS]
    if len(summary.counters) > COUNTERS:
        warnings.append(f"only the first {COUNTERS} of {len(summary.counters):,} counters are kept")
    counters = [replace(each, scope=short_name(each.scope)) for each in summary.counters[:COUNTERS]]
    frames = widest_frames(summary.frames, FRAMES, _THINNEST_FRAME)
    return replace(
        summary,
        rows=_rows(summary.rows),
        frames=[replace(frame, name=short_name(frame.name)) for frame in frames],
        counters=counters,
        warnings=warnings,
    )


def short_name(name: str) -> str:
    """Keeps both ends, since a kernel's own name comes last, and keeps different names different."""
    if len(name) <= _NAME_LENGTH:
        return name
    return f"{name[:110]}…{zlib.crc32(name.encode(errors='replace')):08x}…{name[-80:]}"


def _rows(rows: list[Row]) -> list[Row]:
    def largest(field: str, count: int) -> list[int]:
        return sorted(range(len(rows)), key=lambda at: -getattr(rows[at], field))[:count]

    # Callers such as `main` have no self time, and cheap calls may be many; both are worth a row.
    favoured = [*largest("total_ns", ROWS // 5), *largest("calls", ROWS // 10), *range(len(rows))]
    kept = set(list(dict.fromkeys(favoured))[:ROWS])
    others: dict[Kind, Row] = {}
    for at, row in enumerate(rows):
        if at not in kept or row.name == OTHER:
            other = others.setdefault(row.kind, Row(name=OTHER, kind=row.kind))
            other.calls += 0 if row.kind == "sampled" else row.calls
            other.self_ns += row.self_ns
            other.total_ns += row.self_ns
    named = [replace(rows[at], name=short_name(rows[at].name)) for at in sorted(kept)]
    return [*(row for row in named if row.name != OTHER), *others.values()]


def widest_frames(frames: list[Frame], count: int, thinnest: float) -> list[Frame]:
    """At most `count` frames, none under a share `thinnest` of all. A caller keeps its own total."""
    least = thinnest * sum(frame.total_ns for frame in frames if frame.parent < 0)
    # A caller is at least as wide as its callee and comes first, so it is kept whenever that is.
    widest = sorted(range(len(frames)), key=lambda at: -frames[at].total_ns)[:count]
    moved = {-1: -1}
    kept: list[Frame] = []
    for at in sorted(widest):
        if frames[at].total_ns >= least:
            moved[at] = len(kept)
            kept.append(replace(frames[at], parent=moved[frames[at].parent]))
    return kept
