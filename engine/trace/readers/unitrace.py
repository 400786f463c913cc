"""Reads unitrace's text: timing and submission tables, kernel properties, logs, and metric tables.

Its predecessors onetrace and ze_tracer wrote nearly the same.
"""

import re
from collections import Counter as Counts
from collections.abc import Callable

from engine.errors import FlowError
from engine.trace.builder import Report, SummaryBuilder
from engine.trace.readers.cells import Totals, number, plain, split, unquoted, whole
from engine.trace.source import TraceFile
from engine.trace.summary import Kind, Row

SIGN = re.compile(
    r"=== (?:API Timing|Device Timing|Kernel Submission|Kernel Properties|Device #\d+ Metrics)"
    r"|^\"?Kernel\"?[,;\t] ?\"?(?:GlobalInstanceId|IP\[Address\])|\[ns\] \d+ \(append\)|^<<<< \[\d+\] ",
    re.MULTILINE | re.IGNORECASE,
)
_TITLE = re.compile(r"===? (.*?):? ===?")
_TOTAL = re.compile(r"Total (Execution|API|Device) Time.*\(ns\): *(\d+)")
_NAME_COLUMN = re.compile(r'(?i)(?:^|([,;\t])) *"?(?:Kernel|Function)"? *(?:([,;\t])|$)')
_TELLING_COLUMNS = (
    *("Calls", "Compiled", "SIMD", "Number of Arguments"),
    *("GlobalInstanceId", "IP[Address]", "Device"),
)
"""A header has one of these."""
_SUMMED_COLUMNS = ("Time (ns)", "Execute (ns)", "GpuTime[ns]")
_WHOLE_COLUMNS = ("Calls", "Min (ns)", "Max (ns)", "Append (ns)", "Submit (ns)", *_SUMMED_COLUMNS)
_LAUNCH = re.compile(
    r"Thread \d+ Device (?P<device>\S+) : (?P<name>.*) \[ns\] \d+ \(\w+\) \d+ \(submit\) "
    r"(?P<start>\d+) \(start\) (?P<end>\d+) \(end\)"
)
_RETURN = re.compile(r"<<<< \[\d+\] (?:<[PT]ID:\d+> )*(\w+) \[(\d+) ns\]")
_NO_METRICS = {"GlobalInstanceId", "SubDeviceId", "Device", "QueryBeginTime[ns]", "IP[Address]"}
_TITLES = {
    title.casefold(): title
    for title in ("Kernel", "Function", *_TELLING_COLUMNS, *_WHOLE_COLUMNS, *_NO_METRICS)
}

_Cells = dict[str, str]


def read(source: TraceFile, builder: SummaryBuilder) -> None:
    reader = _ReportReader(builder)
    for line_number, line in enumerate(source.lines(), 1):
        try:
            reader.read(line.strip(" \n"))
        except (ValueError, KeyError) as error:
            if not line.endswith("\n"):
                source.truncated = True
                break
            cause = f"its table has no column {error}" if isinstance(error, KeyError) else error
            raise FlowError(f"{source.name}:{line_number}: this row cannot be read: {cause}") from None
    if not reader.recognised:
        raise FlowError(f"{source.name} holds no report of unitrace", "such as === Device Timing Summary ===")
    reader.finish()


def _titles(line: str, separator: str) -> list[str]:
    titles = map(unquoted, line.rstrip(f"{separator} ").split(separator))
    return [_TITLES.get(title.casefold(), title) for title in titles]


def _header(line: str) -> tuple[list[str], str] | None:
    """The titles and their separator, if the line heads a table."""
    if found := _NAME_COLUMN.search(line):
        separator = found[1] or found[2] or ","
        titles = _titles(line, separator)
        if any(title in _TELLING_COLUMNS for title in titles) and {"Kernel", "Function"} & set(titles):
            return titles, separator
    return None


