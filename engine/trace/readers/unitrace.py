"""Reads unitrace's text: timing and submission tables, kernel properties, logs, and metric tables.

Its predecessors onetrace and ze_tracer wrote nearly the same.
"""

import re
from collections import Counter as Counts
from collections.abc import Callable

from engine.errors import FlowError
from engine.trace.findings import Findings, Report
from engine.trace.readers.cells import number, whole
from engine.trace.source import Source
from engine.trace.summary import Kind, Row

SIGN = re.compile(
    r"=== (?:API Timing|Device Timing|Kernel Submission|Kernel Properties|Device #\d+ Metrics)"
    r"|^Kernel, ?(?:GlobalInstanceId|IP\[Address\])|\[ns\] \d+ \(append\)|^<<<< \[\d+\] ",
    re.MULTILINE,
)
_TITLE = re.compile(r"===? (.*?):? ===?")
_TOTAL = re.compile(r"Total (Execution|API|Device) Time.*\(ns\): *(\d+)")
_HEADER = re.compile(
    r'"?(?:Kernel|Function)"? *, *"?(?:Calls|Compiled|SIMD|Number of|GlobalInst|IP\[|Device,)'
)
_LAUNCH = re.compile(
    r"Thread \d+ Device (?P<device>\S+) : (?P<name>.*) \[ns\] \d+ \(\w+\) \d+ \(submit\) "
    r"(?P<start>\d+) \(start\) (?P<end>\d+) \(end\)"
)
_RETURN = re.compile(r"<<<< \[\d+\] (?:<[PT]ID:\d+> )*(\w+) \[(\d+) ns\]")
_NO_METRICS = {"GlobalInstanceId", "SubDeviceId", "Device", "QueryBeginTime[ns]", "IP[Address]"}

_Cells = dict[str, str]


def read(source: Source, findings: Findings) -> None:
    reader = _Reader(findings)
    for line_number, line in enumerate(source.lines(), 1):
        try:
            reader.read(line.strip())
        except (ValueError, KeyError) as error:
            if not line.endswith("\n"):
                source.truncated = True
                break
            cause = f"its table has no column {error}" if isinstance(error, KeyError) else error
            raise FlowError(f"{source.name}:{line_number}: this row cannot be read: {cause}") from None
    if not reader.recognised:
        raise FlowError(f"{source.name} holds no report of unitrace", "such as === Device Timing Summary ===")
    reader.finish()


def _unquoted(name: str) -> str:
    return name.strip().removeprefix('"').removesuffix('"').strip()


class _Reader:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self.recognised = False
        self._columns: list[str] = []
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
        if not line.strip(", "):
            return
        if title := _TITLE.fullmatch(line):
            device = re.fullmatch(r"Device #(\d+) Metrics", title[1])
            self._take, self._awaits_header = None, bool(device)
            self._device = device[1] if device else self._device
        elif total := _TOTAL.fullmatch(line):
            if total[1] == "Execution":
                self._execution_ns = max(self._execution_ns, whole(total[2]))
        elif _HEADER.match(line):
            self._kind = "host" if line.lstrip('"').startswith("Function") else "device"
            self._start_table([_unquoted(column) for column in line.rstrip(", ").split(",")[1:]])
        elif launch := _LAUNCH.search(line):
            timeline = self._findings.timeline("device timeline")
            site = timeline.site(launch["device"], _unquoted(launch["name"]), "device")
            start = whole(launch["start"])
            timeline.add_span(start, max(start, whole(launch["end"])), site)
        elif call := _RETURN.search(line):
            self._add("call log", call[1], "host", 1, whole(call[2]), whole(call[2]), whole(call[2]))
        elif self._announced and not line[0].isalpha():
            self._old_metrics(line)
        elif self._announced:
            self._columns = [column.strip() for column in line.rstrip(", ").split(",")]
        elif self._take and "," in line and not line.startswith(("[", ">>>>", "<<<<")):
            self._row(line)
        elif self._awaits_header and re.search(
            "GlobalInstance|GpuTime", line.replace(" ", ""), re.IGNORECASE
        ):
            raise ValueError(
                "a header starts with Kernel,GlobalInstanceId, with commas, as unitrace wrote it"
            )
        else:
            return
        self.recognised = True

    def finish(self) -> None:
        if self._execution_ns:
            self._findings.saw_wall(self._execution_ns)
            for report, busy in self._on_device.items():
                self._findings.tally(report).device_busy_ns += busy
                self._findings.tally(report).device_window_ns += self._execution_ns
        for (scope, column), events in self._stalls.items():
            self._reading(column, events, scope)

    def _start_table(self, columns: list[str]) -> None:
        self._columns, self._announced, self._awaits_header = columns, None, False
        if "Execute (ns)" in columns:
            self._take = self._submission
        elif columns[0] == "Calls":
            self._take = self._timing
        elif columns[0] == "Device":
            self._take = self._announce
        elif columns[0] in _NO_METRICS:
            self._take = self._metrics
        else:
            self._take = self._properties

    def _row(self, line: str) -> None:
        assert self._take
        # Names hold commas, and are not always quoted.
        name, *cells = line.rstrip(", ").rsplit(",", len(self._columns))
        if self._take == self._properties and (len(cells) < len(self._columns) or " " in cells[-1].strip()):
            name, *cells = line.rsplit(None, len(self._columns))
            name, cells = name.rstrip(","), [cell.rstrip(",") for cell in cells]
        if len(cells) < len(self._columns) and not (cells and cells[0].strip()[:1].isdigit()):
            # On standard error, the program's own lines follow the tables.
            return
        if len(cells) < len(self._columns):
            raise ValueError(f"it has {len(cells) + 1} cells, and the header {len(self._columns) + 1}")
        self._take(_unquoted(name), dict(zip(self._columns, map(_unquoted, cells), strict=True)))

    def _add(
        self, report: Report, name: str, kind: Kind, calls: int, total: int, low: int | None, high: int | None
    ) -> None:
        row = Row(name=name, kind=kind, calls=calls, total_ns=total, self_ns=total, min_ns=low, max_ns=high)
        self._findings.tally(report).add(row)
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
                self._findings.add_reading(column.removesuffix(" (ns)"), whole(cells[column]), "ns", name)

    def _properties(self, name: str, cells: _Cells) -> None:
        for column, cell in cells.items():
            if column == "Compiled":
                self._findings.add_reading("Compiled ahead of time", int(cell == "AOT"), scope=name)
            elif cell.isdecimal():
                self._findings.add_reading(column, int(cell), scope=name)

    def _announce(self, name: str, cells: _Cells) -> None:
        self._announced, self._device, self._launch = (name, cells), cells["Device"], ("", "")

    def _old_metrics(self, line: str) -> None:
        assert self._announced
        (name, place), values = self._announced, line.rstrip(", ").split(",")
        if len(values) != len(self._columns):
            raise ValueError(f"it has {len(values)} cells, and the header {len(self._columns)}")
        self._announced = self._take = None
        self._metrics(name, place | dict(zip(self._columns, values, strict=True)))

    def _metrics(self, name: str, cells: _Cells) -> None:
        sub_device = f".{cells['SubDeviceId']}" if "SubDeviceId" in cells else ""
        scope = f"{name} on device {self._device}{sub_device}"
        for column, cell in cells.items():
            if column in _NO_METRICS or cell.strip().lstrip("-").lower() in ("nan", "inf"):
                continue
            value = {"true": 1, "false": 0}.get(cell.strip())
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
        self._findings.add_reading(name, value, unit.rstrip("]"), scope)
