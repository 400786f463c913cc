"""compute-benchmarks, Velocity-Bench, SYCL-Bench and oneDNN's benchdnn."""

import re
from collections import Counter
from collections.abc import Iterator

from engine.measure import units
from engine.measure.parsers import text as scan
from engine.measure.parsers.readings import NothingFound, ParseError, Reading, Rule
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
_SYCL_BENCH_MEDIAN = 12
"""Where run-time-median stands in every known version, for rows without a header."""


def read_compute_benchmarks(text: str, _rule: Rule) -> list[Reading]:
    # The header has one name fewer than a row has cells, and may be missing.
    rows = [row for line in text.split("\n") if line and (row := scan.split_row(line, 2))]
    readings = [reading for row in rows if (reading := _compute_row(row))]
    if not readings:
        raise NothingFound("there is no row of compute-benchmarks", "run it with --csv")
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
        is_result = re.fullmatch(r"\w+\(.*\)", row[0]) and scan.is_number(row[1])
        return Reading(row[0], error="its row ends in no unit") if is_result else None
    name = ",".join(row[:-7])
    if re.search(r"\),\d", name):
        return Reading(row[0], error=f"its row has {len(row)} cells, which do not fit the header")
    better = units.direction(unit[2]) or "lower"
    return Reading(name, scan.ungrouped(row[-6]), unit[2], better, detail=unit[1].strip())


def read_velocity(text: str, _rule: Rule) -> list[Reading]:
    for pattern, customary, better in _VELOCITY:
        if found := re.search(pattern, text):
            printed = found.groupdict().get("unit", customary)
            value = units.convert(scan.ungrouped(found["value"]), printed, customary or printed)
            if value is not None:
                return [
                    Reading(
                        "time" if better == "lower" else "throughput", value, customary or printed, better
                    )
                ]
    raise NothingFound("there is no result line of a Velocity-Bench program", "easyWave's is in easywave.log")


def read_sycl_bench(text: str, _rule: Rule) -> list[Reading]:
    readings = []
    column = _SYCL_BENCH_MEDIAN
    for line in text.split("\n"):
        row = scan.split_row(line, 3)
        titles = [scan.column_key(cell) for cell in row] if "median" in line.casefold() else []
        if "run_time_median" in titles:
            column = titles.index("run_time_median")
        elif not row or not (
            row[1].upper() in ("PASS", "FAIL", "N/A") or scan.is_number("".join(row[column:][:1]))
        ):
            continue
        elif row[1].upper() != "PASS":
            readings.append(Reading(row[0], error=f"verification: {row[1]}"))
        elif len(row) <= column + 1 or not scan.is_number(row[column]):
            readings.append(Reading(row[0], error="its row has no run-time-median"))
        else:
            readings.append(
                Reading(row[0], units.convert(scan.ungrouped(row[column]), "s", "ms") or 0.0, "ms")
            )
    if not readings:
        raise NothingFound("there is no row of SYCL-Bench", "run it with --output=FILE, and name that `file`")
    return readings


def read_benchdnn(text: str, _rule: Rule) -> list[Reading]:
    if failed := re.search(r"^\d+:(?:FAILED|UNIMPLEMENTED|INVALID_ARGUMENTS)\b.*", text, re.MULTILINE):
        raise ParseError(f"benchdnn reports {scan.shorten(failed[0])}")
    if failed := re.search(
        r"^tests:\d+ .*\b(?:failed|unimplemented|invalid_arguments):[1-9].*", text, re.MULTILINE
    ):
        raise ParseError(f"benchdnn reports {scan.shorten(failed[0])}")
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
