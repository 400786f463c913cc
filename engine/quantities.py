"""Durations and sizes, as people write and read them."""

import re

from engine.errors import FlowError

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800, "y": 31536000}
_NUMBER = r"\d+(?:\.\d+)?"
_PREFIXES = "kmgt"


def parse_duration(written: object) -> float:
    """Returns seconds, from `90`, `1h30m`, `30d` or `12:00:00`. `m` is always minutes."""
    text = str(written).strip().lower()
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)", text):
        days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    term = rf"({_NUMBER}) ?(ms|min|[smhdwy]) ?"
    if re.fullmatch(f"(?:{term})+", text):
        return sum(float(count) * _SECONDS[unit] for count, unit in re.findall(term, text))
    raise FlowError(f"'{written}' is not a duration", "write 90s, 15m (minutes), 1h30m, 30d, 2w or 12:00:00")


def parse_size(written: object) -> int:
    """Returns bytes, from `1000`, `50GB` (powers of 1000) or `4GiB` and `4G` (powers of 1024)."""
    match = re.fullmatch(rf"({_NUMBER}) ?(?:([kmgt])(i?b|i)?|b)?", str(written).strip().lower())
    if not match:
        raise FlowError(f"'{written}' is not a size", "write 500MB, 50GB or 4GiB")
    count, prefix, suffix = match.groups()
    power = _PREFIXES.index(prefix) + 1 if prefix else 0
    return int(float(count) * (1000 if suffix == "b" else 1024) ** power)


def format_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"


def format_duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def spell_duration(seconds: float) -> str:
    """Uses words, since `7m` could be taken for months."""
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length and seconds % length == 0:
            return counted(int(seconds // length), unit)
    return "1 second" if seconds == 1 else f"{seconds:g} seconds"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"
