"""`flow trace`: summarise, compare, convert and explain traces."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click
from msgspec.structs import replace

from engine.cli.options import json_option, results_option
from engine.cli.terminal.output import print_json, print_warning
from engine.cli.terminal.traces import print_diff, print_summary
from engine.cli.trace_topdown import topdown
from engine.errors import FlowError
from engine.results.folder import Results
from engine.trace import export, inputs
from engine.trace.diff import diff
from engine.trace.export import with_frames, write
from engine.trace.export.svg import flame_svg
from engine.trace.formats import FORMATS
from engine.trace.inputs import Trace
from engine.trace.summary import OTHER, trim

F = TypeVar("F", bound=Callable[..., Any])

_SUFFIXES = {".svg": "svg", ".csv": "csv", ".folded": "folded", ".speedscope.json": "speedscope"}
_top_option = click.option(
    "--top", type=click.IntRange(0), default=20, show_default=True, help="Rows to print; 0 for all."
)
_benchmark_option = click.option("--benchmark", metavar="NAME", help="Of a run's traces, this benchmark's.")


def _input_options(function: F) -> F:
    formats = click.Choice([name for name in FORMATS if name != "raw"])
    for option in (
        results_option,
        click.option("--tracer", metavar="NAME", help="Of a run's traces, this tracer's."),
        click.option("--from", "stated", type=formats, default="auto", help="The format of the files."),
    ):
        function = option(function)
    return function


def _find(
    names: Sequence[str], stated: str, benchmark: str | None, tracer: str | None, results: Results
) -> Trace:
    if len(names) > 1 or inputs.is_path(names[0]):
        return inputs.from_paths(names, stated)
    return inputs.from_run(results, inputs.find_run(results, names[0]), benchmark, tracer)


@click.group()
def command() -> None:
    """Summarise, compare and convert traces; top-down analysis."""


command.add_command(topdown)


@command.command("summary")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@_top_option
@click.option(
    "--sort", type=click.Choice(["self", "total", "calls"]), default="self", help="What orders the rows."
)
@json_option
@_benchmark_option
@_input_options
def summary_command(files: tuple[str, ...], top: int, sort: str, as_json: bool, **where: Any) -> None:
    """Calls, total and self time, percentiles and counters.

    FILE is a trace (plain, gzip or zstd), a folder of traces, - for standard input, or a run such as latest.
    """
    trace = _find(files, **where)
    summary = trace.summary(whole=as_json or not top)
    if summary.empty and summary.wall_ns is None and summary.warnings and not summary.truncated:
        raise FlowError(f"there is nothing to summarise: {summary.warnings[0]}")
    summary.rows.sort(
        key=lambda row: (row.name == OTHER, -getattr(row, sort if sort == "calls" else f"{sort}_ns"))
    )
    for warning in summary.warnings:
        print_warning(warning)
    if as_json:
        print_json(replace(summary, frames=trim(summary).frames))
    else:
        print_summary(summary, top)


@command.command("diff")
@click.argument("old", metavar="A")
@click.argument("new", metavar="B")
@_top_option
@click.option(
    "--svg", type=click.Path(dir_okay=False, path_type=Path), help="Write a differential flame graph here."
)
@json_option
@click.option(
    "--benchmark",
    "benchmarks",
    metavar="NAME",
    multiple=True,
    help="Of a run's traces, this benchmark's. Given twice, A's and then B's.",
)
@_input_options
def diff_command(
    old: str, new: str, top: int, svg: Path | None, as_json: bool, benchmarks: tuple[str, ...], **where: Any
) -> None:
    """What grew from A to B, ranked by its share of the change.

    Each is a trace, a folder of traces, or a run: flow trace diff latest~1 latest.
    """
    if len(benchmarks) > 2:
        raise click.UsageError("give --benchmark once for both traces, or twice for A and B")
    picked = benchmarks or (None,)
    first, second = _find([old], benchmark=picked[0], **where), _find([new], benchmark=picked[-1], **where)
    before, after = first.summary(), second.summary()
    if before.rows and after.rows and before.unit != after.unit:
        raise FlowError(
            f"{old} is in {before.unit} and {new} in {after.unit}", "compare traces of one format"
        )
    for warning in dict.fromkeys([*before.warnings, *after.warnings]):
        print_warning(warning)
    if svg:
        graph = flame_svg(with_frames(after, new), f"{first.title} → {second.title}", before)
        write(svg, [graph.encode()], [*first.files, *second.files])
    if as_json:
        print_json(diff(before, after))
    else:
        print_diff(diff(before, after), top)


@command.command("export")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option(
    "--format",
    "target",
    type=click.Choice(["perfetto", "speedscope", "folded", "svg", "csv"]),
    help="What to write.  [default: by the name of the output, or perfetto]",
)
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="[default: standard output]"
)
@click.option("--title", help="The heading of a flame graph or profile.")
@_benchmark_option
@_input_options
def export_command(
    files: tuple[str, ...], target: str | None, output: Path | None, title: str | None, **where: Any
) -> None:
    """Convert for Perfetto or speedscope, or to folded stacks, a flame graph or CSV.

    Given a run, such as latest, it exports the run's own steps; with --benchmark or --tracer, its trace.
    """
    by_name = (kind for suffix, kind in _SUFFIXES.items() if output and output.name.endswith(suffix))
    target = target or next(by_name, "perfetto")
    warnings: list[str] = []
    if len(files) > 1 or inputs.is_path(files[0]) or where["benchmark"] or where["tracer"]:
        trace = _find(files, **where)
        content, sources = export.of_trace(trace, target, title or trace.title, warnings), list(trace.files)
    else:
        run = inputs.find_run(where["results"], files[0])
        content, sources = export.of_run(run, target, title or f"{run.workflow}, run {run.id}"), []
    if output and str(output) != "-":
        export.write(output, content, sources)
    else:
        sys.stdout.buffer.writelines(content)
    for warning in warnings:
        print_warning(warning)
