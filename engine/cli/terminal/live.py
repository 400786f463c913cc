"""The part of a terminal that is redrawn: each running step, with the last line of its log."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import TextIO

from rich.console import Console
from rich.live import Live
from rich.segment import Segment, Segments
from rich.text import Text

from engine.quantities import format_duration
from engine.results.logs import printable, tail

_MOST_SHOWN = 10


class LiveView:
    def __init__(self, stream: TextIO) -> None:
        self.lines: list[str] = []
        """To be printed above it, at the next `show`."""
        self._console = Console(file=stream)
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._began = time.monotonic()
        self._live.start()

    def show(self, running: Mapping[str, tuple[float, Path]], done: int, total: int) -> None:
        now = time.monotonic()
        rows = [
            Text.assemble(
                ("running ", "bold cyan"),
                printable(step_id),
                (f" ({format_duration(now - since)}) {''.join(tail(log, 1)).strip()}", "dim"),
            )
            for step_id, (since, log) in list(running.items())[:_MOST_SHOWN]
        ]
        hidden = f", {len(running) - _MOST_SHOWN:,} more running" if len(running) > _MOST_SHOWN else ""
        rows.append(Text(f"{done:,} of {total:,} steps done{hidden}", "dim"))
        self._live.update(Text("\n", no_wrap=True, overflow="ellipsis").join(rows), refresh=not self.lines)
        self._flush()

    def close(self) -> None:
        self._flush()
        self._live.stop()

    def _flush(self) -> None:
        if self.lines:
            # They are styled already, and the terminal wraps them.
            self._console.print(Segments([Segment("\n".join(self.lines) + "\n")]), crop=False, end="")
            self.lines.clear()
