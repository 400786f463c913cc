"""Leases: how a run holds what it uses against collection.

A run appends each name to its own locked file before it looks at the thing. Collection reads the files
whose lock is still held, and removes only what none of them names. One more lock keeps the two apart.

A Slurm job can outlive its run, so it has a lease of its own, `OWNER.JOB`, and a folder `jobs/OWNER.JOB`.
That lease counts while its owner lives, and after that until Slurm reports the job's end.
"""

import fcntl
import os
import re
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from engine import log
from engine.files import remove_tree
from engine.permissions import is_locked, make_shared_folder, try_lock
from engine.store.locks import open_lock

EndedJobs = Callable[[set[str]], set[str]]
"""Says which of these jobs are known to have ended. A job goes by the name of its lease."""

_GUARD = ".guard"
_LEASE_NAME = re.compile(r"[0-9a-f]{16}(\.[0-9a-f]{8})?")


def _create(path: Path) -> int:
    """Every user's collection has to read the file, whatever the umask."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
    with log.ignoring(OSError, while_="opening a lease to all users"):
        os.fchmod(descriptor, 0o644)
    log.debug("lease taken", lease=path.name)
    return descriptor


def _remove(path: Path) -> None:
    with log.ignoring(OSError, while_="releasing a lease"):
        path.unlink()
        log.debug("lease released", lease=path.name)


class Lease:
    def __init__(self, folder: Path) -> None:
        self.path = folder / os.urandom(8).hex()
        self._held: set[str] = set()
        self._threads = threading.Lock()
        self._guard = open_lock(folder / _GUARD)
        fcntl.flock(self._guard, fcntl.LOCK_SH)
        try:
            self._file = _create(self.path)
            fcntl.flock(self._file, fcntl.LOCK_EX)
        finally:
            fcntl.flock(self._guard, fcntl.LOCK_UN)

    def hold(self, *names: str) -> None:
        if self._held.issuperset(names):
            return
        with self._threads:
            fcntl.flock(self._guard, fcntl.LOCK_SH)
            try:
                lines = "\n".join([*names, ""]).encode()
                while lines:
                    lines = lines[os.write(self._file, lines) :]
            finally:
                fcntl.flock(self._guard, fcntl.LOCK_UN)
            self._held.update(names)

    def release(self) -> None:
        _remove(self.path)
        os.close(self._file)
        os.close(self._guard)


class JobLease:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.job_folder = path.parent.parent / "jobs" / path.name

    @classmethod
    def create(cls, owner: Lease) -> "JobLease":
        lease = cls(Path(f"{owner.path}.{os.urandom(4).hex()}"))
        os.close(_create(lease.path))
        make_shared_folder(lease.job_folder.parent)
        lease.job_folder.mkdir(0o700)
        return lease

    def hold(self, names: Iterable[str]) -> None:
        """The run calls it before the job starts, and the job after that: they never write at once."""
        with open(open_lock(self.path.parent / _GUARD)) as guard:
            fcntl.flock(guard, fcntl.LOCK_SH)
            with open(os.open(self.path, os.O_WRONLY | os.O_APPEND), "w") as file:
                file.writelines(f"{name}\n" for name in names)

    def release(self) -> None:
        with log.ignoring(OSError, while_="removing a job's folder"):
            remove_tree(self.job_folder)
        _remove(self.path)


def _names(folder: Path) -> list[str]:
    try:
        return [name for name in os.listdir(folder) if _LEASE_NAME.fullmatch(name)]
    except FileNotFoundError:
        return []


def orphans(folder: Path) -> list[JobLease]:
    """The leases of jobs whose run is gone."""
    jobs = [name for name in _names(folder) if "." in name]
    alive = {owner for owner in {name.partition(".")[0] for name in jobs} if is_locked(folder / owner)}
    return [JobLease(folder / name) for name in jobs if name.partition(".")[0] not in alive]


def _ended_orphans(folder: Path, ended_jobs: EndedJobs) -> set[str]:
    names = {lease.path.name for lease in orphans(folder)}
    return ended_jobs(names) if names else set()


def _read(folder: Path, ended: Collection[str]) -> Iterator[tuple[Path, list[str] | None]]:
    """Each lease with the names that it holds, or None if its run has died or its job has ended."""
    for name in _names(folder):
        with suppress(FileNotFoundError), open(folder / name) as lease:
            is_over = name in ended if "." in name else try_lock(lease.fileno(), fcntl.LOCK_SH)
            yield folder / name, None if is_over else lease.read().split()


def held(folder: Path, ended_jobs: EndedJobs) -> set[str]:
    return {name for _, names in _read(folder, _ended_orphans(folder, ended_jobs)) for name in names or ()}


def any_abandoned(folder: Path, ended_jobs: EndedJobs) -> bool:
    """Whether a run was killed, and so may have left garbage."""
    return any(names is None for _, names in _read(folder, _ended_orphans(folder, ended_jobs)))


@contextmanager
def frozen(folder: Path, ended_jobs: EndedJobs) -> Iterator[set[str]]:
    """Yields what is held. Within the block, no run can hold anything more."""
    # Asked first, so that a slow controller holds up no run.
    ended = _ended_orphans(folder, ended_jobs)
    with open(open_lock(folder / _GUARD)) as guard:
        fcntl.flock(guard, fcntl.LOCK_EX)
        leases = list(_read(folder, ended))
        for path, names in leases:
            if names is not None:
                log.debug("lease in force", lease=path.name, names=len(names))
                continue
            log.info("lease abandoned", lease=path.name)
            if path.name in ended:
                JobLease(path).release()
            else:
                path.unlink(missing_ok=True)
        yield {name for _, names in leases for name in names or ()}
