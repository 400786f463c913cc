"""Reads what an ELF program or library tells the loader."""

import os
import re

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile
from elftools.elf.segments import InterpSegment
from msgspec import Struct


class Linking(Struct):
    needed: list[str]
    """Its libraries, and the loader itself."""
    soname: str
    search_path: list[str]
    """Real paths."""


def read_linking(path: str) -> Linking | None:
    """None for a file that no loader could read either."""
    tags: dict[str, list[str]] = {"needed": [], "soname": [], "rpath": [], "runpath": []}
    try:
        with open(path, "rb") as file:
            for segment in ELFFile(file).iter_segments():
                if isinstance(segment, InterpSegment):
                    tags["needed"].append(segment.get_interp_name())
                elif isinstance(segment, DynamicSegment):
                    for tag in segment.iter_tags():
                        for name in tags.keys() & vars(tag).keys():
                            tags[name].append(getattr(tag, name))
    except (ELFError, ValueError, OverflowError):
        return None
    origin = os.path.dirname(path)
    written = ":".join(tags["runpath"] or tags["rpath"]).split(":")
    folders = [re.sub(r"\$ORIGIN|\$\{ORIGIN\}", lambda _: origin, folder) for folder in written]
    search_path = [os.path.realpath(folder) for folder in folders if folder.startswith("/")]
    return Linking(tags["needed"], "".join(tags["soname"]), search_path)
