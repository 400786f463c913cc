"""What differed between two runs besides their results: commits, packages, versions, params and the host."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import msgspec

from engine.measure.records import Benchmark, Measurements
from engine.results.records import RunRecord, StepRecord

Kind = Literal["commit", "package", "version", "param", "host"]


class Difference(msgspec.Struct, frozen=True):
    kind: Kind
    name: str
    """For a commit, its `git` step."""
    old: str | None
    new: str | None
    """None where that side has none."""
    url: str = ""
    """For a commit, its repository."""


class Side(msgspec.Struct):
    """A run, and those of its benchmarks that are of interest."""

    run: RunRecord
    measurements: Measurements
    benchmarks: list[Benchmark]

    def sources(self) -> dict[str, StepRecord]:
        names = {source for benchmark in self.benchmarks for source in benchmark.sources}
        return {step.id: step for step in self.run.steps if step.id in names}


def differences(old: Side, new: Side) -> list[Difference]:
    """Most telling first."""
    return [
        *_commits(old.sources(), new.sources()),
        *_between("version", _versions(old), _versions(new)),
        *_between("package", _packages(old), _packages(new)),
        *_between("param", _params(old), _params(new)),
        *_between("host", _facts(old), _facts(new)),
    ]


def _between(kind: Kind, old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[Difference]:
    for name in sorted(old.keys() | new.keys()):
        if old.get(name) != new.get(name):
            yield Difference(kind, name, old.get(name), new.get(name))


def _commits(old: dict[str, StepRecord], new: dict[str, StepRecord]) -> Iterator[Difference]:
    before, after = (
        {id_: s.pinned for id_, s in side.items() if "commit" in s.pinned} for side in (old, new)
    )
    # The two sides of an A/B have each their own instance of one step.
    lone = [name for name in before if name not in after]
    for name, pinned in after.items():
        twins = [other for other in lone if before[other].get("url") == pinned.get("url")]
        was = before.get(name) or (before[twins[0]] if twins else {})
        if was.get("commit") != pinned["commit"]:
            yield Difference("commit", name, was.get("commit"), pinned["commit"], pinned.get("url", ""))
        if was.get("onto") and pinned.get("onto") and was["onto"] != pinned["onto"]:
            yield Difference("commit", f"{name} (onto)", was["onto"], pinned["onto"], pinned.get("url", ""))


def _versions(side: Side) -> dict[str, str]:
    return {name: version for benchmark in side.benchmarks for name, version in benchmark.versions.items()}


def _packages(side: Side) -> dict[str, str]:
    """With the build, since a rebuild of one version can differ as much as two versions do."""
    found: dict[str, set[str]] = {}
    for step in side.sources().values():
        for package in step.pinned.get("packages", ()):
            found.setdefault(package["name"], set()).add(f"{package['version']} {package['build']}")
    return {name: ", ".join(sorted(versions)) for name, versions in found.items()}


def _params(side: Side) -> dict[str, str]:
    return {name: _text(value) for name, value in side.run.params.items() if value is not None}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _facts(side: Side) -> dict[str, str]:
    facts = {"name": side.run.hostname}
    for benchmark in side.benchmarks:
        facts["name"] = benchmark.hostname or facts["name"]
        facts |= side.measurements.hosts.get(benchmark.host, {})
    return facts
