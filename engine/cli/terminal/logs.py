"""Copies steps' logs to standard output."""

import os
import sys
from typing import BinaryIO

from engine.cli.terminal.output import one_line
from engine.errors import describe
from engine.results.folder import Results

_CHUNK_BYTES = 1 << 20


class LogPrinter:
    """Copies logs byte for byte, each from where it was left, under a heading when the step changes."""

    def __init__(self, results: Results, tail: int | None, only: str | None) -> None:
        self._results = results
        self.only = only
        """The step that needs no heading."""
        self._tail = tail
        self._offsets: dict[str, int] = {}
        self._last_step = ""
        self._in_line = False

    @property
    def has_printed(self) -> bool:
        return bool(self._last_step)

    def catch_up(self, step_id: str, path: str) -> None:
        try:
            log = open(path, "rb")  # noqa: SIM115
        except FileNotFoundError:
            return
        except OSError as error:
            self._results.warn(f"cannot read {describe(error)}")
            return
        with log:
            # Only what is there now, so that a step that floods does not starve the others.
            end = os.fstat(log.fileno()).st_size
            start = self._offsets.get(step_id)
            if start is None:
                start = 0 if self._tail is None else _start_of_last(log, end, self._tail)
            log.seek(start)
            while log.tell() < end and (chunk := log.read(min(_CHUNK_BYTES, end - log.tell()))):
                self._write(step_id, chunk)
            self._offsets[step_id] = log.tell()

    def _write(self, step_id: str, chunk: bytes) -> None:
        if step_id not in (self._last_step, self.only):
            gap = "\n\n" if self._in_line else "\n" if self.has_printed else ""
            sys.stdout.buffer.write(f"{gap}==> {one_line(step_id)} <==\n".encode())
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()
        self._last_step, self._in_line = step_id, not chunk.endswith(b"\n")


def _start_of_last(log: BinaryIO, size: int, lines: int) -> int:
    # A final newline ends the last line, and starts no other.
    end = size - 1
    while end > 0 and lines:
        start = max(0, end - _CHUNK_BYTES)
        log.seek(start)
        pieces = log.read(end - start).rsplit(b"\n", min(lines, _CHUNK_BYTES))
        if len(pieces) > lines:
            return start + len(pieces[0]) + 1
        lines -= len(pieces) - 1
        end = start
    return 0 if lines else size
