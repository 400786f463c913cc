"""Shifts that someone has accepted as a series' new level.

Each acceptance is a file of its own in the run's folder, so that results folders still merge by copying.
"""

import os
from datetime import UTC, datetime

from msgspec import Struct, field

from engine.results.folder import Results, read_stored, write_stored

FORMAT = 1
PREFIX = "accepted-"


class Level(Struct, omit_defaults=True):
    benchmark: str
    metric: str
    host: str = ""
    series: dict[str, str] = field(default_factory=dict)


class Acceptance(Struct, kw_only=True):
    """These series start a new level at the run whose folder holds this."""

    format: int = FORMAT
    timestamp: datetime
    note: str = ""
    levels: list[Level]


def load(results: Results, run_id: str) -> list[Acceptance]:
    paths = sorted(results.run_folder(run_id).glob(f"{PREFIX}*.json"))
    return [read_stored(path, Acceptance, FORMAT) for path in paths]


def save(results: Results, run_id: str, levels: list[Level], note: str = "") -> str:
    """Returns the new file's path."""
    path = results.run_folder(run_id) / f"{PREFIX}{os.urandom(4).hex()}.json"
    write_stored(path, Acceptance(timestamp=datetime.now(UTC), note=note, levels=levels))
    return str(path)
