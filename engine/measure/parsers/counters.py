"""`perf stat`."""

import re
from collections.abc import Iterator

from engine.errors import FlowError
from engine.measure.parsers import text as scan
from engine.measure.parsers.readings import NothingFound, ParseError, Reading, Rule
from engine.measure.perf_stat import NoCounts, read_perf_stat
from engine.measure.records import Better

_COUNT_START = re.compile(r"(?:\d[\d.]*|<not \w+>)(?:[,;|\t].*)?|<not.*|\{\".*")


def read(text: str, _rule: Rule) -> Iterator[Reading]:
    try:
        stat = read_perf_stat(text.split("\n"), "the output")
    except FlowError as error:
        kind = NothingFound if isinstance(error, NoCounts) else ParseError
        raise kind(error.problem, error.hint) from None
    if stat.elapsed is None and "Performance counter stats for" in text:
        raise ParseError("perf's report is cut short: it has no 'seconds time elapsed'")
    if _COUNT_START.fullmatch(line := scan.unended_line(text).strip()) and not _is_whole(line):
        raise scan.cut_short(line)
    counts = stat.totals()
    some_counted = any(count.value is not None for count in counts)
    events = {count.event for count in counts}
    for count in counts:
        # perf marks an event as of user space by itself, for a user who may not count the kernel's share.
        asked = re.sub(r":u$|(?<=/)u$", "", count.event)
        alias = "" if asked in events else asked
        if count.value is None:
            # perf's default events are missing on many hosts. That fails only whoever selects them.
            yield Reading(count.event, error=count.status, optional=some_counted, shared_name=alias)
        else:
            yield Reading(count.event, count.value, count.unit, "lower", shared_name=alias)
    for metric in stat.metrics:
        name = f"{metric.pmu}/{metric.name}" if metric.pmu else metric.name
        if metric.value is not None and (not metric.event or metric.name == "insn per cycle"):
            better = _direction(metric.name)
            yield Reading(name, metric.value, metric.unit, better, optional=bool(metric.event) or not better)
    for name, seconds in (("elapsed", stat.elapsed), ("user", stat.user), ("sys", stat.system)):
        if seconds is not None:
            yield Reading(name, seconds, "s", optional=name != "elapsed")


def _is_whole(line: str) -> bool:
    try:
        read_perf_stat([line], "the last line")
    except FlowError:
        return False
    return True


def _direction(metric: str) -> Better | None:
    if metric in ("tma_retiring", "insn per cycle"):
        return "higher"
    # The other nodes of the top-down tree are shares of stalls. `tma_info_*` are no nodes.
    return "lower" if metric.startswith("tma_") and not metric.startswith("tma_info") else None
