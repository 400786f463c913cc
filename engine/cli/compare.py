"""`flow compare`: two stored runs, benchmark by benchmark."""

from collections import Counter

import click
from rich.text import Text

from engine import wildcards
from engine.cli.options import json_option, results_option
from engine.cli.terminal.output import console, print_json, print_table
from engine.errors import FlowError, suggest
from engine.gate.causes import Difference, Side, differences
from engine.measure import storage
from engine.measure.comparison import RunComparison, compare_runs
from engine.measure.records import Comparison
from engine.measure.units import format_change, format_interval, format_value, share_from
from engine.report.markdown import text as escaped
from engine.results.folder import Results
from engine.results.logs import printable
from engine.results.records import RunRecord

_HEADERS = ("benchmark", "metric", "old", "new", "change", "99% interval", "verdict")
_NUMERIC = ("old", "new", "change", "99% interval")
_STYLES = {"worse": "bold red", "better": "green", "same": "dim", "unsure": "yellow"}


@click.command("compare")
@click.argument("old", metavar="A")
@click.argument("new", metavar="B")
@click.option(
    "--metric", "metrics", multiple=True, metavar="PATTERN", help="Default: the parsed ones, or else wall."
)
@click.option(
    "--threshold", default="2%", show_default=True, metavar="SHARE", help="The smallest change that matters."
)
@click.option("--markdown", is_flag=True, help="Print Markdown.")
@json_option
@results_option
def command(
    old: str,
    new: str,
    metrics: tuple[str, ...],
    threshold: str,
    markdown: bool,
    as_json: bool,
    results: Results,
) -> None:
    """Compare run B with run A, and say what else differed.

    A run is named by its id, its label or `latest`. NAME~N is N runs before that one.
    """
    if markdown and as_json:
        raise click.UsageError("choose one of --markdown and --json")
    smallest = share_from(threshold, "threshold")
    before, after = _side(results, old), _side(results, new)
    found = compare_runs(before.measurements, after.measurements, threshold=smallest, metrics=metrics)
    benchmarks = [*before.benchmarks, *after.benchmarks]
    known = {m.metric for benchmark in benchmarks for m in benchmark.measurements}
    # One that failed may be the one that has it.
    for metric in () if any(benchmark.error for benchmark in benchmarks) else metrics:
        if not any(wildcards.matches_with_sets(name, metric) for name in known):
            raise FlowError(f"no benchmark has the metric '{metric}'", suggest(metric, known, "metrics"))
    differed = differences(before, after)
    if as_json:
        runs = {"old": before.run.id, "new": after.run.id}
        left_out = [{"name": name, "why": why} for name, why in found.not_compared.items()]
        print_json(
            runs | {"comparisons": found.comparisons, "not_compared": left_out, "differences": differed}
        )
    else:
        title = f"{_describe(after.run)} against {_describe(before.run)}"
        (_print_markdown if markdown else _print_text)(title, found, differed)


def _side(results: Results, name: str) -> Side:
    run = results.find(name)
    measurements = storage.load(results, run)
    if not measurements.benchmarks:
        raise FlowError(f"run {run.id} of {run.workflow} measured nothing", "`flow runs` lists the others")
    return Side(run, measurements, measurements.benchmarks)


def _print_text(title: str, found: RunComparison, differed: list[Difference]) -> None:
    terminal = console()
    terminal.print(f"{printable(title)}\n")
    if found.comparisons:
        rows = [
            [*map(Text, _row(item)[:-1]), Text(item.verdict, _STYLES[item.verdict])]
            for item in found.comparisons
        ]
        print_table(_HEADERS, rows, numeric=_NUMERIC)
        terminal.print()
    terminal.print(_tally(found))
    for heading, lines in _notes(found, differed):
        terminal.print(f"\n{heading}" + "".join(f"\n  {printable(line)}" for line in lines))


def _print_markdown(title: str, found: RunComparison, differed: list[Difference]) -> None:
    print(f"### {escaped(title)}\n")
    if found.comparisons:
        rule = ["---:" if header in _NUMERIC else "---" for header in _HEADERS]
        for cells in (_HEADERS, rule, *(map(escaped, _row(item)) for item in found.comparisons)):
            print("|", " | ".join(cell.replace("|", "\\|") for cell in cells), "|")
        print()
    print(_tally(found))
    for heading, lines in _notes(found, differed):
        print(f"\n{heading}\n" + "".join(f"\n- {escaped(line)}" for line in lines))


def _describe(run: RunRecord) -> str:
    return f"{run.id} ({run.workflow}, {run.label})"


def _row(item: Comparison) -> list[str]:
    medians = [format_value(median or 0, item.unit, like=item.old) for median in (item.old, item.new)]
    changes = format_change(item.ratio), format_interval(item.low, item.high)
    return [printable(cell) for cell in (item.benchmark, item.metric, *medians, *changes, item.verdict)]


def _tally(found: RunComparison) -> str:
    counts = Counter(str(item.verdict) for item in found.comparisons)
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in _STYLES if counts[verdict])
    return f"{tally}." if tally else "The runs have no result in common."


def _notes(found: RunComparison, differed: list[Difference]) -> list[tuple[str, list[str]]]:
    changes = [f"{item.kind} {item.name}: {item.old or 'none'} → {item.new or 'none'}" for item in differed]
    left_out = [f"{name}: {why}" for name, why in found.not_compared.items()]
    return [
        *([("Not compared:", left_out)] if left_out else []),
        ("What else differed:", changes)
        if changes
        else ("Commits, packages, params and host are the same.", []),
    ]
