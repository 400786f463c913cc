"""Decides whether a benchmark's command needs a shell."""

import re
import shlex
import shutil
from collections.abc import Mapping

from engine import host

_WORD = r"""(?>(?:[\w@%+:./,=^-]++|'[^']*+'|"[^"$`\\]*+"|\\[^\n])+)"""
_GAP = r"(?>[ \t]++(?:\\\n[ \t]*+)*)"
_ONE_COMMAND = re.compile(rf"(?!\w++\+?=|time\s){_WORD}(?>(?:{_GAP}{_WORD})*)")


def without_shell(script: str, path: str) -> list[str] | None:
    """The arguments, if the script is one program with literal ones. No shell's start is then timed."""
    if _ONE_COMMAND.fullmatch(script.strip()):
        words = [shlex.split(word)[0] for word in re.findall(_WORD, script)]
        # A name that is not on the path may be one of bash's own. If not, bash says so.
        if "/" in words[0] or shutil.which(words[0], path=path):
            return words
    return None


def small_shell(environment: Mapping[str, str]) -> str:
    """The smallest shell that passes every variable on. dash drops exported functions and odd names."""
    return "/bin/sh" if all(name.isascii() and name.isidentifier() for name in environment) else host.bash()
