"""Whether the cache and the results lie on a file system that Slurm's nodes can share."""

import fcntl
import os
import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec

from engine import host
from engine.errors import FlowError, as_flow_error
from engine.execute.context import flow_command
from engine.lab.connect import file_delay
from engine.lab.slurm import commands, probe, requests
from engine.lab.slurm.controller import Controller, Ticket
from engine.lab.slurm.mailbox import OUTPUT, await_file
from engine.measure.machine import Check
from engine.quantities import spell_duration
from engine.results.logs import tail
from engine.store.cache import Cache
from engine.store.leases import JobLease, Lease

_QUEUE_SECONDS = 300
_CLOCK_SECONDS = 1.0
_LOCK_REMEDY = "mount NFS without nolock and local_lock, and Lustre with flock"
_SHARE_REMEDY = "put it on a file system that every node mounts at the same path"


def checks(home: Path, results: Path, sbatch_options: Sequence[str] | None = None) -> list[Check]:
    """With `sbatch_options`, even none, a job also tries both folders from a node."""
    folders = {"cache": home, "results": results}
    mounts = Path("/proc/self/mounts").read_text(errors="replace")
    found = [_from_here(name, _nearest_existing(folder), mounts) for name, folder in folders.items()]
    if sbatch_options is not None:
        options = requests.read_block({"options": list(sbatch_options)}).options
        try:
            found += _from_a_node(folders, options)
        except (FlowError, OSError) as error:
            problem, hint = as_flow_error(error).args
            found.append(Check("probe job", False, problem, hint))
    return found


def _nearest_existing(folder: Path) -> Path:
    folder = folder.resolve()
    return next(above for above in (folder, *folder.parents) if above.exists())


def mount_of(folder: Path, mounts: str) -> tuple[str, list[str]]:
    """Returns the kind of file system that holds the folder, and its options."""
    found: tuple[str, list[str]] = ("unknown", [])
    longest = 0
    for _, escaped, kind, options, *_ in map(str.split, mounts.splitlines()):
        point = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), escaped)
        if folder.is_relative_to(point) and len(point) >= longest:
            found, longest = (kind, options.split(",")), len(point)
    return found


def keeps_locks_local(kind: str, options: Sequence[str]) -> bool:
    if kind == "lustre":
        return "flock" not in options
    return kind.startswith("nfs") and not {"nolock", "local_lock=flock", "local_lock=all"}.isdisjoint(options)


def _from_here(name: str, folder: Path, mounts: str) -> Check:
    kind, options = mount_of(folder, mounts)
    title = f"{name} file system"
    if keeps_locks_local(kind, options):
        return Check(title, False, f"{kind}, mounted so that other hosts do not see its locks", _LOCK_REMEDY)
    try:
        with tempfile.TemporaryDirectory(prefix=".doctor-", dir=folder) as trial:
            os.symlink("lock", f"{trial}/link")
            with open(f"{trial}/link", "ab") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not probe.is_locked(f"{trial}/lock"):
                    return Check(title, False, f"{kind}, on which a lock can be taken twice", _LOCK_REMEDY)
    except OSError as error:
        return Check(title, False, f"{kind}: {error.strerror}", "it must be writable, with links and flock")
    return Check(title, True, f"{kind}, with links and locks")


def _from_a_node(folders: dict[str, Path], options: list[str]) -> list[Check]:
    # Unlike a run, it does not wait for a controller that is away.
    commands.statuses()
    patience, cache = file_delay(), Cache(folders["cache"])
    with ExitStack() as held:
        cache.open()
        held.callback(cache.close)
        locked = []
        for folder in folders.values():
            folder.mkdir(parents=True, exist_ok=True)
            file = held.enter_context(tempfile.NamedTemporaryFile(prefix=".doctor-", dir=folder))
            fcntl.flock(file, fcntl.LOCK_EX)
            locked.append(file.name)
        owner = Lease(cache.root / "leases")
        held.callback(owner.release)
        lease = JobLease.create(owner)
        held.callback(lease.release)
        controller = held.enter_context(closing(Controller(os.environ, lambda _text: None, bool)))
        ticket = held.enter_context(controller.ticket(lease.job_folder))
        command = [*flow_command(probe.__name__), str(ticket.folder), str(patience), *locked]
        controller.submit(ticket, ["--job-name=flow:doctor", "--time=10", *options], command)
        try:
            findings = _findings(controller, ticket, patience)
        except BaseException:
            commands.cancel([ticket.id])
            raise
        offset = max(findings.clock_offset, probe.clock_offset(ticket.folder))
        return list(_judged(ticket, findings, list(folders), patience, offset))


def _findings(controller: Controller, ticket: Ticket, patience: float) -> probe.ProbeFindings:
    deadline = time.monotonic() + _QUEUE_SECONDS
    while not await_file(ticket.folder / probe.CALL, 0.5) and not ticket.is_over:
        if time.monotonic() > deadline:
            raise FlowError(
                f"job {ticket.id} got no node within {spell_duration(_QUEUE_SECONDS)}",
                "pick a free partition with --sbatch=--partition=NAME",
            )
    (ticket.folder / probe.ANSWER).touch()
    while not (ticket.is_over or controller.is_lost):
        controller.ask_soon()
        time.sleep(0.1)
    completed = ticket.status and ticket.status.state == "COMPLETED"
    if not await_file(ticket.folder / probe.FINDINGS, patience if completed else 0):
        said = "".join(f": {line}" for line in tail(ticket.folder / OUTPUT, 1))
        raise FlowError(
            f"job {ticket.id} left no result{said}", "the nodes need flow and the cache at the same paths"
        )
    return msgspec.json.decode((ticket.folder / probe.FINDINGS).read_bytes(), type=probe.ProbeFindings)


def _judged(
    ticket: Ticket, findings: probe.ProbeFindings, names: list[str], patience: float, offset: float
) -> Iterator[Check]:
    def check(name: str, ok: bool, detail: str, remedy: str) -> Check:
        return Check(name, ok, detail, "" if ok else remedy)

    yield Check("probe job", True, f"job {ticket.id} ran flow on {ticket.status and ticket.status.node}")
    for name, holds in zip(names, findings.locks, strict=True):
        detail = {True: "seen, with its locks", False: "seen, but not its locks", None: "not seen"}[holds]
        yield check(
            f"{name} from a node", bool(holds), detail, _SHARE_REMEDY if holds is None else _LOCK_REMEDY
        )
    trip = findings.round_trip
    yield check(
        "file delay",
        trip is not None,
        f"over {spell_duration(patience)}" if trip is None else f"{trip:.1f}s there and back",
        "mount NFS with lookupcache=positive, or raise $FLOW_SLURM_FILE_DELAY",
    )
    yield check(
        "clocks", offset < _CLOCK_SECONDS, f"{offset:.1f}s from the file system's", "run NTP on every host"
    )
    yield check(
        "node's platform",
        findings.platform == host.platform(),
        findings.platform,
        f"submit from a host like the nodes: this one is {host.platform()}",
    )
