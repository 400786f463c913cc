"""`flow gc`."""

import os
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

import click
from msgspec import Struct, field

from engine.cli import completion
from engine.cli.options import json_option, param_options, results_option
from engine.cli.terminal.output import one_line, print_json, print_warning
from engine.commands.gc import GcReport, gc, policies_of
from engine.errors import FlowError, describe
from engine.plan.params import from_command_line
from engine.quantities import counted, format_size, parse_duration, parse_size
from engine.results.folder import Results
from engine.retention.policy import UNMEASURED_RUNS, Policy
from engine.retention.removal import size_of
from engine.store.cache import Cache, default_home


class _Row(Struct):
    kind: str
    name: str
    keep: bool
    reason: str
    size: int
    group: str
    """What it is counted with."""
    policy: str
    time: datetime | None = None
    step: str = ""
    files: Sequence[str] = field(default_factory=list)


def _parsed(parse: Callable[[str], float]) -> Callable[[click.Context, click.Parameter, str | None], Any]:
    def convert(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
        try:
            return None if text is None else parse(text)
        except FlowError as error:
            raise click.BadParameter(f"{error.problem}: {error.hint}") from None

    return convert


@click.command("gc")
@click.argument("workflow", required=False, shell_complete=completion.workflows)
@param_options
@click.option(
    "-n", "--dry-run", is_flag=True, help="Give each item's verdict and reason, and remove nothing."
)
@click.option("--max-size", callback=_parsed(parse_size), metavar="SIZE", help="Trim the cache to this size.")
@click.option(
    "--unused",
    callback=_parsed(parse_duration),
    metavar="AGE",
    help="Remove from the cache what is this idle.",
)
@click.option(
    "--adopt",
    "adopted",
    multiple=True,
    metavar="FILE",
    help="Count the runs of this file, such as a former path, as those of WORKFLOW.",
)
@results_option
@json_option
def command(
    workflow: str | None,
    assignments: Sequence[str],
    params_files: Sequence[str],
    dry_run: bool,
    adopted: Sequence[str],
    results: Results,
    as_json: bool,
    **limits: float | None,
) -> int:
    """Apply retention to runs, logs, traces and the cache.

    With a WORKFLOW, its `retention` applies to its runs of every label, and to the cache. Without one, all
    runs are judged by the policy that their latest run had.

    Exit status 1 means that something could not be removed, for a cause other than its permissions.
    """
    if not workflow and (assignments or params_files):
        raise click.UsageError("params need a WORKFLOW")
    if adopted and not workflow:
        raise click.UsageError("--adopt needs a WORKFLOW")
    params = from_command_line(assignments, params_files)
    chosen = policies_of(workflow, params, results, adopted) if workflow else None
    cache = Cache(default_home())
    given = {name: limit for name, limit in limits.items() if limit is not None}
    report = gc(results, cache, chosen, given, dry_run=dry_run)
    rows = [*_result_rows(report, results), *_cache_rows(report, cache)]
    for warning in report.remarks.warnings():
        print_warning(one_line(warning))
    if as_json:
        problems = [f"cannot remove {describe(problem)}" for problem in report.remarks.problems]
        print_json({"dry_run": dry_run, "freed": report.freed, "items": rows, "problems": problems})
    else:
        _print(rows, report.freed, dry_run)
    return 1 if report.remarks.has_failed else 0


def _result_rows(report: GcReport, results: Results) -> Iterator[_Row]:
    for judged in report.groups:
        line, policies = "{}, label {}, on {}".format(*judged.group), judged.policies
        logs = "as long as their run" if policies.logs == Policy() else str(policies.logs)
        for kind, title, verdicts, policy in (
            (
                "run",
                "runs",
                judged.runs,
                policies.runs or f"all with measurements, {UNMEASURED_RUNS} without",
            ),
            # Without a policy they are only a part of their run.
            ("logs", "logs", judged.logs if policies.logs != Policy() else [], logs),
            ("trace", "traces", sorted(judged.traces, key=lambda v: v.item.group), policies.traces),
        ):
            for verdict in verdicts:
                item = verdict.item
                group = f"{title} of " + ("{} by {} in ".format(*item.group) if item.group else "") + line
                columns = verdict.keep, verdict.reason, item.size
                yield _Row(kind, item.run, *columns, group, str(policy), item.time, files=item.files)
    for run_id, error in results.damaged.items():
        size = size_of(str(results.run_folder(run_id)))
        yield _Row("run", run_id, True, error.problem, size, "runs that cannot be read", "all")
    for leftover in report.leftovers:
        files = [os.path.relpath(path, results.root) for path in leftover.item.paths]
        columns = leftover.keep, leftover.reason, leftover.item.size
        yield _Row("leftover", files[-1], *columns, "what killed commands left", "none", files=files)
    for name in report.unlisted:
        size = size_of(f"{results.root}/{name}")
        yield _Row("file", name, True, "no run lists it", size, "other files among the traces", "all")


def _cache_rows(report: GcReport, cache: Cache) -> Iterator[_Row]:
    for verdict in report.cache:
        item = verdict.item
        used = datetime.fromtimestamp(item.last_used, UTC)
        group, policy = f"the cache in {cache.home}", str(report.cache_policy)
        yield _Row(
            item.kind, item.name, verdict.keep, verdict.reason, item.size, group, policy, used, item.step
        )


def _print(rows: list[_Row], freed: int, dry_run: bool) -> None:
    # Not a table, which would take minutes to lay out for a large cache.
    for (group, policy), grouped in groupby(rows, key=lambda row: (row.group, row.policy)):
        shown = [row for row in grouped if dry_run or not row.keep]
        names = [one_line(f"{row.name} {row.step}") for row in shown]
        width = min(50, max(map(len, names), default=0))
        if shown:
            print(one_line(f"{group[0].upper()}{group[1:]} (keeps {policy})"))
        for row, name in zip(shown, names, strict=True):
            verdict = "keep" if row.keep else "remove" if dry_run else "removed"
            print(f"  {verdict:7} {name:{width}}  {format_size(row.size):>7}  {one_line(row.reason)}")
        if shown:
            print()
    gone = sum(not row.keep for row in rows)
    stay = f"{counted(len(rows) - gone, 'item')} kept"
    if not gone:
        print(f"nothing to remove; {stay}")
    elif dry_run:
        print(f"would remove {counted(gone, 'item')} and free {format_size(freed)}; {stay}")
    else:
        print(f"removed {counted(gone, 'item')} and freed {format_size(freed)}; {stay}")
