"""Reads what `perf stat` prints: text, `-x SEP` or `-j`, with `-r`, `-I` or `-A`, in any locale."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import Literal

import msgspec
from msgspec import Struct, field

from engine.errors import FlowError

Status = Literal["counted", "not counted", "not supported"]

_LONGEST_LINE = 4000
_MISSING = r"<not (?:counted|supported)>"
_DECIMAL = r"\d+(?:[.,]\d+)?"
_TIME = r"\d+\.\d{9}"
# Sockets, dies, cores and nodes are followed by how many CPUs they hold; CPUs and threads are not.
_CPUS = r"[SN]\d+(?:-[A-Z]+\d+)*"

_TEXT_COUNT = re.compile(
    rf"\s*(?:(?P<interval>{_TIME})\s+)?(?:(?P<cpus>{_CPUS})\s+\d+\s+|(?P<where>CPU\d+|\S+-\d+)\s+)?"
    rf"(?P<value>{_MISSING}|\d+(?:[.,'’\u202f\xa0]\d+| \d{{3}}\b)*)"
    r" +(?:(?P<unit>[A-Za-z]+) +)?(?P<event>[A-Za-z]\S*)(?: \((?P<old_unit>\w+)\))?\s*"
)
_TEXT_GROUP = re.compile(rf"\s*(?:(?P<interval>{_TIME})\s*)?(?:\w+(?: \((?P<pmu>\w+)\))?)?\s*")
_TEXT_METRIC = re.compile(rf"\s*(-?{_DECIMAL}|-?nan)\s*(\S.*)")
_SECONDS = re.compile(rf"\s*({_DECIMAL})(?: \+- +{_DECIMAL})? seconds (time elapsed|user|sys)\b")
_VARIANCE = re.compile(rf"\( *\+- *({_DECIMAL})% *\)")
_RUNNING = re.compile(rf"[(\[] *({_DECIMAL})%[)\]]")

# Fields are joined by NUL, which also stands where a decimal comma was taken for a separator.
_CSV_COUNT = re.compile(
    rf"(?:(?P<interval>{_TIME})\0)?(?:(?P<cpus>{_CPUS})\0\d+\0|(?P<where>CPU\d+|[^\0]+-\d+)\0)?"
    rf"(?P<value>{_MISSING}|\d+(?:[.,\0]\d+)?)\0(?P<unit>[^\0\d]*)\0(?P<event>[A-Za-z].*?)\0"
    r"(?:(?P<variance>\d+[.,\0]\d+)%\0)?\d+\0(?P<running>\d+(?:[.,]\d+|\0\d\d)?)"
    r"(?:\0(?P<metric>[^\0]*)\0(?P<label>[^\0]*))?(?:\0.*)?"
)
_CSV_METRIC = re.compile(
    rf"(?:(?P<interval>{_TIME})\0)?(?:(?P<where>CPU\d+|{_CPUS})(?:\0\d+)?\0)?"
    r"\0(?:\d+\0(?P<running>[\d.,]+))?\0+?(?P<metric>[^\0]*)\0(?P<label>[^\0]+)\0*"
)
# A known event and a time for which it ran: this is perf's line, and not the program's.
_CSV_LOOKALIKE = re.compile(
    r'[,;|\t]"?(?:[\w/-]*(?:clock|cycles|instructions|faults|switches|migrations|branches|misses)[\w/:]*'
    r'|[A-Z_]+\.[A-Z_.\d]+)"?[,;|\t]"?\d'
)
_JSON_COMMA = re.compile(r'(: "?-?\d+),(?=\d)')
_JSON_NAN = re.compile(r": -?(?:nan|inf)\b")
_JSON_PLACES = ("cpu", "core", "cluster", "cache", "die", "socket", "node", "thread", "cgroup")


class NoCounts(FlowError):
    """The text is no output of `perf stat` at all."""


class Count(Struct):
    event: str
    value: float | None
    """Already scaled by perf where the counter was multiplexed. None is not zero."""
    unit: str = ""
    status: Status = "counted"
    running: float = 100.0
    """The share of the time, in percent, for which the counter ran."""
    variance: float | None = None
    """Under `-r`, in percent."""
    interval: float | None = None
    where: str = ""
    """The CPU, core, socket or thread, where perf did not add them up."""


class DerivedMetric(Struct):
    """A figure that perf derived."""

    name: str
    value: float | None
    unit: str = ""
    event: str = ""
    """The event that it is a rate or ratio of. Empty for a metric of a table, such as `tma_retiring`."""
    pmu: str = ""
    """The kind of core, on a hybrid CPU."""
    running: float = 100.0
    interval: float | None = None
    where: str = ""


class PerfStat(Struct):
    counts: list[Count] = field(default_factory=list)
    metrics: list[DerivedMetric] = field(default_factory=list)
    elapsed: float | None = None
    user: float | None = None
    system: float | None = None

    def totals(self) -> list[Count]:
        """Counts summed over intervals and CPUs. An event counted in several groups stays several."""
        seen: Counter[tuple[str, float | None, str]] = Counter()
        parts: dict[tuple[str, int], list[Count]] = {}
        for count in self.counts:
            place = (count.event, count.interval, count.where)
            seen[place] += 1
            parts.setdefault((count.event, seen[place]), []).append(count)
        return [_total(counts) for counts in parts.values()]


def _total(counts: list[Count]) -> Count:
    counted = [count for count in counts if count.value is not None]
    first = counts[0]
    if not counted:
        return Count(first.event, None, first.unit, first.status, first.running)
    value = math.fsum(count.value or 0 for count in counted)
    running = math.fsum(count.running for count in counted) / len(counted)
    variance = first.variance if len(counts) == 1 else None
    return Count(first.event, value, first.unit, "counted", running, variance)


def read_perf_stat(lines: Iterable[str], source: str) -> PerfStat:
    """Lines of the measured program, which shares perf's stream, are passed over."""
    reader = _StatReader()
    for number, line in enumerate(lines, 1):
        try:
            reader.read(line.rstrip().lstrip("\ufeff"))
        except (ValueError, TypeError, csv.Error) as error:
            raise FlowError(f"{source}:{number}: this line of perf stat is damaged: {error}") from None
    stat = reader.stat
    if not (stat.counts or stat.metrics):
        raise NoCounts(
            f"{source} holds no counts of perf stat", "perf prints them on standard error, or to -o FILE"
        )
    if stat.elapsed is None:
        stat.elapsed = max((count.interval for count in stat.counts if count.interval), default=None)
    return stat


