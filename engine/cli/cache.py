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
from engine.retention.cache import Inventory, collect, own_names
from engine.retention.cache_policy import CacheItem, judge_clearing
from engine.retention.policy import Verdict
from engine.retention.removal import Remarks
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
        context.invoke(list_items, as_json=as_json)
    elif as_json:
        raise click.UsageError(f"write --json after `{context.invoked_subcommand}`")


def _matching(items: Sequence[CacheItem], patterns: Sequence[str], *, strict: bool = True) -> list[CacheItem]:
    if not patterns:
        return list(items)
    names = {item.name: {item.name, item.kind, *step_names(item.step)} - {""} for item in items}
    chosen: set[str] = set()
    for pattern in patterns:
        found = {name for name, own in names.items() if any(wildcards.matches(n, pattern) for n in own)}
        if strict and not found:
            steps = {item.step for item in items if item.step}
            raise FlowError(f"nothing in the cache matches '{pattern}'", suggest(pattern, steps, "steps"))
        chosen |= found
    return [item for item in items if item.name in chosen]


@command.command("list")
@patterns_argument
@json_option
def list_items(patterns: Sequence[str] | None, as_json: bool) -> None:
    """List what it holds, largest first."""
    cache = Cache(default_home())
    items = sorted(_matching(Inventory(cache).look(), patterns or ()), key=lambda item: -item.size)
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
    cache = Cache(default_home())
    entries = [item for item in _matching(Inventory(cache).look(), patterns) if item.kind == "entry"]
    # Without a record, it is only what a step is writing, or was.
    entries = [item for item in entries if os.path.lexists(f"{cache.records}/{item.name}")]
    damaged = [
        {"name": item.name, "step": item.step, "problem": problem}
        for item in entries
        if (problem := _problem(cache, item.name))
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

    def judge(items: Sequence[CacheItem], held: Collection[str]) -> list[Verdict[CacheItem]]:
        return judge_clearing(items, held, [item.name for item in _matching(items, patterns, strict=False)])

    remarks = Remarks()
    collected = collect(inventory, judge, ended_jobs, remarks)
    if not patterns:
        for name in own_names(inventory.cache.root, "memory"):
            with suppress(OSError):
                remove_tree(inventory.cache.root / "memory" / name)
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
