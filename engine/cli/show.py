"""`flow show`."""

import shlex
from collections import Counter

import click
import msgspec

from engine.cli import completion
from engine.cli.options import json_option, results_option
from engine.cli.terminal.output import Row, one_line, print_columns, print_json, status_text
from engine.quantities import format_duration
from engine.report.run_json import run_document
from engine.results.folder import Results
from engine.results.logs import printable, tail
from engine.results.records import RunRecord, StepRecord
from engine.spec.places import shown_path
from engine.spec.scalars import as_text

_MOST_IDLE_STEPS = 40
_MOST_FAILURES = 10
_LOG_LINES = 10


@click.command("show")
@click.argument("name", metavar="[RUN]", default="latest", shell_complete=completion.runs)
@click.option("--all", "show_all", is_flag=True, help="List cached and skipped steps, however many.")
@results_option
@json_option
def command(name: str, show_all: bool, results: Results, as_json: bool) -> None:
    """Show one run: its steps, failures and measurements.

    RUN is an id or its start, a label, or `latest` (the default). NAME~N counts N runs back.
    """
    run = results.find(name)
    if as_json:
        print_json(run_document(results, run))
        return
    _print_heading(results, run)
    _print_steps(run, show_all)
    for step in [step for step in run.steps if step.status == "failed"][:_MOST_FAILURES]:
        _print_failure(results, run, step)
    if run.warnings:
        print("", *(printable(f"warning: {warning}") for warning in run.warnings), sep="\n")
    if run.measured or run.captures:
        from engine.cli.terminal.summary import print_summary

        print_summary(results, run)


def _print_heading(results: Results, run: RunRecord) -> None:
    took = f" in {format_duration(run.seconds)}" if run.seconds else ""
    given = [f"{name}={_param_text(run.params.get(name))}" for name in run.given_params]
    facts = {
        "run": run.id + ", pinned" * results.is_pinned(run.id),
        "workflow": f"{run.workflow} ({shown_path(run.source) if run.source[:1] == '/' else run.source})",
        "status": run.status + took,
        "time": f"{run.timestamp:%Y-%m-%d %H:%M:%S} UTC",
        "label": run.label,
        "host": f"{run.hostname} ({run.host})",
        "params": shlex.join(given),
        "targets": shlex.join(run.targets),
    }
    for title, text in facts.items():
        if text:
            print(f"{title:9}{one_line(text)}")


def _param_text(value: object) -> str:
    return msgspec.json.encode(value).decode() if isinstance(value, list | dict) else as_text(value)


def _print_steps(run: RunRecord, show_all: bool) -> None:
    idle = Counter(step.status for step in run.steps if step.status in ("cached", "skipped"))
    hidden = idle if idle.total() > _MOST_IDLE_STEPS and not show_all else Counter()
    rows: list[Row] = [
        [
            step.id,
            status_text(step.status),
            format_duration(step.seconds) if step.seconds else "",
            "; ".join(step.why),
        ]
        for step in run.steps
        if step.status not in hidden
    ]
    if rows:
        print()
        print_columns(["Step", "Status", "Took", "Why"], rows, numeric=["Took"])
    if hidden:
        tally = " and ".join(f"{count:,} {status}" for status, count in hidden.items())
        print(f"\n{tally} steps are left out: --all lists them")


def _print_failure(results: Results, run: RunRecord, step: StepRecord) -> None:
    problem, _, hints = step.error.partition("\n")
    print(printable(f"\n{step.id} failed{' (allowed)' * step.allowed_failure}: {problem}"))
    log = results.log_of(run.id, step)
    for line in tail(log, _LOG_LINES) if log else ():
        print(f"  | {line}")
    if hints:
        print(printable(hints))