def _decimal(text: object) -> float | None:
    if text in (None, "", "none"):
        return None
    number = float(re.sub("[,\0]", ".", str(text)))
    return number if math.isfinite(number) else None


def _grouped(text: str) -> float:
    """Perf prints no count with three decimals, so a mark before three last digits groups thousands."""
    whole, fraction = text, "0"
    if (split := re.fullmatch(r"(.*)[.,](\d+)", text)) and len(split[2]) != 3:
        whole, fraction = split.groups()
    return float(f"{re.sub('[^0-9]', '', whole)}.{fraction}")


class _StatReader:
    def __init__(self) -> None:
        self.stat = PerfStat()
        self._in_report = False
        # What a line that holds only a metric belongs to.
        self._last = Count("", None)
        self._pmu = ""

    def read(self, line: str) -> None:
        if len(line) > _LONGEST_LINE or not line or line.startswith("#"):
            return
        if "Performance counter stats for" in line:
            self._in_report = True
        elif line.lstrip().startswith("{"):
            self._json(line)
        elif self._csv(line):
            return
        elif self._in_report or re.match(rf"\s*{_TIME}\s", line):
            self._text(line)
        elif sum(map(line.count, ",;|\t")) >= 6 and _CSV_LOOKALIKE.search(line):
            raise ValueError("its count, run time or percentage is not a plain number")

    def _count(self, count: Count, written: str) -> None:
        if written.startswith("<"):
            count.status = "not counted" if "counted" in written else "not supported"
        self.stat.counts.append(count)
        self._last = count
        self._pmu = hybrid[0] if (hybrid := re.match(r"cpu_[a-z]+(?=/)", count.event)) else ""

    def _group(self, pmu: str, interval: float | None, running: float | None) -> None:
        self._last = Count("", None, interval=interval, running=100.0 if running is None else running)
        self._pmu = pmu

    def _metric(self, value: float | None, label: str, running: float | None = None) -> None:
        words, last = label.split(), self._last
        if not words or words == ["(null)"]:
            return
        metric = DerivedMetric(" ".join(words), value, "", last.event, self._pmu, running or last.running)
        if "_" in words[-1] or (words[0] == "%" and len(words) == 2 and "%  " in label):
            metric.name, metric.unit, metric.event = words[-1], " ".join(words[:-1]), ""
        elif words[0] == "%" or words[:2] == ["of", "all"]:
            metric.name, metric.unit = metric.name.removeprefix("% "), "%"
        metric.interval, metric.where = last.interval, last.where
        self.stat.metrics.append(metric)

    def _text(self, line: str) -> None:
        if seconds := _SECONDS.match(line):
            name = {"time elapsed": "elapsed", "user": "user", "sys": "system"}[seconds[2]]
            setattr(self.stat, name, _decimal(seconds[1]))
            return
        variance, share = _VARIANCE.search(line), _RUNNING.search(line)
        running = _decimal(share[1]) if share else None
        head, *comments = re.split(r"(?<=\s)#", _RUNNING.sub("", _VARIANCE.sub("", line)))
        if found := _TEXT_COUNT.fullmatch(head):
            if self.stat.elapsed is not None:
                return
            written = found["value"]
            count = Count(found["event"], None if written.startswith("<") else _grouped(written))
            count.unit = found["unit"] or found["old_unit"] or ""
            count.running = 100.0 if running is None else running
            count.variance = _decimal(variance[1]) if variance else None
            count.interval, count.where = _decimal(found["interval"]), found["cpus"] or found["where"] or ""
            self._count(count, written)
        elif not (comments and (group := _TEXT_GROUP.fullmatch(head))):
            return
        elif re.search("[A-Za-z]", head):
            self._group(group["pmu"] or "", _decimal(group["interval"]), running)
        elif running is not None and self._last.event and self._last.running == 100:
            # The share stands at the end of an event's last line of metrics.
            self._last.running = running
        for comment in comments:
            if metric := _TEXT_METRIC.match(comment):
                self._metric(_decimal(metric[1]), metric[2], running)

    def _csv(self, line: str) -> bool:
        for separator in ";\t|,:":
            if line.count(separator) < 4:
                continue
            joined = "\0".join(cell.strip() for cell in next(csv.reader([line], delimiter=separator)))
            if found := _CSV_COUNT.fullmatch(joined):
                written = found["value"]
                count = Count(found["event"].replace("\0", separator), None, found["unit"])
                count.value = None if written.startswith("<") else _decimal(written)
                count.running, count.variance = _decimal(found["running"]) or 0, _decimal(found["variance"])
                count.interval = _decimal(found["interval"])
                count.where = found["cpus"] or found["where"] or ""
                self._count(count, written)
                # Under a decimal comma perf cuts a metric short at the comma.
                if found["metric"] and found["label"] and "\0" not in found["running"]:
                    self._metric(_decimal(found["metric"]), found["label"])
                return True
            if self.stat.counts and (found := _CSV_METRIC.fullmatch(joined)):
                running = _decimal(found["running"])
                if not found["metric"] and (group := re.fullmatch(r"\w+(?: \((\w+)\))?", found["label"])):
                    self._group(group[1] or "", _decimal(found["interval"]), running)
                else:
                    self._metric(_decimal(found["metric"]), found["label"], running)
                return True
        return False

    def _json(self, line: str) -> None:
        if not re.search(r'"(?:counter-value|metric-value|metricgroup)"', line):
            return
        entry = msgspec.json.decode(_JSON_NAN.sub(": null", _JSON_COMMA.sub(r"\1.", line)), type=dict)
        interval, running = _decimal(entry.get("interval")), _decimal(entry.get("pcnt-running"))
        if "counter-value" in entry:
            written = str(entry["counter-value"])
            count = Count(str(entry.get("event", "")), None, str(entry.get("unit", "")), interval=interval)
            count.value = None if written.startswith("<") else _decimal(written)
            count.running = 100.0 if running is None else running
            count.variance = _decimal(entry.get("variance"))
            count.where = " ".join(f"{place} {entry[place]}" for place in _JSON_PLACES if place in entry)
            self._count(count, written)
        elif "metricgroup" in entry:
            pmu = re.search(r"\((\w+)\)", str(entry["metricgroup"]))
            self._group(pmu[1] if pmu else "", interval, running)
        self._metric(_decimal(entry.get("metric-value")), str(entry.get("metric-unit", "")), running)
