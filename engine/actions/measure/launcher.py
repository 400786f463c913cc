"""A small process that starts commands, and says what each one cost. It imports nothing of flow.

Requests and answers are lines of JSON on standard input and output. It also runs users' regexes, since
`re` can be stopped only with its process, or on the main thread.

Linux counts the memory of the process that calls `exec` into the peak of the program that it becomes,
so no child of Python seems smaller than Python. Here a `sh` forks a subshell, which is tiny, and which
waits. This process adopts it, reads the clock, and lets it `exec` the command. As the adopter of all
orphans it also accounts for, and ends, whatever the command leaves behind.
"""

import ctypes
import json
import os
import re
import signal
import sys
import time
from typing import Any

_PR_SET_CHILD_SUBREAPER = 36
_SET_MEMPOLICY = {"x86_64": 238, "aarch64": 237, "riscv64": 237, "ppc64le": 261}
_MPOL_BIND = 2
_WAIT_THEN_EXEC = (
    "(read -r flow_pid flow_rest </proc/self/stat; echo $flow_pid >&3; read -r flow_rest <&4 &&"
    ' exec "$@" 3>&- 4<&-); :'
)

_libc = ctypes.CDLL(None, use_errno=True)


def main() -> None:
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # The subshell needs descriptors 3 and 4, so keep the pipes from landing there.
    os.dup2(2, 3, inheritable=False)
    os.dup2(2, 4, inheritable=False)
    for line in sys.stdin:
        print(json.dumps(_answer(json.loads(line))), flush=True)


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    """An empty request ends whatever has been left running."""
    if not request:
        return {"cpu": _cpu(_end_children(set()))}
    if "regex" in request:
        matches = re.finditer(request["regex"], request["text"], request["flags"])
        return {"matches": [match.groups("") for match in matches]}
    try:
        return _run(request)
    except OSError as error:
        return {"error": f"{error.filename}: {error.strerror}" if error.filename else str(error)}
    except ValueError as error:
        return {"error": str(error)}


def _run(request: dict[str, Any]) -> dict[str, Any]:
    earlier = _children()
    child, release = _prepare(request)
    if request["cpus"]:
        os.sched_setaffinity(child, request["cpus"])
    # The id of a process's CPU clock, as clock_getcpuclockid(3) makes it.
    cpu_before = time.clock_gettime(~child << 3 | 2)
    busy_before = _busy()
    began = time.perf_counter()
    os.write(release, b"\n")
    _, status, usage = os.wait4(child, 0)
    wall = time.perf_counter() - began
    busy = _busy() - busy_before
    os.close(release)
    usages = [usage] if request["leave_running"] else [usage, *_end_children(earlier)]
    return {
        "status": os.waitstatus_to_exitcode(status),
        "wall": round(wall, 9),
        "cpu": round(max(0.0, _cpu(usages) - cpu_before), 6),
        "max_rss": max(used.ru_maxrss for used in usages) * 1024,
        "busy": busy,
    }


def _cpu(usages: list[Any]) -> float:
    return sum(float(used.ru_utime + used.ru_stime) for used in usages)


def _prepare(request: dict[str, Any]) -> tuple[int, int]:
    """A child that is about to become the command, and the pipe that lets it."""
    ready, says_ready = os.pipe()
    waits, release = os.pipe()
    writing = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    try:
        os.chdir(request["cwd"])
        _bind_memory(request["node"])
        shell = os.posix_spawn(
            request["shell"],
            ["sh", "-c", _WAIT_THEN_EXEC, "sh", *request["argv"]],
            # Its own environment holds the mark by which flow finds a step's processes.
            request["env"] | {name: os.environ[name] for name in request["inherit"]},
            file_actions=[
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_OPEN, 1, request["stdout"], writing, 0o666),
                (os.POSIX_SPAWN_OPEN, 2, request["stderr"], writing, 0o666),
                (os.POSIX_SPAWN_DUP2, says_ready, 3),
                (os.POSIX_SPAWN_DUP2, waits, 4),
            ],
            # A script that signals its whole group must not reach this process.
            setpgroup=0,
            # Python ignores these, and its children would too.
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
        )
    finally:
        os.close(says_ready)
        os.close(waits)
    with open(ready, "rb") as pipe:
        child = pipe.readline().strip()
    os.kill(shell, signal.SIGKILL)
    os.waitpid(shell, 0)
    if not child:
        os.close(release)
        raise OSError(f"{request['shell']} does not start in the benchmark's environment")
    return int(child), release


def _bind_memory(node: int | None) -> None:
    """Children inherit the policy."""
    call = _SET_MEMPOLICY.get(os.uname().machine)
    if node is None:
        if call:
            _libc.syscall(call, 0, None, 0)
        return
    mask = (1 << node).to_bytes(node // 64 * 8 + 16, sys.byteorder)
    if call is None or _libc.syscall(call, _MPOL_BIND, mask, ctypes.c_ulong(node + 2)):
        cause = os.strerror(ctypes.get_errno()) if call else "not supported on this architecture"
        raise OSError(f"memory cannot be bound to node {node}: {cause}")


def _busy() -> float:
    """Seconds that all CPUs have worked, or lost to the hypervisor."""
    with open("/proc/stat", "rb") as file:
        user, nice, system, _idle, _waiting, _irq, _softirq, stolen = map(int, file.readline().split()[1:9])
    return (user + nice + system + stolen) / os.sysconf("SC_CLK_TCK")


def _children() -> set[int]:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return set()
    return {int(name) for name in os.listdir("/proc") if name.isdigit() and _parent(name) == os.getpid()}


def _parent(pid: str) -> int:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            return int(file.read().rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return 0


def _end_children(spared: set[int]) -> list[Any]:
    """What they used. Each one's own children are adopted in turn, so none escapes."""
    usages = []
    while children := _children() - spared:
        for child in children:
            try:
                os.kill(child, signal.SIGKILL)
            except PermissionError:
                spared.add(child)
            else:
                usages.append(os.wait4(child, 0)[2])
    return usages


if __name__ == "__main__":
    main()
