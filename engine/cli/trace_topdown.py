"""`flow trace topdown`."""

import math
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import click

from engine.cli.options import json_option
from engine.cli.terminal.output import print_json, print_table, print_warning
from engine.cli.terminal.traces import plain
from engine.errors import FlowError
from engine.measure.perf_stat import PerfStat, read_perf_stat
from engine.quantities import counted
from engine.trace.readers import summarize
from engine.trace.source import open_source
from engine.trace.topdown import Node, tree
from engine.trace.topdown.evaluate import Analysis, select
from engine.trace.topdown.nodes import BrokenNode
from engine.trace.topdown.tables import load_tables


def _constants(_context: click.Context, _option: click.Parameter, given: Sequence[str]) -> dict[str, float]:
    constants = {}
    for written in given:
        name, _, value = written.rpartition("=")
        try:
            constants[name] = float(value)
        except ValueError:
            name = ""
        if not (name and math.isfinite(constants[name])):
            raise click.BadParameter(f"'{written}' is not NAME=NUMBER, as in smt_on=1")
    return constants


@click.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, allow_dash=True))
@click.option(
    "--metrics",
    "tables",
    metavar="TABLE",
    multiple=True,
    type=click.Path(path_type=Path),
    help="A table of metrics or of retirement latencies, or a folder of them. Repeatable.",
)
@click.option("-M", "--only", metavar="NAME", multiple=True, help="Only this metric or group. Repeatable.")
@click.option("--level", type=click.IntRange(1), help="Only the tree, down to this level.")
@click.option(
    "--set",
    "constants",
    metavar="NAME=NUMBER",
    multiple=True,
    callback=_constants,
    help="A fact about the measured machine, such as smt_on=1. Repeatable.",
)
@click.option(
    "--core",
    type=click.Choice(["cpu_core", "cpu_atom"]),
    help="On a hybrid CPU, only this kind of core; also the kind that a table is for, if it does not say.",
)
@click.option("--events", "list_events", is_flag=True, help="List the events that the metrics need.")
@json_option
def topdown(
    file: str | None,
    tables: tuple[Path, ...],
    only: tuple[str, ...],
    level: int | None,
    constants: dict[str, float],
    core: str | None,
    list_events: bool,
    as_json: bool,
) -> None:
    """Evaluate metric tables over the counts of perf stat.

    Without --metrics, it arranges the top-down figures that perf printed itself.
    """
    if not tables and (list_events or only or constants):
        raise click.UsageError("--events, --only and --set need a table: --metrics TABLE")
    if not (file or list_events):
        raise click.UsageError("give FILE, the output of perf stat, or ask for --events")
    names = [name for written in only for name in written.split(",")]
    nodes = _evaluated(file, tables, names, level, constants, core) if tables else _printed(str(file), level)
    nodes = [node for node in nodes if not (core and node.pmu) or node.pmu == core]
    if not nodes:
        raise FlowError("no metric is left by --only, --level and --core")
    _check(nodes, demanded=bool(names))
    if as_json:
        print_json({"metrics": nodes})
    elif list_events:
        _print_events(nodes)
    else:
        _print_nodes(nodes, with_valueless=bool(names or level or not tables))


def _path(file: str) -> Path:
    return Path("/dev/stdin" if file == "-" else file)


def _counts(file: str | None) -> PerfStat:
    if file is None:
        return PerfStat()
    with open_source(_path(file)) as source:
        return read_perf_stat(source.lines(), source.name)


def _evaluated(
    file: str | None,
    paths: Sequence[Path],
    names: Sequence[str],
    level: int | None,
    constants: dict[str, float],
    core: str | None,
) -> list[Node]:
    tables = load_tables(paths)
    return Analysis(tables, _counts(file), constants, core or "cpu_core").nodes(select(tables, names, level))


def _printed(file: str, level: int | None) -> list[Node]:
    nodes = tree(summarize({_path(file): "perf-stat"}, whole=True))
    if not nodes:
        raise FlowError(f"perf printed no top-down figures in {file}", "name a table with --metrics")
    return [node for node in nodes if level is None or 0 < node.level <= level]


def _check(nodes: Sequence[Node], *, demanded: bool) -> None:
    """One bad formula among hundreds spoils no other, unless it was asked for by name."""
    bad = [f"{node.name}: {node.problem}" for node in nodes if isinstance(node, BrokenNode)]
    if bad and (demanded or len(bad) == len(nodes)):
        raise FlowError(bad[0])
    for problem in bad:
        print_warning(problem)


def _print_events(nodes: Sequence[Node]) -> None:
    for node in nodes:
        print(plain(f"{node.name}{f' ({node.pmu})' if node.pmu else ''}: {' '.join(node.events)}"))


def _print_nodes(nodes: Sequence[Node], *, with_valueless: bool) -> None:
    shown = [node for node in nodes if with_valueless or node.value is not None]
    shown = shown or [node for node in nodes if node.level == 1] or list(nodes[:10])
    for number, (pmu, group) in enumerate(groupby(shown, lambda node: node.pmu)):
        print(end="\n" * bool(number))
        rows = [
            [
                "  " * max(node.level - 1, 0) + plain(node.name),
                _figure(node),
                plain(node.unit),
                plain(_note(node)),
            ]
            for node in group
        ]
        print_table([plain(pmu) or "metric", "value", "", ""], rows, numeric={"value"})
    if hidden := len(nodes) - len(shown):
        print(f"\nNot shown for want of counts: {counted(hidden, 'metric')}. -M NAME says what one lacks.")


def _figure(node: Node, value: float | None = None) -> str:
    value = node.value if value is None else value
    if value is None:
        return "-"
    return f"{value:,.{0 if abs(value) >= 1e6 else 1 if node.unit else 2}f}"


def _note(node: Node) -> str:
    notes = ["over its threshold"] if node.flagged else []
    if node.low is not None:
        notes.append(f"by mean latencies; {_figure(node, node.low)} to {_figure(node, node.high)}")
    if node.value is not None and node.running < 100:
        notes.append(f"multiplexed: counted {node.running:.4g}% of the time")
    if node.missing:
        notes.append(f"needs {', '.join(node.missing)}")
    return "; ".join(filter(None, [*notes, node.problem]))
