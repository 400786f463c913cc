"""What a parser is asked, and what it answers."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from engine.errors import FlowError
from engine.measure.records import Better

UNNAMED = "value"


class ParseError(FlowError):
    """The output holds an error, or something that is no result."""


class NothingFound(ParseError):
    """The output is not of the expected kind at all, so another stream may be."""


class Columns(Struct, frozen=True):
    value: str
    name: str | tuple[str, ...] = ()
    unit: str = ""


class Rule(Struct, frozen=True, kw_only=True):
    """One entry of a benchmark's `parse`."""

    format: str = ""
    regex: str = ""
    json: str = ""
    csv: str | Columns = ""
    file: str = ""
    name: str = ""
    unit: str = ""
    better: Better | None = None
    select: str | tuple[str, ...] = ()
    by: str | tuple[str, ...] | None = None
    match: Literal["first", "last", "all"] = "all"
    decimal: Literal[".", ","] | None = None

    @property
    def kind(self) -> str:
        return self.format or ("regex" if self.regex else "json" if self.json else "csv")


class Reading(Struct):
    """One value as a parser finds it."""

    subject: str
    value: float = 0.0
    unit: str = ""
    better: Better | None = None
    detail: str = ""
    """Tells the values of one subject apart: a counter beside a time."""
    optional: bool = False
    """Kept only if `select` asks for it."""
    error: str = ""
    """Why there is no value. It fails the benchmark unless `select` leaves this one out."""
    settings: Mapping[str, object] = {}
    """The other fields of its row. They join the name only to tell equal names apart."""
    column: str | None = None
    """The value's own title among `settings`, where those are a whole row that may hold anything."""
    merged_over: str = ""
    """The fields that differ between the rows of its name, and may or may not be settings."""
    unsplit: str = ""
    """Its subject before flow chose settings to add to it."""
    is_named: bool = True
    """False where the subject only stands in for a name."""
    shared_name: str = ""
    """Its name before settings or a modifier joined it, by which `select` still finds it."""

    @property
    def name(self) -> str:
        return f"{self.subject}:{self.detail}" if self.detail else self.subject


class Value(Struct, omit_defaults=True):
    """One metric of one run of a command."""

    name: str
    value: float
    unit: str
    better: Better
    warning: str = ""
    whole: "Value | None" = None
    """The median of all rows of its name, if settings have split them."""
