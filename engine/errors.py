"""Errors that are the user's to mend. Only the command line prints them."""

import os
from collections.abc import Iterable


class FlowError(Exception):
    """A bad file, workflow or usage: shown without a traceback, with exit status 2."""

    def __init__(self, problem: str, hint: str = "") -> None:
        super().__init__(problem, hint)
        self.problem = problem
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.problem}\n  hint: {self.hint}" if self.hint else self.problem


def suggest(word: str, known: Iterable[str], plural: str = "choices") -> str:
    """A hint for a name that is not known: the nearest one, or else what there is."""
    import difflib

    by_folded = {name.casefold(): name for name in known}
    if close := difflib.get_close_matches(word.casefold(), by_folded, n=1):
        return f"did you mean '{by_folded[close[0]]}'?"
    names = sorted(by_folded.values())
    if not names:
        return f"there are no {plural}"
    return f"the {plural} are {', '.join(names[:12])}{', …' if len(names) > 12 else ''}"


def describe(error: Exception) -> str:
    """An error as the user reads it: flow's own with its hint, and the system's as 'path: cause'."""
    if not isinstance(error, OSError):
        return str(error) if isinstance(error, FlowError) else repr(error)
    cause = error.strerror or str(error)
    path = os.fsdecode(error.filename) if isinstance(error.filename, bytes) else error.filename
    return f"{path}: {cause}" if path else cause


def as_flow_error(error: Exception) -> FlowError:
    return error if isinstance(error, FlowError) else FlowError(describe(error))
