"""compute-benchmarks, Velocity-Bench, SYCL-Bench and oneDNN's benchdnn."""

import re
from collections import Counter
from collections.abc import Iterator

from engine.measure import units
from engine.measure.parsers import text as scan
from engine.measure.parsers.readings import NothingFound, ParseError, Reading, Rule
from engine.measure.parsers.rows import FAILURE
from engine.measure.parsers.tables import split_row
from engine.measure.records import Better

_VALUE = rf"(?P<value>{scan.NUMBER})"
_VELOCITY: tuple[tuple[str, str, Better], ...] = (
    (rf"(?<!\S){_VALUE} million keys/second", "M keys/s", "higher"),
    (rf"Figure Of Merit\s+{_VALUE}", "MMS/CTT", "higher"),
    (rf"Avg workload time = {_VALUE} (?P<unit>\w+)", "", "lower"),
    # easyWave logs its progress, and only the last line has the whole time.
    (rf"(?s)\A.*Model time = [\d:]+,\s+elapsed: {_VALUE} (?P<unit>\w+)", "", "lower"),
    (rf"Total +elapsed time : {_VALUE} (?P<unit>\w+)", "", "lower"),
    (rf"sobelfilter - total time for whole calculation: {_VALUE} (?P<unit>\w+)", "ms", "lower"),
    (rf"(?<!hashtable) - total time for whole calculation: {_VALUE} (?P<unit>\w+)", "", "lower"),
)
_SYCL_BENCH_COLUMNS = {
    "benchmark_name": 0,
    "verification": 1,
    "device_name": 2,
    "local_size": 9,
    "problem_size": 10,
    "run_time_median": 12,
}
"""Where they stand in every known version, for rows without a header."""
_COMPUTE_NAME = re.compile(r"\w+\((?:\w+=.*|\))")


def read_compute_benchmarks(text: str, _rule: Rule) -> list[Reading]:
    # The header has one name fewer than a row has cells, and may be missing.
    rows = [row for line in text.split("\n") if line and (row := split_row(line, 2))]
    readings = [reading for row in rows if (reading := _compute_row(row))]
    if not readings:
        raise NothingFound("there is no row of compute-benchmarks", "run it with --csv")
    if re.fullmatch(r"\w+(?:\([^,;\t]*)?", line := scan.unended_line(text)):
        raise scan.cut_short(line)
    labels = Counter(subject for subject, _ in {(reading.subject, reading.detail) for reading in readings})
    for reading in readings:
        if labels[reading.subject] == 1:
            reading.detail = ""
    if len(labels) == 1 and not any(reading.error for reading in readings):
        # The row's name spells out every argument, and changes from version to version.
        first = readings[0].unit
        subject = "time" if units.convert(1, first, "s") else "bandwidth" if "/" in first else "count"
        for reading in readings:
            reading.subject = subject
    return readings


def _compute_row(row: list[str]) -> Reading | None:
    """From the right, since a name may hold commas: mean, median, spread, min, max, side and unit."""
    if len(row) > 6 and len(set(row[-6:])) == 1 and re.fullmatch(r"[A-Z_ ()]+", row[-1]):
        return Reading(",".join(row[:-6]), error=row[-1])
    unit = re.fullmatch(r"([^\[]*)\[(.+)\]", row[-1])
    if not (unit and len(row) >= 8 and row[-2].startswith("[")):
        has_figure = re.fullmatch(r"\w+\(.*\)", row[0]) and scan.is_number(row[1])
        if has_figure or _COMPUTE_NAME.fullmatch(row[0]):
            return Reading(row[0], error=f"its row ends in no unit, but in '{scan.shorten(row[-1])}'")
        return None
    name = ",".join(row[:-7])
    if re.search(r"\),\d", name):
        return Reading(row[0], error=f"its row has {len(row)} cells, which do not fit the header")
    better = units.direction(unit[2]) or "lower"
    side = {"type": row[-2].strip("[]")}
    return Reading(name, scan.ungrouped(row[-6]), unit[2], better, detail=unit[1].strip(), settings=side)


