"""`flow accept`: makes a lasting shift the new level."""

import click

from engine.cli.options import completer, json_option, results_option
from engine.cli.terminal.output import print_json, print_warning
from engine.history import accepted, verdicts
from engine.measure.units import format_value
from engine.results.folder import Results


@click.command("accept")
@click.argument("names", nargs=-1, metavar="[RUN] [BENCHMARK]...", shell_complete=completer("runs"))
@click.option("--note", default="", metavar="TEXT", help="Why it is accepted. The history keeps it.")
@results_option
@json_option
def command(names: tuple[str, ...], note: str, results: Results, as_json: bool) -> None:
    """Make a lasting shift the gate's new level.

    The level starts at RUN: by default, the latest with measurements. Without a BENCHMARK (a name or
    a pattern), all that the gate called worse in that run is accepted.
    """
    run, patterns = accepted.run_and_patterns(results, names)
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
