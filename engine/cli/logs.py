"""`flow logs`."""

import os
import sys
from collections.abc import Callable
from typing import BinaryIO

import click

from engine.cli.options import completer, json_option, results_option, run_option
from engine.cli.terminal.output import one_line, print_json, print_warning
from engine.cli.terminal.streams import output_error
from engine.commands.find_steps import find_steps, matching_steps, remaining_logs, watch, what_became_of
from engine.errors import FlowError, describe
from engine.results.folder import Results
from engine.results.records import RunRecord, StepRecord

_CHUNK_BYTES = 1 << 20


@click.command("logs")
@click.argument("pattern", metavar="[STEP]", required=False, shell_complete=completer("past_steps"))
@run_option
@click.option("-f", "--follow", is_flag=True, help="Go on printing until the step, or the run, has ended.")
@click.option("--failed", is_flag=True, help="Only the steps that failed.")
@click.option("-n", "--tail", type=click.IntRange(0), metavar="N", help="Only the last N lines of each.")
@results_option
@json_option
def command(
    pattern: str | None,
    run_name: str | None,
    follow: bool,
    failed: bool,
    tail: int | None,
    results: Results,
    as_json: bool,
) -> None:
    """Print a step's log, or all of a run's.

    STEP is an id or a pattern. A cached step has the log of the run that made its output.
    With --json, it prints where the logs are.
    """
    if follow and as_json:
        raise click.UsageError("--json prints one document, so it cannot follow")

    def choose(run: RunRecord) -> list[StepRecord]:
        steps = matching_steps(run, pattern) if pattern else run.steps
        return [step for step in steps if step.status == "failed" or not failed]

    going_on = [head.id for head in results.heads() if head.status == "running"] if follow else []
    run = results.find(run_name or (going_on[-1] if going_on else "latest"))
    printer = LogPrinter(results, tail, only=pattern)
    if follow and run.status == "running":
        if pattern and not matching_steps(run, pattern):
            print(one_line(f"waiting for run {run.id} to start {pattern}"), file=sys.stderr)
        run = _follow(results, run, choose, printer)
        run_name = run.id
    if pattern:
        run = find_steps(results, run_name, pattern)[0]
    steps = choose(run)
    there = remaining_logs(results, run, steps)
    if as_json:
        listed = [{"id": step.id, "status": step.status, "log": there.get(step.id)} for step in steps]
        print_json({"run": run.id, "steps": listed})
        return
    if len(steps) == 1:
        printer.only = steps[0].id if pattern else None
    for step_id, log in there.items():
        printer.catch_up(step_id, log)
    if not there and any(step.log for step in steps):
        raise FlowError(
            f"{'that log' if pattern else 'every log'} of run {run.id} has been removed",
            "`retention` decides how long logs stay; a cached step's goes with its output",
        )
    if not printer.has_printed and tail != 0 and not results.warnings:
        reason = (
            what_became_of(steps[0]) if len(steps) == 1 else "no step failed" if failed and not steps else ""
        )
        print_warning(one_line(f"nothing was logged in run {run.id}" + (reason and f": {reason}")))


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


def _follow(
    results: Results, run: RunRecord, choose: Callable[[RunRecord], list[StepRecord]], printer: LogPrinter
) -> RunRecord:
    """Prints until the run ends, or the one step that was asked for by its id."""
    ended: set[str] = set()
    for now in watch(results, run):
        if now.status != "running":
            break
        for step in choose(now):
            if step.id not in ended and (log := results.log_of(now.id, step)):
                printer.catch_up(step.id, log)
            if step.status != "running":
                ended.add(step.id)
        if printer.only in ended or output_error():
            break
    return now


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
