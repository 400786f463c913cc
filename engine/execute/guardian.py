"""Finds a step's processes, and, run as a program, ends all that are left when flow does, however it ends.

It imports nothing of flow, to start quickly. Standard input has `+PID` when a step's session begins and
`-PID` when it is over.
"""

import os
import sys

MARKER = "FLOW_STEP"
"""A variable that every process of a step inherits, even one that leaves its session."""

_SIGKILL = 9
_DRAIN_MILLISECONDS = 2000


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def _status(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat after the name, or none if the process is dead."""
    fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    # A zombie with threads is a process whose first thread alone has ended.
    return fields if fields and (fields[0] != b"Z" or fields[17] != b"1") else []


def is_alive(pid: int) -> bool:
    return bool(_status(pid))


def members(mark: str, sessions: set[int]) -> set[int]:
    """The living processes that carry the mark or are in the sessions, and their descendants."""
    found: list[int] = []
    children: dict[int, list[int]] = {}
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        if pid != os.getpid() and (fields := _status(pid)):
            children.setdefault(int(fields[1]), []).append(pid)
            if int(fields[3]) in sessions or mark.encode() in _read(f"/proc/{pid}/environ"):
                found.append(pid)
    for pid in found:
        found += children.pop(pid, ())
    return set(found)


def send(pids: set[int], signal: int) -> None:
    # Parents mostly come first then, so that a shell's trap fires before its child's death ends it.
    for pid in sorted(pids):
        try:  # noqa: SIM105
            os.kill(pid, signal)
        except OSError:
            pass


def kill_all(mark: str, sessions: set[int]) -> None:
    """Looks again after each round, since a process can fork while it is being found."""
    killed: set[int] = set()
    while remaining := members(mark, sessions) - killed:
        send(remaining, _SIGKILL)
        killed |= remaining


def _watch(mark: str) -> None:
    import select

    # It wakes when flow has ended, and otherwise seldom: two lines for each step would each cost a switch.
    hang_up = select.poll()
    hang_up.register(0, select.POLLHUP)
    os.set_blocking(0, False)
    sessions: set[int] = set()
    has_ended = False
    while not has_ended:
        has_ended = bool(hang_up.poll(_DRAIN_MILLISECONDS))
        for line in (sys.stdin.buffer.read() or b"").split():
            (sessions.add if line.startswith(b"+") else sessions.discard)(int(line[1:]))
    kill_all(mark, sessions)


if __name__ == "__main__":
    _watch(sys.argv[1])
