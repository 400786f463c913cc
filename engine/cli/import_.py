"""`flow import`: the results of intel/llvm's benchmark harness become history."""

from collections.abc import Sequence
from pathlib import Path

import click

from engine import host
from engine.cli.options import json_option, make_request, param_options, require_one_line, results_option
from engine.cli.terminal.output import print_error, print_json, print_warning
from engine.commands.import_ import import_files
from engine.errors import FlowError, abridged
from engine.exchange.batch import Batch
from engine.quantities import counted
from engine.results.folder import Results

_SOURCES_SHOWN = 5


def _series(_context: click.Context, _option: click.Parameter, assignments: Sequence[str]) -> dict[str, str]:
    parts = [assignment.partition("=") for assignment in assignments]
    if not all(key and value for key, _, value in parts):
        raise click.BadParameter("write KEY=VALUE, such as device=gpu")
    return {key: value for key, _, value in parts}


@click.command()
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@click.option(
    "--workflow", default="flow:nightly", show_default=True, help="The workflow whose history the runs join."
)
@param_options
@click.option("--label", callback=require_one_line, help="Their label.  [default: each run's own name]")
@click.option(
    "--series", multiple=True, callback=_series, metavar="KEY=VALUE", help="Set a key of their `series`."
)
@click.option(
    "--host",
    "host_kind",
    callback=require_one_line,
    metavar="KIND",
    help="The kind of host that measured them, as `flow doctor` spells it.  [default: this one's]",
)
@click.option("--dry-run", is_flag=True, help="Say what would come in, and write nothing.")
@results_option
@json_option
def command(
    paths: tuple[Path, ...],
    workflow: str,
    assignments: tuple[str, ...],
    params_files: tuple[str, ...],
    label: str | None,
    series: dict[str, str],
    host_kind: str | None,
    dry_run: bool,
    results: Results,
    as_json: bool,
) -> int:
    """Bring in the results of intel/llvm's benchmark harness.

    PATH is a result file, or a folder that is searched for them. Give the params that your runs will have:
    old labels are matched with the benchmarks that those select, by their `aliases` or by the library's
    table of labels. Importing a run again replaces it. The exit status is 1 if some files could not be read.
    """
    request = make_request(
        workflow=workflow, results=results, assignments=assignments, params_files=params_files
    )
    to, done = import_files(paths, request, label, host_kind or host.kind(), series, dry_run=dry_run)

    for error in done.errors:
        print_error(error)
    if not done.outcomes:
        if done.errors:
            return 2
        raise FlowError(f"there is no result file of the harness in {', '.join(map(str, paths))}")
    _warn_of_mixing(done, one_label=label is not None, on_this_host=host_kind is None)
    if as_json:
        print_json(_document(done))
    else:
        _describe(done, to.workflow, to.host, dry_run)
    return 1 if done.errors else 0


def _warn_of_mixing(done: Batch, *, one_label: bool, on_this_host: bool) -> None:
    if one_label and len(done.names) > 1:
        print_warning(f"runs of different names share one label: {_some(done.names)}")
    others = done.cpus - {host.cpu_model()}
    if on_this_host and others:
        print_warning(f"runs measured on {_some(others)} count as this host's; --host names another kind")
    elif len(done.cpus) > 1:
        print_warning(f"runs measured on different CPUs share one kind of host: {_some(done.cpus)}")


def _some(names: set[str]) -> str:
    return abridged(sorted(names), _SOURCES_SHOWN)


def _document(done: Batch) -> dict[str, object]:
    return {
        **{outcome: done.count(outcome) for outcome in ("new", "updated", "unchanged")},
        "failed": done.failed,
        "matched": len(done.matched),
        "unmatched": [{"label": label, "reason": why} for label, why in sorted(done.unmatched.items())],
        "errors": [error.problem for error in done.errors],
    }


def _describe(done: Batch, workflow: str, host_kind: str, dry_run: bool) -> None:
    by_reason: dict[str, list[str]] = {}
    for label, reason in sorted(done.unmatched.items()):
        by_reason.setdefault(reason, []).append(label)
    for reason, labels in by_reason.items():
        print(f"Not matched, since {reason}:", *labels, sep="\n  ")

    counts = ", ".join(f"{done.count(outcome)} {outcome}" for outcome in ("new", "updated", "unchanged"))
    print(f"{'Would import' if dry_run else 'Imported'} {counted(len(done.outcomes), 'run')}: {counts}")
    print(f"  workflow  {workflow}\n  label     {_some(done.labels)}\n  host      {host_kind}")
    if done.failed:
        print(f"{done.failed} of them had failed, in part or whole; `flow show RUN` says how")
    kept = f"; the other {len(done.unmatched)} keep their old names, and are not judged" if by_reason else ""
    print(f"Matched {counted(len(done.matched), 'label')}{kept}")
    if done.unmatched:
        print("  hint: only the benchmarks that the params select are matched; -p sets them")
