"""The Slurm jobs of runs that were killed. Slurm's commands are imported only if there is such a job."""

import os

from engine import host, log
from engine.errors import FlowError
from engine.execute.context import Context
from engine.quantities import counted
from engine.store import leases


def ended_jobs(names: set[str]) -> set[str]:
    """Those of the named jobs that have ended. None has, for a host that gets no answer from Slurm."""
    from engine.lab.slurm.commands import statuses

    with log.ignoring(FlowError, while_="asking Slurm about the jobs of a killed run"):
        return names - {name for name, job in statuses(of_all_users=True).items() if not job.has_ended}
    return set()


def cancel_orphans(context: Context) -> None:
    """Cancels those of this user. Their leases stay until collection sees that they have ended."""
    if not (orphans := leases.orphans(context.cache.root / "leases")):
        return
    from engine.lab.slurm import commands
    from engine.lab.slurm.mailbox import Mailbox

    names = set()
    for lease in orphans:
        with log.ignoring(FileNotFoundError, while_="withdrawing the job of a killed run"):
            if lease.path.stat().st_uid == os.getuid():
                Mailbox(lease.job_folder).withdraw()
                names.add(lease.path.name)
    # On a host that cannot reach Slurm, withdrawing their orders has to do.
    if not names or not host.which("squeue"):
        return
    try:
        running = [job.id for name, job in commands.statuses().items() if name in names and not job.has_ended]
        if ids := sorted(running, key=int):
            commands.cancel(ids)
            context.observer.warned(
                f"cancelled {counted(len(ids), 'Slurm job')} of a killed run: {' '.join(ids)}"
            )
    except FlowError as error:
        context.observer.warned(f"cannot cancel the Slurm jobs of a killed run: {error.problem}")