def read_velocity(text: str, _rule: Rule) -> list[Reading]:
    for pattern, customary, better in _VELOCITY:
        readings = []
        for found in re.finditer(pattern, text):
            printed = found.groupdict().get("unit", customary)
            value = units.convert(scan.ungrouped(found["value"]), printed, customary or printed)
            if value is not None:
                name = "time" if better == "lower" else "throughput"
                readings.append(Reading(name, value, customary or printed, better))
        if readings:
            return readings
    raise NothingFound("there is no result line of a Velocity-Bench program", "easyWave's is in easywave.log")


def read_sycl_bench(text: str, _rule: Rule) -> list[Reading]:
    readings = []
    header: list[str] = []
    for line in text.split("\n"):
        row = split_row(line, 3) or split_row(line, 2)
        titles = [scan.column_key(cell) for cell in row] if "median" in line.casefold() else []
        if "run_time_median" in titles:
            header = titles
        elif row and (reading := _sycl_bench_row(row, header)):
            readings.append(reading)
    # Each row has a header of its own, so the cut may be in either.
    if readings and re.fullmatch(r"#.*|\w+(?:,\w*)?", line := scan.unended_line(text)):
        raise scan.cut_short(line)
    if not readings:
        raise NothingFound("there is no row of SYCL-Bench", "run it with --output=FILE, and name that `file`")
    return readings


def _sycl_bench_row(row: list[str], header: list[str]) -> Reading | None:
    columns = {key: header.index(key) for key in _SYCL_BENCH_COLUMNS if key in header} or _SYCL_BENCH_COLUMNS
    cells = {key: row[column] for key, column in columns.items() if column < len(row)}
    name, verification = cells.pop("benchmark_name", row[0]), cells.pop("verification", row[1]).upper()
    median = cells.pop("run_time_median", "")
    if not (verification in ("PASS", "N/A") or FAILURE.fullmatch(verification) or scan.is_number(median)):
        return None
    if verification != "PASS":
        return Reading(name, error=f"verification: {verification}")
    # Without a header, only a cell after it shows that the median is whole.
    if (not header and len(row) <= columns["run_time_median"] + 1) or not scan.is_number(median):
        return Reading(name, error="its row has no run-time-median")
    if any(header[len(row) :]):
        return Reading(name, error=f"its row has {len(row)} cells, and the header {len(header)}")
    return Reading(name, units.convert(scan.ungrouped(median), "s", "ms") or 0.0, "ms", settings=cells)


def read_benchdnn(text: str, _rule: Rule) -> list[Reading]:
    if failed := re.search(r"^\d+:(?:FAILED|UNIMPLEMENTED|INVALID_ARGUMENTS)\b.*", text, re.MULTILINE):
        raise ParseError(f"benchdnn reports {scan.shorten(failed[0])}")
    if failed := re.search(
        r"^tests:\d+ .*\b(?:failed|unimplemented|invalid_arguments):[1-9].*", text, re.MULTILINE
    ):
        raise ParseError(f"benchdnn reports {scan.shorten(failed[0])}")
    if (line := scan.unended_line(text)) and "perf,".startswith(line[:5]):
        raise scan.cut_short(line)
    times = list(_benchdnn_times(text))
    if not times:
        raise NothingFound("there is no perf row under benchdnn's output template", "run it with --mode=P")
    if not any(times):
        raise ParseError("benchdnn skipped every problem")
    return [Reading("time", float(f"{sum(times):.15g}"), "ms")]


def _benchdnn_times(text: str) -> Iterator[float]:
    template: list[str] = []
    for line in map(str.strip, text.split("\n")):
        if line.startswith("Output template: "):
            template = line.removeprefix("Output template: ").split(",")
        elif template and line.startswith("perf,"):
            row = line.split(",")
            if "%0time%" not in template:
                raise ParseError("benchdnn's output template has no %0time%")
            if len(row) < len(template):
                raise ParseError(f"a perf row is cut short: {scan.shorten(line)}")
            # From the right, since the problem's description may hold commas.
            yield scan.ungrouped(row[template.index("%0time%") - len(template)])
