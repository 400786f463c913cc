"""`flow export`: stored runs in other tools' formats."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from engine.cli.options import results_option
from engine.cli.terminal.output import print_warning
from engine.errors import FlowError
from engine.files import write_atomically
from engine.results.folder import DamagedFile, Results
from engine.results.records import RunRecord

if TYPE_CHECKING:
    from engine.measure.records import Measurements

_FORMATS = ("csv", "junit", "sycl-harness", "github-action-benchmark", "bencher")


@click.command()
@click.argument("format_name", metavar="FORMAT", type=click.Choice(_FORMATS, case_sensitive=False))
@click.argument("names", metavar="[RUN]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every run that has measurements.")
@click.option("--better", type=click.Choice(["lower", "higher"]), help="Only the metrics of this direction.")
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    help="The file to write; for sycl-harness also a folder.  [default: standard output]",
)
@results_option
def command(
    format_name: str,
    names: tuple[str, ...],
    everything: bool,
    better: str | None,
    output: Path | None,
    results: Results,
) -> None:
    """Write runs in another tool's format.

    FORMAT is csv, junit, sycl-harness, github-action-benchmark or bencher. RUN is an id, a label or
    `latest`, the default. csv takes several runs, and so does sycl-harness if it writes into a folder.
    """
    from engine.exchange import exporting, harness

    if better and format_name == "junit":
        raise FlowError("a JUnit report is of a whole run, so --better does not apply")
    run_ids = _chosen(results, names, everything)
    if format_name == "csv":
        _write(exporting.to_csv(_measured(results, run_ids, better, skip=everything)), output)
    elif format_name == "sycl-harness" and output and output.is_dir():
        written = set()
        for run, measurements in _measured(results, run_ids, better, skip=everything):
            name = harness.file_name(run.label, run.timestamp)
            if name in written:
                print_warning(
                    f"run {run.id} is left out: {name} is another run's, of the same label and time"
                )
                continue
            written.add(name)
            _write([_encode(format_name, run, measurements)], output / name)
    elif len(run_ids) > 1:
        hint = "give --output a folder" if format_name == "sycl-harness" else "name one run, or export csv"
        raise FlowError(f"a {format_name} file holds one run, not {len(run_ids)}", hint)
    elif format_name == "junit":
        from engine.report import junit

        _write([junit.render(results, results.load(run_ids[0]))], output)
    else:
        _write([_encode(format_name, *next(_measured(results, run_ids, better)))], output)


def _chosen(results: Results, names: tuple[str, ...], everything: bool) -> list[str]:
    if not everything:
        return list(dict.fromkeys(results.find(name).id for name in names or ("latest",)))
    if names:
        raise FlowError("name runs or say --all, not both")
    run_ids = [head.id for head in results.heads() if head.measured]
    if not run_ids:
        raise FlowError(f"there are no runs with measurements in {results.root}")
    return run_ids


def _measured(
    results: Results, run_ids: list[str], better: str | None, *, skip: bool = False
) -> Iterator[tuple[RunRecord, "Measurements"]]:
    """With `skip`, a run that cannot be read is left out, and otherwise an error."""
    from engine.measure import storage

    for run_id in run_ids:
        try:
            run = results.load(run_id)
            measurements = storage.load(results, run)
        except DamagedFile as error:
            if not skip:
                raise
            results.damaged[run_id] = error
            continue
        if not measurements.benchmarks and len(run_ids) == 1:
            raise FlowError(f"run {run_id} has no measurements", "`flow runs` lists the others")
        if better:
            for benchmark in measurements.benchmarks:
                benchmark.measurements = [each for each in benchmark.headline if each.better == better]
        yield run, measurements


def _encode(format_name: str, run: RunRecord, measurements: "Measurements") -> bytes:
    from engine.exchange import exporting

    for benchmark in measurements.benchmarks:
        if benchmark.error:
            print_warning(f"{benchmark.name} failed in run {run.id}, which {format_name} has no way to say")
    points = exporting.headline_points(measurements)
    if format_name == "sycl-harness":
        return exporting.to_harness(run, measurements, points)
    if format_name == "bencher":
        return exporting.to_bencher(points)
    return exporting.to_github_action_benchmark(points)


def _write(parts: Iterable[bytes], output: Path | None) -> None:
    if output is None or str(output) == "-":
        sys.stdout.buffer.writelines(parts)
    elif output.exists() and not output.is_file():
        # A pipe or a device must be written, not replaced.
        with output.open("wb") as stream:
            stream.writelines(parts)
    else:
        write_atomically(output, b"".join(parts))
