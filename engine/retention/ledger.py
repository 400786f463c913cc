"""What each run holds and needs, remembered so that retention need not read every record after every run."""

import os
from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct

from engine import derived
from engine.results.captures import unlisted_captures
from engine.results.folder import Results
from engine.results.records import RunHead
from engine.retention.marks import marks, users_file, users_log
from engine.retention.ownership import Owner
from engine.retention.sizes import size_of

Line = tuple[str, str, str]
"""A workflow, a label and a kind of host: the runs that are counted together."""

_FILE = "retention-2"


class Trace(Struct, array_like=True, gc=False):
    """A capture, as far as its files are still there."""

    step: str
    subject: str
    tracer: str
    files: list[str]
    size: int


class Holdings(Struct, array_like=True, omit_defaults=True, gc=False):
    stamp: tuple[int, int]
    """When the run's folder, and its record, last changed."""
    size: int
    """Without its logs and traces."""
    logs: int | None
    """Their size, if it has any."""
    owner: Owner
    pinned: bool = False
    accepted: bool = False
    imported: bool = False
    selection: str = ""
    """Which steps it picked. Empty for the whole workflow."""
    relies_on: msgspec.Raw = msgspec.Raw()
    """Left encoded, since that of an old run is long and is never needed."""
    traces: tuple[Trace, ...] = ()
    users_file: str = ""
    """One that flow did not write."""
    users_log: str = ""

    def baseline(self) -> list[str]:
        return msgspec.msgpack.decode(self.relies_on, type=list[str])


Ledger = Mapping[str, Holdings]


def read_ledger(results: Results, heads: Sequence[RunHead], *, afresh: bool) -> dict[str, Holdings]:
    """By run. One that has gone, or cannot be read, is left out. `afresh` trusts and writes no index."""
    known: dict[str, Holdings] = {}
    if not afresh:
        known = derived.read(results.index / _FILE, msgspec.msgpack.Decoder(dict[str, Holdings])) or {}
    ledger, runs, changed = {}, str(results.runs), False
    for head in heads:
        with results.skipping_damaged(head.id):
            stamp = os.stat(f"{runs}/{head.id}").st_mtime_ns, head.stamp[1]
            holdings = known.get(head.id)
            if holdings is None or holdings.stamp != stamp:
                holdings, changed = _look(results, head.id, stamp), True
            ledger[head.id] = holdings
    if changed and not afresh:
        derived.write(results.index / _FILE, ledger)
    return ledger


def line_of(head: RunHead) -> Line:
    return head.workflow, head.label, head.host


def _look(results: Results, run_id: str, stamp: tuple[int, int]) -> Holdings:
    run, folder = results.load(run_id), f"{results.runs}/{run_id}"
    logs = size_of(f"{folder}/logs") if os.path.lexists(f"{folder}/logs") else None
    unlisted = unlisted_captures(results, run)
    # These can grow without a change to the run's folder, so no stamp may vouch for them.
    if run.status == "running" or unlisted:
        stamp = 0, 0
    traces = []
    for capture in (*run.captures, *unlisted):
        if files := [name for name in capture.files if is_trace_file(results, run_id, name)]:
            size = size_of(*(f"{results.root}/{name}" for name in files))
            traces.append(Trace(capture.step, capture.subject, capture.tracer, files, size))
    return Holdings(
        stamp,
        max(0, size_of(folder) - (logs or 0)),
        logs,
        Owner.of(run),
        *marks(folder),
        imported=run.source.startswith("import:"),
        selection=repr(run.targets) if run.partial else "",
        relies_on=msgspec.Raw(msgspec.msgpack.encode(run.relies_on)),
        traces=tuple(traces),
        users_file=users_file(folder),
        users_log=users_log(folder),
    )


def is_trace_file(results: Results, run_id: str, name: str) -> bool:
    """A record may come from anywhere, so what it lists counts only if that is a file within `traces/`.

    A benchmark's folder may be a link to anywhere. There, a name must also start with the run's time.
    """
    path = f"{results.root}/{name}"
    if not os.path.lexists(path) or (os.path.isdir(path) and not os.path.islink(path)):
        return False
    tops = [str(results.traces)]
    match name.split("/"):
        case ["traces", benchmark, first, *_] if not benchmark.startswith("."):
            if first.lstrip(".").startswith(f"{run_id.rpartition('_')[0]}_"):
                tops.append(f"{results.traces}/{benchmark}")
    folder = f"{os.path.realpath(os.path.dirname(path))}/"
    return folder.startswith(tuple(f"{os.path.realpath(top)}/" for top in tops))
