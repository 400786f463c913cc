"""Standard output and error that outlast their reader: a closed pipe or a full disk costs no work."""

import io
import os
import sys
from typing import Any


class Outlet(io.FileIO):
    """After a write has failed, it keeps the error and drops all that follows."""

    error: OSError | None = None

    def write(self, content: Any) -> int:
        while not self.error:
            try:
                written: int | None = super().write(content)
            except OSError as error:
                self.error = error
                break
            if written is not None:
                return written
            import select

            # Another process has made the pipe non-blocking, and it is full.
            select.select([], [self], [])
        return len(content)


def open_streams() -> None:
    # A daemon or cron may start flow with these closed, and a lock file must not get their numbers.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.open(os.devnull, os.O_RDWR), mode, closefd=False))  # noqa: SIM115
    sys.stdout, sys.stderr = _through_outlet(sys.stdout), _through_outlet(sys.stderr)


def _through_outlet(stream: Any) -> io.TextIOWrapper:
    outlet = Outlet(stream.fileno(), "w", closefd=False)
    by_line = stream.line_buffering or stream.write_through
    return io.TextIOWrapper(io.BufferedWriter(outlet), stream.encoding, "replace", line_buffering=by_line)


def output_error() -> OSError | None:
    """Why standard output could not be written, if so."""
    sys.stdout.flush()
    outlet: Outlet = sys.stdout.buffer.raw  # type: ignore[union-attr]
    return outlet.error
