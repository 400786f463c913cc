"""Finds an event among recorded counts, however perf and the tables each spell it."""

import re
from functools import lru_cache
from typing import NamedTuple

from engine.measure.perf_stat import Count

_PERF_NAMES = {
    "perf_metrics.frontend_bound": "topdown-fe-bound",
    "perf_metrics.bad_speculation": "topdown-bad-spec",
    "perf_metrics.backend_bound": "topdown-be-bound",
    "perf_metrics.retiring": "topdown-retiring",
    "perf_metrics.heavy_operations": "topdown-heavy-ops",
    "perf_metrics.branch_mispredicts": "topdown-br-mispredict",
    "perf_metrics.fetch_latency": "topdown-fetch-lat",
    "perf_metrics.memory_bound": "topdown-mem-bound",
    "tsc": "msr/tsc/",
}
_SAME_AS = {
    "slots": "topdown.slots",
    "cycles": "cpu_clk_unhalted.thread",
    "cpu-cycles": "cpu_clk_unhalted.thread",
    "ref-cycles": "cpu_clk_unhalted.ref_tsc",
    "instructions": "inst_retired.any",
}
_TERMS = {"c": "cmask", "e": "edge", "i": "inv", "u": "umask", "eq": "eq"}
_MODIFIERS = {"sup": "k", "user": "u", "retire_latency": "R", "perf_metrics": "", "percore": ""}
# The others (precision, pinning, grouping) do not change what is counted.
_MEANINGFUL = "ukhIGHR"


def in_perf_spelling(native: str) -> str:
    """`UOPS_ISSUED.ANY:c1:e1`, of Intel's tables, is `cpu/UOPS_ISSUED.ANY,cmask=1,edge=1/`."""
    name, *suffixes = native.split(":")
    name = _PERF_NAMES.get(name.lower(), name)
    terms, modifiers = [], ""
    for suffix in suffixes:
        if suffix.lower() in _MODIFIERS:
            modifiers += _MODIFIERS[suffix.lower()]
        elif term := re.fullmatch(r"(eq|[ceiu])(0x[\da-f]+|\d+)", suffix.lower()):
            terms.append(f"{_TERMS[term[1]]}={term[2]}")
        else:
            terms.append(suffix.replace("ocr_msr_val", "offcore_rsp"))
    if terms and name.upper().startswith("UNC_"):
        return f"{name}/{','.join(terms)}/"
    if terms:
        return f"cpu/{','.join([name, *terms])}/{modifiers}"
    return f"{name}:{modifiers}" if modifiers else name


class Event(NamedTuple):
    pmu: str
    name: str
    terms: frozenset[str]
    modifiers: str


@lru_cache(maxsize=1 << 14)
def identify(written: str) -> Event:
    written = _PERF_NAMES.get(written.lower(), written)
    pmu, slash, rest = written.partition("/")
    body, _, modifiers = rest.rpartition("/") if slash else written.partition(":")
    if slash and pmu.upper().startswith("UNC_"):
        pmu, body = "", f"{pmu},{body}"
    elif slash and ":" in body:
        body, _, modifiers = f"{body}{modifiers}".partition(":")
    name, *terms = body.lower().split(",")
    if "=" in name:
        name, terms = "", [name, *terms]
    if not re.fullmatch("[ukhIGHpPSDWebR:]*", modifiers):
        name, modifiers = f"{name}:{modifiers}", ""
    return Event(
        pmu.lower() if slash and pmu != "cpu" else "",
        _SAME_AS.get(name, name),
        frozenset(map(_term, terms)),
        "".join(letter for letter in _MEANINGFUL if letter in modifiers),
    )


def _term(written: str) -> str:
    key, _, value = written.partition("=")
    if re.fullmatch(r"0x[\da-f]+|[1-9]\d{0,20}", value):
        value = str(int(value, 0))
    return f"{key}={value or 1}"


class Recorded:
    def __init__(self, counts: list[Count]) -> None:
        self.counts = counts
        self._places: dict[Event, list[int]] = {}
        for at, count in enumerate(counts):
            self._places.setdefault(identify(count.event), []).append(at)
        self.hybrid = any(event.pmu in ("cpu_core", "cpu_atom") for event in self._places)

    def places(self, written: str, pmu: str) -> list[int]:
        """Where the event is among the counts: once for each group that it was counted in."""
        event = identify(written)
        pmus = [event.pmu] if event.pmu else [pmu, ""]
        if event.pmu == "cpu_core" and not self.hybrid:
            pmus.append("")
        # Without privileges, perf adds :u to every event by itself.
        for modifiers in [event.modifiers] if event.modifiers else ["", "u"]:
            for each in pmus:
                if found := self._places.get(event._replace(pmu=each, modifiers=modifiers)):
                    return found
        return []

    def nearest(self, places: list[int], anchor: int) -> Count:
        """The count from the anchor's group: one that ran for the same time, and stands closest."""

        def distance(at: int) -> tuple[bool, bool, int]:
            count = self.counts[at]
            return count.value is None, count.running != self.counts[anchor].running, abs(at - anchor)

        return self.counts[min(places, key=distance)]
