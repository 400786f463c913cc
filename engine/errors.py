"""Errors that are the user's to mend. Only the command line prints them."""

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


def describe(error: OSError) -> str:
    """An operating system error as 'path: cause'."""
    cause = error.strerror or str(error)
    return f"{error.filename}: {cause}" if error.filename else cause
