"""Imports many files, one at a time, so that a bad one costs only itself."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct, field

from engine.errors import FlowError, as_flow_error
from engine.exchange import harness, importing
from engine.exchange.matching import Matcher
from engine.files import files_within
from engine.results.folder import Results


class Batch(Struct):
    outcomes: dict[str, importing.ImportStatus] = field(default_factory=dict)
    """By run id."""
    failed: int = 0
    """How many of the runs hold a failure, or nothing."""
    errors: list[FlowError] = field(default_factory=list)
    matched: set[str] = field(default_factory=set)
    unmatched: dict[str, str] = field(default_factory=dict)
    labels: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    cpus: set[str] = field(default_factory=set)
    """`names` and `cpus` are as the old runs have them."""

    def count(self, outcome: str) -> int:
        return sum(each == outcome for each in self.outcomes.values())


def bring_in(
    paths: Iterable[Path], matcher: Matcher, to: importing.Destination, results: Results, *, dry_run: bool
) -> Batch:
    batch = Batch()
    for file, was_named in _files(paths):
        try:
            old, time = harness.read(file)
            imported = importing.convert(old, time, file.name, matcher, to, results)
        except harness.NotResults as error:
            if was_named:
                batch.errors.append(error)
            continue
        except (FlowError, OSError) as error:
            batch.errors.append(as_flow_error(error))
            continue
        if imported.run.id in batch.outcomes:
            continue
        if not dry_run:
            importing.store(results, imported)
        batch.outcomes[imported.run.id] = imported.outcome
        batch.failed += imported.run.status == "failed"
        batch.matched |= imported.matched
        batch.unmatched |= imported.unmatched
        batch.labels.add(imported.run.label)
        batch.names.add(old.name)
        if old.platform and old.platform.cpu_info:
            batch.cpus.add(" ".join(old.platform.cpu_info.split()))
    return batch


def _files(paths: Iterable[Path]) -> Iterator[tuple[Path, bool]]:
    for path in paths:
        if not path.is_dir():
            yield path, True
            continue
        for file in (file for file in files_within(path) if file.name.lower().endswith(".json")):
            # The harness keeps timelines of any size beside its results.
            folders = file.relative_to(path).parts[:-1]
            if file.is_file() and not any(name == "traces" or name.startswith(".") for name in folders):
                yield file, False
