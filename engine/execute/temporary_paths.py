"""Finds what an output needs at run time from `work` or a scratch folder, which it will outlive."""

import mmap
import os
import re
import stat
from collections.abc import Iterable, Iterator

from engine.errors import StepFailure
from engine.files import walk
from engine.paths import link_chain
from engine.store.trees import Listing

_ELF, _SCRIPT = b"\x7fELF", b"#!"
_LONGEST_SCRIPT = 1 << 20
_LIBRARY = re.compile(r".*\.so(\.\d+)*")
_RUNNABLE = re.compile(rf"{_LIBRARY.pattern}|.*\.sh")
_COMMENT = re.compile(rb"^[ \t]*#.*", re.MULTILINE)
_FATE_OF_WORK = "later builds change that folder, and it may vanish"
_FATE_OF_SCRATCH = "that folder is removed when the step ends"
_LINK_WITH_ORIGIN = "put the library in ${{ out }}, and link with -Wl,-rpath,'$ORIGIN'"


class TemporaryFolders:
    def __init__(self, parent: str) -> None:
        self._work, self._scratch = f"{parent}/work/", f"{parent}/scratch/"
        self._path = re.compile(re.escape(os.fsencode(parent)) + rb"/(?:work|scratch)/[^\0\s\"'`;:)]+")

    def check_output(
        self, out: str, listing: Listing, *, sets_library_path: bool
    ) -> Iterator[tuple[str, str]]:
        """Raises for a link, an interpreter or a library there. Yields the files that may need a path there.

        `sets_library_path` tells whether the step's `exports` set LD_LIBRARY_PATH.
        """
        shipped = {os.fsdecode(os.path.basename(path)) for path, _ in listing}
        for relative, status in listing:
            name, path = os.fsdecode(relative[1:]), out + os.fsdecode(relative)
            if stat.S_ISLNK(status.st_mode):
                self._refuse(name, "is a link to", link_chain(path), "copy the file into ${{ out }} instead")
            elif stat.S_ISREG(status.st_mode) and (status.st_mode & 0o100 or _RUNNABLE.fullmatch(name)):
                with open(path, "rb") as file:
                    start = file.read(len(_ELF))
                    is_script = start.startswith(_SCRIPT) or name.endswith(".sh")
                    script = start + file.read(_LONGEST_SCRIPT) if is_script else b""
                if start == _ELF:
                    for library in self._libraries(path, shipped):
                        # LD_LIBRARY_PATH can lead to the output's own copy, in the steps that activate it.
                        if not (sets_library_path and os.path.basename(library) in shipped):
                            self._refuse(name, "loads", [library], _LINK_WITH_ORIGIN)
                        elif self.is_work(library):
                            yield name, library
                if script.startswith(_SCRIPT):
                    interpreter = map(os.fsdecode, script[2:].split(maxsplit=1)[:1])
                    self._refuse(name, "is run by", interpreter, "install the interpreter into ${{ out }}")
                yield from ((name, named) for named in self.named_in(_COMMENT.sub(b"", script)))

    def named_in(self, text: bytes) -> Iterator[str]:
        """The files there, and the folders of programs, whose paths a script or a value holds."""
        for path in map(os.fsdecode, dict.fromkeys(self._path.findall(text))):
            if os.path.isfile(path) or (
                self.is_work(path)
                and any(stat.S_ISREG(status.st_mode) and status.st_mode & 0o100 for _, status in walk(path))
            ):
                yield path

    def is_work(self, path: str) -> bool:
        return path.startswith(self._work)

    def shown(self, path: str) -> str:
        if self.is_work(path):
            return "/".join(["${{ work }}", *path.removeprefix(self._work).split("/")[1:]])
        return f"'{os.path.basename(path)}' in the scratch folder"

    def _refuse(self, name: str, verb: str, paths: Iterable[str], remedy: str) -> None:
        for path in paths:
            if path.startswith((self._work, self._scratch)):
                fate = _FATE_OF_WORK if self.is_work(path) else _FATE_OF_SCRATCH
                raise StepFailure(f"the output '{name}' {verb} {self.shown(path)}", f"{fate}: {remedy}")

    def _libraries(self, program: str, shipped: set[str]) -> Iterator[str]:
        """The files that the loader would take for it, as far as the program itself says where to look."""
        from engine.execute.elf import read_linking

        linking = read_linking(program)
        if linking is None:
            return
        yield from (os.path.realpath(name) for name in linking.needed if name.startswith("/"))
        own = {linking.soname, os.path.basename(program)}
        with open(program, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
            # For dlopen, a library's name or path is a string of its own.
            opened = {
                os.fsdecode(match[0])
                for match in self._path.finditer(content)
                if content[match.start() - 1] == 0 and content[match.end() : match.end() + 1] == b"\0"
            }
            for folder in linking.search_path:
                if f"{folder}/".startswith((self._work, self._scratch)) and os.path.isdir(folder):
                    there = filter(_LIBRARY.fullmatch, os.listdir(folder))
                    opened |= {name for name in there if content.find(os.fsencode(f"{name}\0")) >= 0}
        for name in sorted({*linking.needed, *filter(_LIBRARY.fullmatch, opened)}):
            if os.path.basename(name) in own:
                continue
            paths = (os.path.join(folder, name) for folder in (*linking.search_path, "/"))
            found = [path for path in paths if os.path.isfile(path)]
            lasting = [path for path in found if not path.startswith(self._scratch)]
            # The scratch folder will be gone, and the loader then takes another copy, if there is one.
            yield from (lasting if lasting or name in shipped else found)[:1]