class _ReportReader:
    def __init__(self, builder: SummaryBuilder) -> None:
        self._builder = builder
        self.recognised = False
        self._columns: list[str] = []
        """All but that of the names, which stands at `_name_at`."""
        self._name_at = 0
        self._separator = ","
        self._totals = Totals("")
        self._take: Callable[[str, _Cells], None] | None = None
        self._kind: Kind = "device"
        self._device = "0"
        self._awaits_header = False
        self._execution_ns = 0
        self._on_device: Counts[Report] = Counts()
        self._launch = ("", "")
        self._stalls: Counts[tuple[str, str]] = Counts()
        # The old layout gives a launch as two one-row tables: which kernel, then its metrics.
        self._announced: tuple[str, _Cells] | None = None

    def read(self, line: str) -> None:
        # A spreadsheet pads every line to the width of the widest.
        if not (bare := line.strip(',;\t "')):
            return
        if title := _TITLE.fullmatch(bare):
            device = re.fullmatch(r"Device #(\d+) Metrics", title[1], re.IGNORECASE)
            self._take, self._awaits_header = None, bool(device)
            self._device = device[1] if device else self._device
        elif total := _TOTAL.fullmatch(bare):
            if total[1] == "Execution":
                self._execution_ns = max(self._execution_ns, whole(total[2]))
        elif header := _header(line):
            self._start_table(*header)
        elif launch := _LAUNCH.search(line):
            timeline = self._builder.timeline("device timeline")
            site = timeline.site(launch["device"], unquoted(launch["name"]), "device")
            start = whole(launch["start"])
            timeline.add_span(start, max(start, whole(launch["end"])), site)
        elif call := _RETURN.search(line):
            self._add("call log", call[1], "host", 1, whole(call[2]), whole(call[2]), whole(call[2]))
        elif self._announced and not bare[0].isalpha():
            self._old_metrics(line)
        elif self._announced:
            self._columns = _titles(line, self._separator)
        elif self._take and self._separator in line and not line.startswith(("[", ">>>>", "<<<<")):
            self._row(line)
        elif self._awaits_header and re.search(
            "GlobalInstance|GpuTime", line.replace(" ", ""), re.IGNORECASE
        ):
            raise ValueError("a header has the columns Kernel and GlobalInstanceId, as unitrace wrote it")
        else:
            return
        self.recognised = True

    def finish(self) -> None:
        if self._execution_ns:
            self._builder.saw_wall(self._execution_ns)
            for report, busy in self._on_device.items():
                self._builder.tally(report).device_busy_ns += busy
                self._builder.tally(report).device_window_ns += self._execution_ns
        for (scope, column), events in self._stalls.items():
            self._reading(column, events, scope)

    def _start_table(self, titles: list[str], separator: str) -> None:
        self._kind = "device" if "Kernel" in titles else "host"
        self._name_at = titles.index("Kernel" if "Kernel" in titles else "Function")
        self._columns = columns = titles[: self._name_at] + titles[self._name_at + 1 :]
        self._separator, self._announced, self._awaits_header = separator, None, False
        self._totals = Totals(next((title for title in _SUMMED_COLUMNS if title in columns), columns[-1]))
        if "Execute (ns)" in columns:
            self._take = self._submission
        elif "Calls" in columns:
            self._take = self._timing
        elif "GlobalInstanceId" in columns or "IP[Address]" in columns:
            self._take = self._metrics
        elif "Device" in columns:
            self._take = self._announce
        else:
            self._take = self._properties

    def _row(self, line: str) -> None:
        assert self._take
        width = len(self._columns) + 1
        row = split(line.rstrip(f"{self._separator} "), self._separator, width)
        if self._take == self._properties and self._separator == "," and (len(row) < width or " " in row[-1]):
            # An old layout has only spaces between these cells.
            row = [unquoted(cell.rstrip(",")) for cell in line.rstrip(", ").rsplit(None, width - 1)]
        elif len(row) < width and line.endswith(self._separator):
            row = split(line, self._separator, width)
        name = row.pop(self._name_at) if self._name_at < len(row) else ""
        cells = self._plain(row)
        if self._totals.is_total(name, cells):
            return
        if len(row) == len(self._columns):
            self._take(name, cells)
        # On standard error, the program's own lines follow the tables.
        elif row and row[0][:1].isdigit():
            raise ValueError(f"it has {len(row) + 1} cells, and the header {width}")

    def _plain(self, row: list[str]) -> _Cells:
        return {
            column: plain(cell, self._separator, is_whole=column in _WHOLE_COLUMNS)
            for column, cell in zip(self._columns, row, strict=False)
        }

    def _add(
        self, report: Report, name: str, kind: Kind, calls: int, total: int, low: int | None, high: int | None
    ) -> None:
        row = Row(name=name, kind=kind, calls=calls, total_ns=total, self_ns=total, min_ns=low, max_ns=high)
        self._builder.tally(report).add(row)
        if kind == "device":
            self._on_device[report] += total

    def _timing(self, name: str, cells: _Cells) -> None:
        figures = (whole(cells[column]) for column in ("Calls", "Time (ns)", "Min (ns)", "Max (ns)"))
        self._add("timing table", name, self._kind, *figures)

    def _submission(self, name: str, cells: _Cells) -> None:
        calls, total = whole(cells["Calls"]), whole(cells["Execute (ns)"])
        self._add("submission table", name, "device", calls, total, None, None)
        for column in self._columns:
            if column.endswith(" (ns)") and column != "Execute (ns)":
                self._builder.add_reading(column.removesuffix(" (ns)"), whole(cells[column]), "ns", name)

    def _properties(self, name: str, cells: _Cells) -> None:
        for column, cell in cells.items():
            if column == "Compiled":
                self._builder.add_reading("Compiled ahead of time", int(cell == "AOT"), scope=name)
            elif cell.isdecimal():
                self._builder.add_reading(column, int(cell), scope=name)

    def _announce(self, name: str, cells: _Cells) -> None:
        self._announced, self._device, self._launch = (name, cells), cells["Device"], ("", "")

    def _old_metrics(self, line: str) -> None:
        assert self._announced
        name, place = self._announced
        values = split(line.rstrip(f"{self._separator} "), self._separator, len(line))
        if len(values) != len(self._columns):
            raise ValueError(f"it has {len(values)} cells, and the header {len(self._columns)}")
        self._announced = self._take = None
        self._metrics(name, place | self._plain(values))

    def _metrics(self, name: str, cells: _Cells) -> None:
        sub_device = f".{cells['SubDeviceId']}" if "SubDeviceId" in cells else ""
        scope = f"{name} on device {self._device}{sub_device}"
        for column, cell in cells.items():
            if column in _NO_METRICS or cell.lstrip("-").lower() in ("nan", "inf"):
                continue
            value = {"true": 1, "false": 0}.get(cell.lower())
            # A metric has a unit or a number. Anything else is a remark that someone has added.
            if value is None and "[" not in column and not cell[-1:].isdigit():
                continue
            if "IP[Address]" in cells:
                self._stalls[scope, column] += whole(cell)
            else:
                self._reading(column, number(cell) if value is None else value, scope)
        if "GpuTime[ns]" in cells:
            # A launch has a row for each sample and each sub-device.
            launch = (name, cells.get("GlobalInstanceId", ""))
            calls, self._launch = int(launch != self._launch), launch
            self._add("metric table", name, "device", calls, whole(cells["GpuTime[ns]"]), None, None)

    def _reading(self, column: str, value: float, scope: str) -> None:
        name, _, unit = column.partition("[")
        self._builder.add_reading(name, value, unit.rstrip("]"), scope)
