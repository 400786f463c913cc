"""Which span is within which, and which end closes which beginning, for whole arrays at a time."""

import numpy as np

from engine.trace.spool import Ints

# Writers round a span's start and length apart, so a callee may seem to outlast its caller a little.
_OVERHANG_NS = 1000


def find_callers(track: Ints, start: Ints, end: Ints) -> tuple[Ints, Ints]:
    """For spans sorted by track, start and longest first: each one's caller, or -1, and how much of
    that caller it takes up. Where callees overlap, the time that they share is taken up once.
    """
    caller = np.arange(-1, len(start) - 1)
    caller[1:][track[1:] != track[:-1]] = -1
    must_reach = end - np.minimum((end - start) // 4, _OVERHANG_NS)
    taken_until = start.copy()
    # A span that ends too soon is passed over with all that it has passed over, so few rounds are needed.
    searching = np.flatnonzero(caller >= 0)
    while len(searching):
        candidate = caller[searching]
        too_short = end[candidate] < must_reach[searching]
        searching, candidate = searching[too_short], candidate[too_short]
        taken_until[searching] = np.maximum(taken_until[searching], end[candidate])
        caller[searching] = caller[candidate]
        searching = searching[caller[searching] >= 0]
    taken = np.maximum(np.minimum(end, end[caller]) - taken_until, 0)
    return caller, np.where(caller >= 0, taken, 0)


def find_depths(caller: Ints) -> Ints:
    depth = (caller >= 0).astype(np.int64)
    above = caller.copy()
    climbing = np.flatnonzero(above >= 0)
    while len(climbing):
        depth[climbing] += depth[above[climbing]]
        above[climbing] = above[above[climbing]]
        climbing = climbing[above[climbing] >= 0]
    return depth


def pair_marks(group: Ints, time: Ints, serial: Ints, begins: Ints, *, named: bool) -> tuple[Ints, Ints]:
    """The positions of beginnings and of the ends that close them, within each group.

    `serial` is the order of writing. `named` says that a group holds marks of one name only.
    """
    order = np.lexsort((serial, time, group))
    same_group = group[order][1:] == group[order][:-1]
    shuffled = np.isin(group, group[order][1:][same_group & (np.diff(serial[order]) < 0)])
    if shuffled.any():
        # Order of writing settles no tie here. Under one name an end can never precede its beginning;
        # among several, the likeliest tie is one call ending as the next begins.
        order = np.lexsort((serial, np.where(shuffled, -begins if named else begins, 0), time, group))
    steps = 2 * begins[order] - 1
    level = np.cumsum(steps) + (steps < 0)
    by_level = np.lexsort((level, group[order]))
    order, level = order[by_level], level[by_level]
    first, second = order[:-1], order[1:]
    paired = (begins[first] > begins[second]) & (group[first] == group[second]) & (level[:-1] == level[1:])
    in_writing = np.argsort(serial[first[paired]])
    return first[paired][in_writing], second[paired][in_writing]
