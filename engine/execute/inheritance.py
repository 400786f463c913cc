"""One rule carries tools, `path` params and probes through a graph: what a step inherits, it can hand on.

A step has what it declares, and what its dependencies hand on. It hands on whatever its output or its
`exports` can lead another step to. That goes into the digest that other steps see, and the rest does not:
a new compiler that makes the same program reruns nothing else.
"""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import PurePath

from engine.execute.environment import SYSTEM_PATH
from engine.execute.host_files import Declared, HostFiles
from engine.execute.products import Products, activations
from engine.plan.step import Step
from engine.store.trees import Needle, Search

_SYSTEM_FOLDERS = SYSTEM_PATH.split(":")


def within_reach(step: Step, files: HostFiles, products: Products) -> tuple[Declared, ...]:
    """All of it is in the step's key, directly or within the digest of a dependency."""
    found = [*files.tools.values(), *files.paths.values()]
    for step_id in step.needs:
        found += products[step_id].hands_on
    if step.activate:
        for activation in activations(step.activate, products):
            found += activation.hands_on
    return tuple(dict.fromkeys(found))


class Leads:
    """The texts by which some content can lead a step to each of the things `declared`."""

    def __init__(self, declared: Iterable[Declared], cache_root: str) -> None:
        self._needles = {each: set(_needles(each, cache_root)) for each in declared}
        self.needles: set[Needle] = set().union(*self._needles.values())

    def followed(self, search: Search) -> list[Declared]:
        """Those that the content searched leads to."""
        return [each for each, needles in self._needles.items() if not needles.isdisjoint(search.found)]


def _needles(declared: Declared, cache_root: str) -> Iterator[Needle]:
    if declared.kind == "probe":
        yield any_host_path(cache_root)
    for path in declared.route:
        yield Needle(os.fsencode(path))
        # A script can add the rest to a folder above. The top ones and the system's are in too many files.
        for folder in map(str, PurePath(path).parents[:-2]):
            if not any(f"{system}/".startswith(f"{folder}/") for system in _SYSTEM_FOLDERS):
                yield _folder_alone(folder)
        if declared.kind == "tool":
            folder, name = os.path.split(path)
            # Every step finds a tool of the system's by its name.
            yield word(name) if folder in _SYSTEM_FOLDERS else Needle(os.fsencode(f"{folder}/"))


def word(name: str) -> Needle:
    text = os.fsencode(name)
    return Needle(text, re.compile(rb"%s(?<![\w.+]%s)(?![\w.+-])" % ((re.escape(text),) * 2)))


def _folder_alone(folder: str) -> Needle:
    text = os.fsencode(folder)
    return Needle(text, re.compile(re.escape(text) + rb"(?!/?\.?[\w@+-])"))


@cache
def any_host_path(cache_root: str) -> Needle:
    """An absolute path outside the cache, by itself or after an option such as -I."""
    top_folders = b"|".join(map(re.escape, os.listdir(b"/")))
    start = rb"/(?:(?<![\w.@-]/)|(?<=-[A-Za-z]/))"
    outside_cache = rb"(?!%s)" % re.escape(os.fsencode(cache_root[1:]))
    return Needle(b"/", re.compile(start + outside_cache + rb"(?:%s)/" % top_folders))
