"""Reads the end of a log, however large and whatever its bytes."""

import re
from pathlib import Path

from engine import log
from engine.files import read_end

_TAIL_BYTES = 16_384
_CONTROLS = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
)


def tail(path: str | Path, lines: int) -> list[str]:
    """Returns the last lines as plain text. Of a line that a progress bar rewrote, the last state."""
    text = ""
    with log.ignoring(OSError, while_="reading the end of a log"):
        text = read_end(path, _TAIL_BYTES).decode(errors="replace").rstrip()
    last = text.split("\n")[-lines:] if text else []
    return [printable(line.rstrip("\r").rpartition("\r")[2]) for line in last]


def printable(text: str) -> str:
    """Removes what could steer a terminal."""
    return _CONTROLS.sub("", text)
