"""`flow cache`."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import click

from engine import wildcards
from engine.cli.options import json_option
from engine.cli.terminal.output import one_line, print_columns, print_json, print_warning
from engine.errors import FlowError, suggest
from engine.files import remove_tree
from engine.lab.orphans import ended_jobs
from engine.plan.targets import step_names
from engine.quantities import counted, format_size
from engine.retention.collection import collect
from engine.retention.eviction import Fate, Thing, judge_clearing
from engine.retention.inventory import Inventory
from engine.retention.names import own_names
from engine.retention.remarks import Remarks
from engine.store import leases
from engine.store.cache import Cache, Miss, default_home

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
        context.invoke(list_things, as_json=as_json)
    elif as_json:
        raise click.UsageError(f"write --json after `{context.invoked_subcommand}`")


def _matching(things: Sequence[Thing], patterns: Sequence[str], *, strict: bool = True) -> list[Thing]:
    if not patterns:
        return list(things)
    names = {thing.name: {thing.name, thing.kind, *step_names(thing.step)} - {""} for thing in things}
    chosen: set[str] = set()
    for pattern in patterns:
        found = {name for name, own in names.items() if any(wildcards.matches(n, pattern) for n in own)}
        if strict and not found:
            steps = {thing.step for thing in things if thing.step}
            raise FlowError(f"nothing in the cache matches '{pattern}'", suggest(pattern, steps, "steps"))
        chosen |= found
    return [thing for thing in things if thing.name in chosen]


@command.command("list")
@patterns_argument
@json_option
def list_things(patterns: Sequence[str] | None, as_json: bool) -> None:
    """List what it holds, largest first."""
    cache = Cache(default_home())
    things = sorted(_matching(Inventory(cache).look(), patterns or ()), key=lambda thing: -thing.size)
    held = leases.held(cache.root / "leases", ended_jobs)
    total = sum(thing.size for thing in things)
    if as_json:
        items = [
            {
                "kind": thing.kind,
                "name": thing.name,
                "step": thing.step,
                "workflow": thing.workflow,
                "size": thing.size,
                "last_used": datetime.fromtimestamp(thing.last_used, UTC),
                "in_use": thing.lease in held,
                "refers_to": thing.refers_to,
                "path": thing.paths[-1],
            }
            for thing in things
        ]
        print_json({"home": cache.home, "size": total, "items": items})
        return
    sizes: Counter[str] = Counter()
    rows = []
    for thing in things:
        sizes[thing.kind] += thing.size
        used = f"{datetime.fromtimestamp(thing.last_used, UTC):%Y-%m-%d %H:%M}"
        note = "in use" if thing.lease in held else thing.rubbish
        rows.append([format_size(thing.size), used, thing.name, thing.workflow, thing.step, note])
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
    cache = Cache(default_home())
    entries = [thing for thing in _matching(Inventory(cache).look(), patterns) if thing.kind == "entry"]
    # Without a record, it is only what a step is writing, or was.
    entries = [thing for thing in entries if os.path.lexists(f"{cache.records}/{thing.name}")]
    damaged = [
        {"name": thing.name, "step": thing.step, "problem": problem}
        for thing in entries
        if (problem := _problem(cache, thing.name))
    ]
    if as_json:
        print_json({"ok": not damaged, "checked": len(entries), "damaged": damaged})
    else:
        for each in damaged:
            print(one_line("{name} {step}".format(**each)) + f": {each['problem']}")
        verdict = f"{len(damaged):,} damaged, to be rebuilt when needed" if damaged else "all intact"
        print(f"{counted(len(entries), 'entry', 'entries')} checked: {verdict}")
    return 1 if damaged else 0


def _problem(cache: Cache, entry: str) -> str:
    record = cache.record(entry)
    miss = cache.verify(record, thoroughly=True) if record else Miss("altered", "its record is damaged")
    problem = miss.reason if miss and miss.cause != "private" else ""
    if not problem or not os.path.lexists(f"{cache.records}/{entry}") or cache.record(entry) != record:
        return ""  # If it was damaged, it has been collected or replaced meanwhile.
    if record and record.fingerprint:
        # Damage that changed no file's time would still pass a run's quick look.
        record.fingerprint = b""
        cache.save(record)
    return problem


@command.command()
@patterns_argument
@json_option
def clear(patterns: Sequence[str], as_json: bool) -> int:
    """Remove everything, or what matches, that no run is using.

    What refers to a removed entry goes with it.
    """
    inventory = Inventory(Cache(default_home()))
    _matching(inventory.look(), patterns)

    def judge(things: Sequence[Thing], held: Collection[str]) -> list[Fate]:
        return judge_clearing(
            things, held, [thing.name for thing in _matching(things, patterns, strict=False)]
        )

    collected = collect(inventory, judge, ended_jobs)
    if not patterns:
        for name in own_names(inventory.cache.root, "memory"):
            with suppress(OSError):
                remove_tree(inventory.cache.root / "memory" / name)
    remarks = Remarks(problems=collected.problems)
    for warning in remarks.warnings():
        print_warning(warning)
    removed, kept = ([f.thing.name for f in collected.fates if f.keep == keep] for keep in (False, True))
    if as_json:
        print_json({"removed": removed, "kept": kept, "freed": collected.freed})
    else:
        why = "" if collected.problems else " in use"
        stay = f"; {counted(len(kept), 'item')}{why} kept" if kept else ""
        print(f"removed {counted(len(removed), 'item')} and freed {format_size(collected.freed)}{stay}")
    return 1 if collected.problems else 0
