"""Runs `exports` snippets in one shell, and finds out which variables they set and what went wrong in them.

A vendor's script seldom survives `set -e`, so the shell goes on after a failure. Traps note each one, and
those in a snippet's own lines are judged afterwards.
"""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from engine.execute.failures import StepFailure
from engine.execute.products import Activation

_OF_THE_SHELL = ("_", "SHLVL", "PWD", "OLDPWD", "FLOW_STEP")
_NOT_FOUND = "127"
_SOURCE = re.compile(r"(?:\w+=\S* |builtin |command )*(?:source|\.) ")
_HANDLED = re.compile(r"\|\||&&|^\s*(?:if|elif|while|until)\s")

# An event is five fields: what happened, the file and the line, the command, and the file in which the last
# command began. That tells a file that `source` could not read from one that ran and ended badly.
_WATCH = r"""
set -ET
trap 'flow_ran=("${BASH_SOURCE-}" "${flow_ran-}" "$_"); : "${flow_ran[2]}"' DEBUG
trap 'printf "%s\0" $? "${BASH_SOURCE-}" $LINENO "$BASH_COMMAND" "${flow_ran[1]}" >>"$flow_events"' ERR
command_not_found_handle() {
    printf '%s\0' unknown "${BASH_SOURCE[1]}" "$BASH_LINENO" "$1" "" >>"$flow_events"
    echo "$1: command not found" >&2
    return 127
}
"""
_UNWATCH = r"""
set +euET
trap - DEBUG ERR
"""
_REPORT = r"""
unset -f command_not_found_handle
unset flow_events flow_ran
for flow_function in $(compgen -A function); do export -f $flow_function; done
/usr/bin/env -0"""


class ActivationShell:
    """Its files are in `folder`."""

    def __init__(self, snippets: Sequence[Activation], folder: str) -> None:
        self._snippets = {f"{folder}/exports-{number}": each for number, each in enumerate(snippets, 1)}
        self._events, self._report = Path(folder, "exports-events"), Path(folder, "environment")

    def script(self) -> str:
        """Writes the snippets' files, and returns the script that runs them."""
        self._events.write_bytes(b"")
        self._report.unlink(missing_ok=True)
        lines = [f"flow_events={shlex.quote(str(self._events))}"]
        for file, snippet in self._snippets.items():
            Path(file).write_bytes(os.fsencode(snippet.script))
            ended = f'printf "%s\\0" ended {shlex.quote(file)} 0 $? "" >>"$flow_events"'
            lines += [_WATCH, f"source {shlex.quote(file)}", ended, _UNWATCH]
        return "\n".join([*lines, f"{_REPORT} >{shlex.quote(str(self._report))}"])

    def check(self) -> Iterator[str]:
        """Raises for a missing file or an unknown command that a snippet does not handle. Yields warnings."""
        fields = iter(os.fsdecode(self._events.read_bytes()).split("\0"))
        for what, file, line, command, last_file in zip(*[fields] * 5, strict=False):
            if (snippet := self._snippets.get(file)) is None:
                continue
            exports = f"the `exports` of {snippet.step}"
            if what == "ended":
                if command != "0":
                    yield f"{exports} ended with status {command}; add `|| true` if that is as meant"
            elif what == "1" and last_file == file and _SOURCE.match(command):
                hint = "correct the path, or add `|| true` if the file may be missing"
                raise StepFailure(f"{exports} cannot read the file of `{command}`", hint)
            elif (what == _NOT_FOUND and last_file in (file, "environment", "main")) or (
                what == "unknown" and _is_lost_in_pipe(snippet.script.split("\n")[int(line) - 1 :][:1])
            ):
                hint = "name the program under that step's `tools`, or add `|| true` if it may be missing"
                raise StepFailure(f"{exports} run an unknown command: `{command}`", hint)

    def variables(self, own: Mapping[str, str]) -> dict[str, str] | None:
        """None if a snippet ended the shell.

        The step's `own` variables win, unless a snippet only added to them, as to a search path.
        """
        if not self._report.exists():
            return None
        entries = os.fsdecode(self._report.read_bytes()).split("\0")
        self._report.unlink()
        pairs = (entry.partition("=") for entry in entries if entry)
        variables = {name: value for name, _, value in pairs if name not in _OF_THE_SHELL}
        return variables | {
            name: value
            for name, value in own.items()
            if not value or f":{value}:" not in f":{variables.get(name)}:"
        }


def _is_lost_in_pipe(lines: list[str]) -> bool:
    """bash reports only a pipeline's last command, so for the others the line itself has to tell."""
    return any("|" in line and not _HANDLED.search(line) for line in lines)
