"""`flow accept`: makes a lasting shift the new level."""

import click

from engine.cli import completion
from engine.cli.options import json_option, results_option
from engine.cli.terminal.output import print_json, print_warning
from engine.errors import FlowError
from engine.history import accepted, verdicts
from engine.measure.units import format_value
from engine.results.folder import DamagedFile, Results
from engine.results.records import RunRecord


@click.command("accept")
@click.argument("names", nargs=-1, metavar="[RUN] [BENCHMARK]...", shell_complete=completion.runs)
@click.option("--note", default="", metavar="TEXT", help="Why it is accepted. The history keeps it.")
@results_option
@json_option
def command(names: tuple[str, ...], note: str, results: Results, as_json: bool) -> None:
    """Make a lasting shift the gate's new level.

    The level starts at RUN: by default, the latest with measurements. Without a BENCHMARK (a name or
    a pattern), all that the gate called worse in that run is accepted.
    """
    run, patterns = _run_and_patterns(results, names)
    levels = accepted.choose(results, run, patterns)
    file = accepted.save(results, run.id, levels, note)
    judged = verdicts.load(results, run.id)
    if judged and (judged.workflow, judged.label) != (run.workflow, run.label):
        print_warning(
            f"this run has the label '{run.label}', but its gate judges against '{judged.label}' of"
            f" '{judged.workflow}': to move that baseline, accept one of its runs"
        )
    if as_json:
        print_json({"run": run.id, "file": file, "levels": levels})
        return
    for level in levels:
        print(f"{level.benchmark}: {level.metric} is now expected at {format_value(level.value, level.unit)}")
    print(f"Accepted from run {run.id} on. To undo this, delete {file}")


def _run_and_patterns(results: Results, names: tuple[str, ...]) -> tuple[RunRecord, tuple[str, ...]]:
    if names:
        try:
            return results.find(names[0]), names[1:]
        except DamagedFile:
            raise
        except FlowError:
            if names[0][:8].isdecimal() or names[0].startswith("latest~"):
                raise
    measured = [head.id for head in results.heads() if head.measured]
    if not measured:
        raise FlowError(f"there are no measurements in {results.root}", "name another folder with --results")
    return results.load(measured[-1]), names
