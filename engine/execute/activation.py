"""Runs `exports` snippets in one shell, and finds out which variables they set and what went wrong in them.

A vendor's script seldom survives `set -e`, so the shell goes on after a failure. Traps note each one, and
those in a snippet's own lines are judged afterwards.
"""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from engine.errors import StepFailure
from engine.execute.products import Activation

_OF_THE_SHELL = ("_", "SHLVL", "PWD", "OLDPWD", "FLOW_STEP")
_NOT_FOUND = "127"
_SOURCE = re.compile(r"""(?:\w+=(?:"[^"]*"|'[^']*'|\S)* |builtin |command )*(?:source|\.)(?: |$)""")

# An event is five fields: what happened, the file, the line, the command, and who ran last. "own" tells a
# file that `source` could not read from one that ran and ended badly. DEBUG also fires within the other
# traps, for a command that it has seen. Other files get the shell's usual options, and may take the ERR trap.
_WATCH = r"""
flow_note='printf "%s\0" $? "${BASH_SOURCE-}" $LINENO "$BASH_COMMAND" $flow_last >>"$flow_events"'
flow_last=own flow_own= flow_other=
set -ET
trap "$flow_note" ERR
trap '[[ ${BASH_SOURCE-} != "$flow_snippet" ]] || { set -ET; trap "$flow_note" ERR; }' RETURN
trap 'flow_argument=$_
    if [[ ${BASH_SOURCE-} == "$flow_snippet" ]]; then
        set -ET
        [[ $BASH_COMMAND == "$flow_own" || $BASH_COMMAND == "$flow_other" ]] || flow_last=own
        flow_own=$BASH_COMMAND
    elif [[ ${BASH_SOURCE-} && ${FUNCNAME-} != command_not_found_handle ]]; then
        [[ $flow_last == other ]] || set +ET
        flow_last=other flow_other=$BASH_COMMAND
    fi
    : "$flow_argument"' DEBUG
command_not_found_handle() {
    printf '%s\0' unknown "${BASH_SOURCE[1]-}" "$BASH_LINENO" "$1" "${FUNCNAME[1]-}" >>"$flow_events"
    echo "$1: command not found" >&2
    return 127
}
source "$flow_snippet"
flow_status=$?
set +euET
trap - DEBUG ERR RETURN
[ $flow_status != 2 ] || "$BASH" -n "$flow_snippet" 2>/dev/null || flow_status=syntax
printf '%s\0' ended "$flow_snippet" 0 $flow_status "" >>"$flow_events"
"""
_REPORT = r"""
unset -f command_not_found_handle
unset flow_{argument,events,last,note,other,own,snippet,status}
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
            lines += [f"flow_snippet={shlex.quote(file)}", _WATCH]
        return "\n".join([*lines, f"{_REPORT} >{shlex.quote(str(self._report))}"])

    def check(self) -> Iterator[str]:
        """Raises for a missing file or an unknown command that a snippet does not handle. Yields warnings."""
        fields = iter(os.fsdecode(self._events.read_bytes()).split("\0"))
        for what, file, line, command, within in zip(*[fields] * 5, strict=False):
            if (snippet := self._snippets.get(file)) is None:
                continue
            exports = f"the `exports` of {snippet.step}"
            if what == "ended":
                if command == "syntax":
                    raise StepFailure(f"{exports} have a syntax error")
                if command != "0":
                    yield f"{exports} ended with status {command}; add `|| true` if that is as meant"
            elif what == "unknown":
                if within == "source" and _is_lost_in_pipe(command, snippet.script, int(line)):
                    raise _unknown_command(exports, command)
            elif within == "own" and _SOURCE.match(command):
                hint = "correct the path, or add `|| true` if the file may be missing"
                raise StepFailure(f"{exports} cannot read the file of `{command}`", hint)
            elif what == _NOT_FOUND and within == "own":
                raise _unknown_command(exports, command)

    def unfinished(self) -> str:
        """The step whose snippet ended the shell, if one did."""
        ended = self._events.read_bytes().split(b"\0")[::5].count(b"ended")
        return next((snippet.step for snippet in list(self._snippets.values())[ended:]), "an activated step")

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


def _unknown_command(exports: str, command: str) -> StepFailure:
    hint = "name the program under that step's `tools`, or add `|| true` if it may be missing"
    return StepFailure(f"{exports} run an unknown command: `{command}`", hint)


def _is_lost_in_pipe(command: str, script: str, line: int) -> bool:
    """bash reports only a pipeline's last command, so for the others the statement's text has to tell."""
    for statement in re.finditer(r"(?:\\\n|(?<=[&|])\s*\n|[^;\n])+", script):
        first, last = (script.count("\n", 0, end) + 1 for end in statement.span())
        before, found, after = statement[0].partition(command)
        if first <= line <= last and found:
            is_handled = re.match(r"\s*(?:if|elif|while|until)\s", before) or re.search(r"\|\||&&", after)
            return "|" in after and not is_handled
    return False
