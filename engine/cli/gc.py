"""`flow gc`."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import click

from engine.cli.options import completer, json_option, param_options, results_option
from engine.cli.terminal.output import one_line, print_json, print_warning
from engine.commands.gc import GcRow, gc, policies_of, rows_of
from engine.errors import FlowError, describe
from engine.plan.params import from_command_line
from engine.quantities import counted, format_size, parse_duration, parse_size
from engine.results.folder import Results
from engine.store.cache import Cache, default_home


def _parsed(parse: Callable[[str], float]) -> Callable[[click.Context, click.Parameter, str | None], Any]:
    def convert(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
        try:
            return None if text is None else parse(text)
        except FlowError as error:
            raise click.BadParameter(f"{error.problem}: {error.hint}") from None

    return convert


@click.command("gc")
@click.argument("workflow", required=False, shell_complete=completer("workflows"))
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
    rows = rows_of(report, results, cache)
    for warning in report.remarks.warnings():
        print_warning(one_line(warning))
    if as_json:
        problems = [f"cannot remove {describe(problem)}" for problem in report.remarks.problems]
        print_json({"dry_run": dry_run, "freed": report.freed, "items": rows, "problems": problems})
    else:
        _print(rows, report.freed, dry_run)
    return 1 if report.remarks.has_failed else 0


def _print(rows: list[GcRow], freed: int, dry_run: bool) -> None:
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
