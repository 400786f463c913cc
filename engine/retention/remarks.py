"""What retention has to tell the user."""

from msgspec import Struct, field

from engine.errors import describe


class Remarks(Struct):
    doubts: list[str] = field(default_factory=list)
    """What it keeps because it is unsure, in sentences."""
    problems: list[Exception] = field(default_factory=list)
    """Why something could not be removed."""

    def warnings(self) -> list[str]:
        """The problems take one line, however many they are."""
        if not self.problems:
            return self.doubts
        more = f", and {len(self.problems) - 1:,} more" if self.problems[1:] else ""
        return [*self.doubts, f"retention is incomplete: {describe(self.problems[0])}{more}"]

    @property
    def has_failed(self) -> bool:
        """In a shared folder, it is no failure that other users' files stay."""
        return not all(isinstance(problem, PermissionError) for problem in self.problems)
