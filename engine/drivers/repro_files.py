"""The folder of a recipe: its workflow files, and the inputs beside them."""

import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import yaml

from engine.drivers.repro_store import Files
from engine.drivers.repro_values import Writer
from engine.results.folder import DamagedFile
from engine.spec.places import Place
from engine.spec.scalars import parse_scalar
from engine.spec.validation import validate
from engine.store.digests import digest_file
from engine.store.sources import EXECUTABLE, FOLDER, LINK

_LARGEST_COPY = 10_000_000


class Folder:
    def __init__(self, root: Path, contents: dict[str, bytes], reserved: Iterable[str]) -> None:
        """`contents` are the files that the run kept, by digest. No input may have a `reserved` name."""
        self.root = root
        self.needs: list[str] = []
        self._contents = contents
        self._reserved = {"..", *reserved}
        self._placed: dict[str, str] = {}
        """The digest of each file and folder, by its path."""

    def holds(self, files: Files) -> bool:
        return all(
            d == FOLDER or d.removesuffix(EXECUTABLE) in self._contents for d in files.digests.values()
        )

    def fits(self, files: Files) -> bool:
        """Whether they can lie beside the main workflow, among the inputs of other steps."""
        for path, digest in files.digests.items():
            # As an input, an empty folder would take in what other steps put there.
            if digest == FOLDER or path.partition("/")[0] in self._reserved:
                return False
            wanted = dict.fromkeys(map(str, Path(path).parents), FOLDER) | {path: digest}
            if any(self._placed.get(name, own) != own for name, own in wanted.items()):
                return False
        return True

    def place_for(self, stem: str, files: Files | None) -> str:
        """A path for a step's own workflow file, deep enough for its inputs' `../` to stay within."""
        if files is None:
            return f"{stem}.yaml"
        height = max((path.split("/").count("..") for path in files.digests), default=0)
        levels = (["_"] * height + files.folder.strip("/").split("/"))[-height:] if height else []
        name = "step.yaml"
        while name in files.digests:
            name = f"_{name}"
        return "/".join([stem, *levels, name])

    def add(self, files: Files, folder: str) -> list[str]:
        """Puts them into a folder of the recipe, and returns them as `inputs`."""
        inputs = []
        for name, digest in files.digests.items():
            if digest.startswith(LINK):
                self.needs.append(f"the input {name} was a link to nowhere, and is left out")
                continue
            path = os.path.normpath(os.path.join(folder, name))
            inputs.append(f"./{name}" if name.startswith(("!", "~")) else name)
            if path not in self._placed:
                self._put(self._within(path), digest, os.path.normpath(os.path.join(files.folder, name)))
                self._placed |= dict.fromkeys(map(str, Path(path).parents), FOLDER) | {path: digest}
        return inputs

    def _within(self, path: str) -> Path:
        target = self.root / path
        if not Path(os.path.realpath(target)).is_relative_to(os.path.realpath(self.root)):
            raise DamagedFile(f"the run's recipe is damaged: it names '{path}', outside its folder")
        target.parent.mkdir(parents=True, exist_ok=True)
        return target

    def _put(self, target: Path, digest: str, origin: str) -> None:
        content = digest.removesuffix(EXECUTABLE)
        if digest == FOLDER:
            target.mkdir(exist_ok=True)
            return
        if content in self._contents:
            target.write_bytes(self._contents[content])
        elif (size := _size_if_unchanged(origin, content)) is None:
            self.needs.append(f"it lacks {target}: the run did not keep {origin}, which has changed or gone")
            return
        elif size > _LARGEST_COPY:
            target.symlink_to(origin)
            self.needs.append(f"{target} is large, so it is a link to {origin}")
            return
        else:
            shutil.copyfile(origin, target)
        target.chmod(0o755 if digest.endswith(EXECUTABLE) else 0o644)

    def write_workflow(self, path: str, document: dict[str, Any], header: Iterable[str] = ()) -> None:
        document = {key: value for key, value in document.items() if value}
        # An expression may give what the schema refuses as a literal, such as the text "3" for a count.
        for keys in {error.place.keys for error in validate(document, Place(""))}:
            with suppress(LookupError, TypeError):
                owner: Any = reduce(getitem, keys[:-1], document)  # type: ignore[arg-type]
                if "${{" not in str(owner[keys[-1]]):
                    owner[keys[-1]] = "${{ " + Writer({}, {}, {}).literal(owner[keys[-1]]) + " }}"
        lines = ("".join(c if c.isprintable() else " " for c in line) for line in header)
        comment = "".join(f"# {line}".rstrip() + "\n" for line in lines)
        text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 20)
        self._within(path).write_text(comment + text, encoding="utf-8")


def _size_if_unchanged(path: str, digest: str) -> int | None:
    with suppress(OSError):
        if os.path.isfile(path) and digest_file(path, size := os.path.getsize(path)) == digest:
            return size
    return None


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def analyze_scalar(self, scalar: str) -> Any:
        """A script stays a block even if a line ends in a space, which YAML keeps and PyYAML avoids."""
        analysis = super().analyze_scalar(scalar)
        analysis.allow_block = super().analyze_scalar(re.sub(r"(?m) $", "_", scalar)).allow_block
        return analysis

    def represent_text(self, text: str) -> yaml.Node:
        # PyYAML knows only what YAML 1.1 would take for a number.
        style = "|" if "\n" in text else None if isinstance(parse_scalar(text), str) else "'"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def represent_items(self, items: list[Any]) -> yaml.Node:
        is_short = len(str(items)) < 90 and all(isinstance(item, str | int) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_short)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(list, _Dumper.represent_items)
