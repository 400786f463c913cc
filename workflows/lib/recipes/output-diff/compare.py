"""compare.py OLD NEW REPORT: how two folders differ. JSON is compared by structure, other files by line."""

from __future__ import annotations

import difflib
import filecmp
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain, combinations
from pathlib import Path
from typing import Any

SUMMARY_LINES = 200
SUMMARY_WIDTH = 240
IDENTIFYING = re.compile(r"name|id$|key$", re.IGNORECASE)


def listing(root: Path) -> dict[str, Path]:
    """Files and links, by their relative paths."""
    paths = (Path(folder, name) for folder, folders, files in os.walk(root) for name in folders + files)
    return {str(path.relative_to(root)): path for path in paths if path.is_symlink() or not path.is_dir()}


def compare_folders(old: Path, new: Path) -> dict[str, list[str]]:
    before, after = listing(old), listing(new)
    found = {}
    for name in sorted(before.keys() | after.keys()):
        if name not in after:
            found[name] = ["- the whole file"]
        elif name not in before:
            found[name] = ["+ the whole file"]
        elif lines := list(compare_files(before[name], after[name])):
            found[name] = lines
    return found


def compare_files(old: Path, new: Path) -> Iterator[str]:
    if old.is_symlink() or new.is_symlink():
        was, now = (
            f"a link to {os.readlink(path)}" if path.is_symlink() else "a file" for path in (old, new)
        )
        if was != now:
            yield from (f"- {was}", f"+ {now}")
        return
    if os.access(old, os.X_OK) != os.access(new, os.X_OK):
        yield f"{'+' if os.access(new, os.X_OK) else '-'} executable"
    if filecmp.cmp(old, new, shallow=False):
        return
    if old.suffix.lower() == ".json":
        try:
            yield from list(compare_values(read_json(old), read_json(new), ""))
            return
        except (ValueError, RecursionError) as error:
            yield f"! compared by line, because it cannot be compared as JSON: {error}"
    compared = subprocess.run(["diff", "-u", old, new], stdout=subprocess.PIPE, check=False)
    if compared.returncode != 1:
        sys.exit(f"diff could not compare {old} and {new}")
    yield from compared.stdout.decode(errors="replace").split("\n")[2:-1] or ["! binary content differs"]


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes(), parse_float=Decimal, object_pairs_hook=without_repeats)


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A repeated key would hide the value before it."""
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("an object repeats a key")
    return members


def show(value: Any) -> str:
    """JSON with sorted keys, and numbers to their last digit."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{show(key)}: {show(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(show, value)) + "]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)


def compare_values(old: Any, new: Any, place: str) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        yield from compare_members(by_key(old, place), by_key(new, place))
    elif isinstance(old, list) and isinstance(new, list):
        yield from compare_lists(old, new, place)
    # To Python, true equals 1 and NaN does not equal itself.
    elif show(old) != show(new) and (old != new or isinstance(old, bool) or isinstance(new, bool)):
        yield from (f"- {place or '.'}: {show(old)}", f"+ {place or '.'}: {show(new)}")


def by_key(members: dict[str, Any], place: str) -> dict[str, Any]:
    return {f"{place}.{key if key.isidentifier() else show(key)}": value for key, value in members.items()}


def compare_members(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    for place in {**old, **new}:
        if place not in new:
            yield f"- {place}: {show(old[place])}"
        elif place not in old:
            yield f"+ {place}: {show(new[place])}"
        else:
            yield from compare_values(old[place], new[place], place)


def compare_lists(old: list[Any], new: list[Any], place: str) -> Iterator[str]:
    if keys := identifying_keys(old, new):
        before, after = ({f"{place}[{identity(item, keys)}]": item for item in items} for items in (old, new))
        if [name for name in before if name in after] != [name for name in after if name in before]:
            yield f"! {place or '.'}: the items are in another order"
        yield from compare_members(before, after)
        return
    matcher = difflib.SequenceMatcher(None, list(map(show, old)), list(map(show, new)))
    for operation, old_start, old_stop, new_start, new_stop in matcher.get_opcodes():
        if operation == "replace" and old_stop - old_start == new_stop - new_start:
            for at in range(new_start, new_stop):
                yield from compare_values(old[at - new_start + old_start], new[at], f"{place}[{at}]")
        elif operation != "equal":
            yield from (f"- {place}[{at}]: {show(old[at])}" for at in range(old_start, old_stop))
            yield from (f"+ {place}[{at}]: {show(new[at])}" for at in range(new_start, new_stop))


def identifying_keys(old: list[Any], new: list[Any]) -> tuple[str, ...]:
    """A key such as `name` or `id` that tells all objects apart, alone or with one other key."""
    if not (old and new and all(isinstance(item, dict) for item in chain(old, new))):
        return ()
    shared = [key for key in old[0] if all(key in item for item in chain(old, new))]
    names = [key for key in shared if IDENTIFYING.search(key)]
    # Of several second keys, that with the fewest values is a category rather than content.
    others = sorted(old[0], key=lambda key: len({show(item.get(key)) for item in old})) if names else []
    for keys in chain(combinations(names, 1), ((name, other) for name in names for other in others)):
        if all(len({identity(item, keys) for item in items}) == len(items) for items in (old, new)):
            return keys
    return ()


def identity(item: dict[str, Any], keys: tuple[str, ...]) -> str:
    return ", ".join(f"{key}={show(item.get(key))}" for key in keys)


def summary(changed: int, lines: list[str]) -> str:
    if not changed:
        return "The outputs do not differ.\n"
    shown = [
        line if len(line) <= SUMMARY_WIDTH else f"{line[:SUMMARY_WIDTH]}…" for line in lines[:SUMMARY_LINES]
    ]
    body = "\n".join(shown)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    rest = f"\n{len(lines) - len(shown):,} more lines are in diff.txt.\n" if len(lines) > len(shown) else ""
    count = "1 file differs" if changed == 1 else f"{changed:,} files differ"
    return f"{count}.\n\n{fence}diff\n{body}\n{fence}\n{rest}"


def main(old: str, new: str, report: str) -> None:
    found = compare_folders(Path(old), Path(new))
    lines = [line for name, changes in found.items() for line in (f"=== {name}", *changes)]
    text = "".join(f"{line}\n" for line in lines).encode(errors="replace")
    Path(report).write_bytes(text)
    sys.stdout.buffer.write(text)
    Path(os.environ["FLOW_SUMMARY"]).write_bytes(summary(len(found), lines).encode(errors="replace"))
    Path(os.environ["FLOW_VALUES"]).write_text(f"files={len(found)}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
