"""Finds what an output needs at run time from `work` or a scratch folder, which it will outlive."""

import mmap
import os
import re
import stat
from collections.abc import Iterable, Iterator

from engine.execute.failures import StepFailure
from engine.paths import link_chain
from engine.store.trees import Listing

_ELF, _SCRIPT = b"\x7fELF", b"#!"
_LONGEST_SCRIPT = 1 << 20
_LIBRARY = re.compile(r".*\.so(\.\d+)*")


class TemporaryFolders:
    def __init__(self, parent: str) -> None:
        self._work, self._scratch = f"{parent}/work/", f"{parent}/scratch/"
        self._path = re.compile(re.escape(os.fsencode(parent)) + rb"/(?:work|scratch)/[^\0\s\"'`;:)]+")

    def check_output(self, out: str, listing: Listing, *, sets_library_path: bool) -> list[str]:
        """Raises for a link, an interpreter or a library there. Returns scripts that name a program there.

        `sets_library_path` tells whether the step's `exports` set LD_LIBRARY_PATH.
        """
        shipped = {os.fsdecode(os.path.basename(path)) for path, _ in listing}
        scripts = []
        for relative, status in listing:
            name, path = os.fsdecode(relative[1:]), out + os.fsdecode(relative)
            if stat.S_ISLNK(status.st_mode):
                self._refuse(name, "is a link to", link_chain(path), "copy the file into ${{ out }} instead")
            elif stat.S_ISREG(status.st_mode) and (status.st_mode & 0o100 or _LIBRARY.fullmatch(name)):
                with open(path, "rb") as file:
                    start = file.read(len(_ELF))
                    script = file.read(_LONGEST_SCRIPT) if start.startswith(_SCRIPT) else b""
                if start == _ELF:
                    hint = "put the library in ${{ out }}, and link with -Wl,-rpath,'$ORIGIN'"
                    self._refuse(name, "loads", self._libraries(path, shipped, sets_library_path), hint)
                elif script:
                    interpreter = map(os.fsdecode, (start + script)[2:].split(maxsplit=1)[:1])
                    self._refuse(name, "is run by", interpreter, "install the interpreter into ${{ out }}")
                    if self.names_program(script):
                        scripts.append(name)
        return scripts

    def names_program(self, text: bytes) -> bool:
        """Whether it holds the path of a program or a library in `work`, which a later build replaces."""
        return any(
            path.startswith(self._work) and os.path.isfile(path) and os.access(path, os.X_OK)
            for path in map(os.fsdecode, self._path.findall(text))
        )

    def _refuse(self, name: str, verb: str, paths: Iterable[str], remedy: str) -> None:
        for path in paths:
            if path.startswith(self._work):
                within = path.removeprefix(self._work).partition("/")[2]
                raise StepFailure(
                    f"the output '{name}' {verb} ${{{{ work }}}}/{within}",
                    f"later builds change that folder, and it may vanish: {remedy}",
                )
            if path.startswith(self._scratch):
                raise StepFailure(
                    f"the output '{name}' {verb} '{os.path.basename(path)}' in the scratch folder",
                    f"that folder is removed when the step ends: {remedy}",
                )

    def _libraries(self, program: str, shipped: set[str], sets_library_path: bool) -> Iterator[str]:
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
            if "/" not in name and name in shipped:
                # The scratch folder will be gone, and LD_LIBRARY_PATH comes before a RUNPATH.
                found = [] if sets_library_path and linking.is_runpath else lasting
            yield from (lasting if found and lasting else found)[:1]
