"""Patterns for names. Only `*` and `?` are special, so that a name with brackets matches itself."""

from fnmatch import fnmatchcase


def has_wildcard(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def matches_with_matrix(name: str, pattern: str) -> bool:
    """A plain name also stands for every case of its matrix: `copy` matches `copy[size=1]`."""
    return matches(name, pattern) or matches(name, f"{pattern}[*]")


def matches_with_sets(name: str, pattern: str) -> bool:
    """Brackets may also be a set of characters, as in a shell: `p9[59]` matches `p95`."""
    return matches(name, pattern) or fnmatchcase(name, pattern)
