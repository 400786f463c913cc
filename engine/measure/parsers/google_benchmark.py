"""Google Benchmark, as JSON, CSV or console text."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from engine.measure.parsers import text as scan
from engine.measure.parsers.documents import listed
from engine.measure.parsers.readings import NothingFound, ParseError, Reading, Rule
from engine.measure.parsers.tables import table
from engine.measure.records import Better

Row = dict[str, Any]

_AGGREGATE = re.compile(r"(.+)_(mean|median|stddev|cv|BigO|RMS)")
_CONSOLE_ROW = re.compile(r"(\S.*?)(?<! ) ++(\S++) (ns|us|ms|s) ++(\S++) \3 ++\d++(.*)")
_CONSOLE_START = re.compile(r"\S.*?(?<! )  ++[\d.]++ (?:ns|us|ms|s)  ++[\d.]++(?: [num]?s?)? *+")
_CONSOLE_HEADER = re.compile(r"^Benchmark +Time +CPU +Iterations", re.MULTILINE)
_CONSOLE_ERROR = re.compile(r"(\S.*?)(?<! ) ++ERROR OCCURRED: (.*)")
_CONSOLE_COUNTER = re.compile(r"(?<!\S)([^\s=]++)=(-?[\d.]++(?:e[-+]\d+)?)([munpkKMGT]?)(i?)")
_NOT_COUNTERS = {
    *("real_time", "iterations", "threads", "repetitions", "repetition_index", "label"),
    *("family_index", "per_family_instance_index", "name", "time_unit", "error_occurred", "error_message"),
}
_COUNTERS: dict[str, tuple[str, Better]] = {
    "bytes_per_second": ("B/s", "higher"),
    "items_per_second": ("items/s", "higher"),
    # The Unified Memory Framework's measure of fragmentation.
    "memory_overhead": ("%", "lower"),
}


def read(text: str, _rule: Rule) -> Iterator[Reading]:
    rows = listed(text, "benchmarks") or _csv_rows(text) or _console_rows(text)
    if not rows:
        raise NothingFound("there is no Google Benchmark result", "a filter that matches nothing gives none")
    names = Counter(str(row.get("name")) for row in rows)
    repeated = {row.get("name") for row in rows if not _aggregate(row, names)}
    for row in rows:
        name = str(row.get("name"))
        if aggregate := _aggregate(row, names):
            name, statistic = aggregate
            if statistic != "median" or name in repeated:
                continue
        if row.get("error_occurred"):
            yield Reading(name, error=str(row.get("error_message") or "an error occurred"))
        elif not row.get("skipped"):
            # Rows that one mean sums up are repetitions, whatever their labels say.
            yield from _readings(name, row, {} if names[f"{name}_mean"] == 1 else _settings(row))


def _aggregate(row: Row, names: Counter[str]) -> tuple[str, str] | None:
    """The benchmark that a row sums up, and how. Outside JSON, only the names tell."""
    name = str(row.get("name"))
    if "run_type" in row:
        is_aggregate = row["run_type"] == "aggregate"
        return (str(row.get("run_name", name)), str(row.get("aggregate_name"))) if is_aggregate else None
    found = _AGGREGATE.fullmatch(name)
    if found and (found[2] in ("BigO", "RMS") or {f"{found[1]}_mean", f"{found[1]}_stddev"} <= names.keys()):
        return found[1], found[2]
    return None


def _readings(name: str, row: Row, settings: dict[str, str]) -> Iterator[Reading]:
    time, unit = row.get("real_time"), str(row.get("time_unit", ""))
    if not isinstance(time, float) or unit not in ("ns", "us", "ms", "s"):
        yield Reading(name, error="its row has no time with a unit")
        return
    yield Reading(name, time, unit, settings=settings)
    for key, value in row.items():
        if isinstance(value, float) and key not in _NOT_COUNTERS:
            own_unit, better = _COUNTERS.get(key, (unit if key == "cpu_time" else "", None))
            optional = key != "memory_overhead"
            yield Reading(name, value, own_unit, better, detail=key, optional=optional, settings=settings)


def _settings(row: Row) -> dict[str, str]:
    """What tells apart benchmarks that were registered under one name."""
    label = str(row.get("label") or "")
    # A label with a fraction is a measurement, which differs between repetitions.
    found = {} if re.search(r"\d\.\d", label) else {"label": label}
    indices = ("family_index", "per_family_instance_index")
    return found | {key: scan.plain(row[key]) for key in indices if key in row}


def _csv_rows(text: str) -> list[Row]:
    rows = []
    for written in table(text, ("real_time", "name", "time_unit")):
        header, cells = written
        row: Row = written.fields
        failed = row.get("error_occurred", "").lower() == "true"
        # The row of a skipped benchmark, or of a complexity, has no iterations.
        if not failed and row.get("iterations") == "" and "time_unit" in row:
            continue
        if not failed and ("time_unit" not in row or len(cells) > len(header) + 1):
            raise ParseError(f"{scan.shorten(cells[0])}: {written.misfit}")
        numeric = [key for key in row if key not in ("name", "label") and scan.is_number(row[key])]
        rows.append(row | {key: scan.ungrouped(row[key]) for key in numeric} | {"error_occurred": failed})
    return rows


def _console_rows(text: str) -> list[Row]:
    rows: list[Row] = []
    for line in text.split("\n"):
        if failed := _CONSOLE_ERROR.fullmatch(line):
            rows.append({"name": failed[1], "error_occurred": True, "error_message": failed[2].strip("' ")})
        elif found := _CONSOLE_ROW.fullmatch(line):
            name, real, unit, cpu, rest = found.groups()
            row: Row = {"real_time": scan.ungrouped(real), "cpu_time": scan.ungrouped(cpu)}
            for counter, digits, prefix, binary in _CONSOLE_COUNTER.findall(rest):
                power = "pnum KMGT".index(prefix.replace("k", "K") or " ") - 4
                row[counter] = scan.ungrouped(digits) * (1024.0 if binary else 1000.0) ** power
            label = " ".join(word for word in rest.split() if not _CONSOLE_COUNTER.match(word))
            rows.append(row | {"name": name, "time_unit": unit, "label": label})
        elif _CONSOLE_START.fullmatch(line):
            raise ParseError(f"a row is cut short: {scan.shorten(line)}")
    if _CONSOLE_HEADER.search(text) and _is_start_of_row(line := scan.unended_line(text)):
        raise scan.cut_short(line)
    return rows


def _is_start_of_row(line: str) -> bool:
    """A name, and after its padding anything but the rest of a row."""
    name, _, rest = line.partition("  ")
    # An error or a skip has a quoted message in place of its times.
    if not name or _CONSOLE_ROW.fullmatch(line) or _AGGREGATE.fullmatch(name) or ": '" in rest:
        return False
    return bool(rest) or " " not in name.strip()
