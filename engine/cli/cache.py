"""`flow cache`."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

import click

from engine.cli.options import json_option
from engine.cli.terminal.output import one_line, print_columns, print_json, print_warning
from engine.commands.cache import clear_items, find_items, verify_entries
from engine.lab.orphans import ended_jobs
from engine.quantities import counted, format_size
from engine.retention.removal import Remarks
from engine.store import leases
from engine.store.cache import Cache, default_home

patterns_argument = click.argument("patterns", nargs=-1, metavar="[PATTERN]...")


@click.group("cache", invoke_without_command=True)
@json_option
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """List, verify or clear the cache.

    It is in $FLOW_HOME. A PATTERN is a step's id, a name that `list` shows, or a kind such as `mirror`;
    only * and ? are special in it.
    """
    if context.invoked_subcommand is None:
        context.invoke(list_items, as_json=as_json)
    elif as_json:
        raise click.UsageError(f"write --json after `{context.invoked_subcommand}`")


@command.command("list")
@patterns_argument
@json_option
def list_items(patterns: Sequence[str] | None, as_json: bool) -> None:
    """List what it holds, largest first."""
    cache = Cache(default_home())
    items = sorted(find_items(cache, patterns or ()), key=lambda item: -item.size)
    held = leases.held(cache.root / "leases", ended_jobs)
    total = sum(item.size for item in items)
    if as_json:
        listed = [
            {
                "kind": item.kind,
                "name": item.name,
                "step": item.step,
                "workflow": item.workflow,
                "size": item.size,
                "last_used": datetime.fromtimestamp(item.last_used, UTC),
                "in_use": item.lease in held,
                "refers_to": item.refers_to,
                "path": item.paths[-1],
            }
            for item in items
        ]
        print_json({"home": cache.home, "size": total, "items": listed})
        return
    sizes: Counter[str] = Counter()
    rows = []
    for item in items:
        sizes[item.kind] += item.size
        used = f"{datetime.fromtimestamp(item.last_used, UTC):%Y-%m-%d %H:%M}"
        note = "in use" if item.lease in held else item.garbage
        rows.append([format_size(item.size), used, item.name, item.workflow, item.step, note])
    if rows:
        print_columns(
            ["Size", "Last used (UTC)", "Name", "Workflow", "Step", "Notes"], rows, numeric=["Size"]
        )
    kinds = ", ".join(f"{kind} {format_size(size)}" for kind, size in sizes.most_common())
    print(f"{format_size(total)} in {cache.home}" + (f": {kinds}" if len(sizes) > 1 else ""))


@command.command()
@patterns_argument
@json_option
def verify(patterns: Sequence[str], as_json: bool) -> int:
    """Read every entry in full, and compare it with its digest.

    A damaged one is rebuilt by the next run that needs it. Exit status 1 means that there was one.
    """
    checked, damaged = verify_entries(Cache(default_home()), patterns)
    if as_json:
        print_json({"ok": not damaged, "checked": checked, "damaged": damaged})
    else:
        for each in damaged:
            print(one_line(f"{each.name} {each.step}") + f": {each.problem}")
        verdict = f"{len(damaged):,} damaged, to be rebuilt when needed" if damaged else "all intact"
        print(f"{counted(checked, 'entry', 'entries')} checked: {verdict}")
    return 1 if damaged else 0


@command.command()
@patterns_argument
@json_option
def clear(patterns: Sequence[str], as_json: bool) -> int:
    """Remove everything, or what matches, that no run is using.

    What refers to a removed entry goes with it.
    """
    remarks = Remarks()
    collected = clear_items(Cache(default_home()), patterns, remarks)
    for warning in remarks.warnings():
        print_warning(warning)
    removed, kept = ([v.item.name for v in collected.verdicts if v.keep == keep] for keep in (False, True))
    if as_json:
        print_json({"removed": removed, "kept": kept, "freed": collected.freed})
    else:
        why = "" if remarks.problems else " in use"
        stay = f"; {counted(len(kept), 'item')}{why} kept" if kept else ""
        print(f"removed {counted(len(removed), 'item')} and freed {format_size(collected.freed)}{stay}")
    return 1 if remarks.problems else 0
