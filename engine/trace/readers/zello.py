"""Reads the output of `zello_metrics`, the Level Zero driver's test of its metrics."""

import re

from engine.errors import FlowError
from engine.trace.builder import SummaryBuilder
from engine.trace.source import TraceFile
from engine.trace.summary import Counter

SIGN = re.compile(
    r"^(?:Running (?:Query|Stream) Test : |METRIC GROUP[:\[]|\w+ : (?:PASS|FAIL) ?\r?$|Warning:Test )",
    re.MULTILINE,
)
_START = re.compile(r"Running .*Device \[(-?\d+), *(-?\d+) *\] : Metric Group :(.*)")
_METRIC = re.compile(r"METRIC: name: (\w+),.* units: (.*)")
_GROUP = re.compile(r"-> name: (.*?) \| samplingType: .* metricCount: (\d+)")
_VALUE = re.compile(r"(\w+): +(true|false|-?\d{1,20}(?:\.\d+)?(?:e[-+]?\d\d?)?)")
_VERDICT = re.compile(r"(\w+) : (PASS|FAIL)")
_TROUBLE = re.compile(r"Warning ?:+ *(.*?)[ .!]*|((?:Validate Error|Error @|Results validation FAILED).*)")
_UNITS = {"(null)": "", "percent": "%"}


def read(source: TraceFile, builder: SummaryBuilder) -> None:
    units: dict[str, str] = {}
    troubles: dict[str, None] = {}
    verdicts: dict[str, bool] = {}
    scope, in_results, values = "", False, 0
    for line in map(str.strip, source.lines()):
        if start := _START.fullmatch(line):
            device, sub_device, group = start.groups()
            scope = f"{group} on device {device}" + ("" if sub_device == "-1" else f".{sub_device}")
            in_results = False
        elif metric := _METRIC.fullmatch(line):
            units[metric[1]] = _UNITS.get(metric[2], metric[2])
        elif re.fullmatch(r"Set \d+", line):
            in_results = True
        elif in_results and (value := _VALUE.fullmatch(line)):
            reading = float({"true": "1", "false": "0"}.get(value[2], value[2]))
            builder.add_reading(value[1], reading, units.get(value[1], ""), scope)
            values += 1
        elif listed := _GROUP.fullmatch(line):
            builder.add_reading("metrics", int(listed[2]), scope=listed[1])
            values += 1
        elif verdict := _VERDICT.fullmatch(line):
            verdicts[verdict[1]] = verdict[2] == "PASS"
        elif trouble := _TROUBLE.fullmatch(line):
            troubles[trouble[1] or trouble[2]] = None
    failures = [f"{test} failed" for test, passed in verdicts.items() if not passed]
    if not values and not any(verdicts.values()):
        what = ", ".join(failures) or "zello_metrics gave no verdict and no values"
        raise FlowError(": ".join([source.name, what, *list(troubles)[:1]]))
    builder.counters += [Counter(name=f"{test} passed", value=int(ok)) for test, ok in verdicts.items()]
    builder.warnings += [*failures, *troubles]
    if not verdicts:
        source.truncated = True
    elif not values:
        builder.warnings.append("zello_metrics prints metric values only with --verboseLevel 1")
