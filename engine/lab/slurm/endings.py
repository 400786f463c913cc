"""What a job's end means for its steps, from Slurm's last word and the job's own."""

from typing import Literal

from msgspec import Struct

from engine.lab.slurm.mailbox import Result

_LOST = {
    "NODE_FAIL": "lost its node",
    "BOOT_FAIL": "lost its node",
    "PREEMPTED": "was preempted",
    "": "is no longer known to Slurm, and left no result",
}
_OVER_MEMORY = "exceeded memory limit"
"""What Slurm prints where it polls a job's memory, since then the state does not tell."""


class Mishap(Struct):
    """Why the job's own result, if it has one, does not count."""

    status: Literal["failed", "cancelled"]
    what: str
    hint: str = ""
    is_worth_retrying: bool = False


def judge(state: str, result: Result | None, output: list[str]) -> Mishap | None:
    """`state` is empty if Slurm cannot tell."""
    if state == "OUT_OF_MEMORY" or any(_OVER_MEMORY in line.lower() for line in output):
        return Mishap("failed", "ran out of memory", "ask for more with `memory`")
    if state in ("TIMEOUT", "DEADLINE"):
        return Mishap("failed", "timed out", "its limit is the step's `timeout`, or else the partition's")
    if state == "CANCELLED":
        return Mishap("cancelled", "was cancelled")
    if state in ("COMPLETED", "FAILED", "") and result and not result.was_signalled:
        if state == "FAILED" and result.succeeded:
            return Mishap("failed", "ended as FAILED after its steps had succeeded")
        return None
    if state in _LOST:
        return Mishap("failed", _LOST[state], is_worth_retrying=True)
    if result:
        return Mishap("failed", "was stopped by a signal")
    hint = "the nodes need flow, the cache and the results at the same paths: try `flow doctor --slurm`"
    return Mishap("failed", f"ended as {state} and left no result", hint)
