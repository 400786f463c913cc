"""What this host can do, for `flow doctor`. Each check looks or tries, and changes nothing."""

import os
import platform
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from engine import __version__, host, log
from engine.actions.measure import tracer_checks, tracers
from engine.lab import doctor as lab_doctor
from engine.measure import machine
from engine.measure.machine import Check
from engine.plan.params import Given
from engine.quantities import counted, format_size
from engine.results.folder import Results
from engine.session.planning import Request, open_planner
from engine.store.cache import default_home
from engine.store.locks import machine_lock_path

_LEAST_ROOM = 5 * 10**9
"""About what a toolchain takes."""

_PROGRAMS = {
    "git": "`git` steps need it",
    "perf": "flow:perf installs one for the tracers that need it",
    "sbatch": "only --executor slurm needs it",
}


def examine(results: Results, sbatch: Sequence[str] | None) -> tuple[dict[str, list[Check]], list[Check]]:
    """Gives the checks by section, and those whose failure stops every run.

    Unless `sbatch` is None, a job with those options looks at the shared folders from a node.
    """
    home = default_home()
    essential = _essential_checks(home, results)
    shared = lab_doctor.checks(home, results.root, sbatch)
    sections = {
        "Host": _host_checks(),
        "Running": [*essential, *_storage_checks(home, results)],
        "Programs": _program_checks(),
        "Tracing": _tracing_checks(results),
        "Quiet measurements": machine.checks(),
        "Shared file system": shared,
    }
    required = essential if sbatch is None else [*essential, *shared]
    return sections, [check for check in required if check.ok is False]


def _host_checks() -> list[Check]:
    cpus = (
        f"{host.usable_cpus()} of {os.cpu_count()} usable, with {format_size(host.usable_memory())} of memory"
    )
    return [
        Check("flow", True, f"{__version__}, on Python {platform.python_version()}"),
        Check("platform", True, host.platform()),
        Check("kind of host", True, host.kind()),
        Check("CPUs", True, cpus),
        _gpus(),
    ]


def _gpus() -> Check:
    if not host.gpus():
        return Check("GPUs", None, "none: SYCL runs on the CPU")
    names = ", ".join(host.gpus())
    if any(os.access(node, os.R_OK | os.W_OK) for node in Path("/dev/dri").glob("renderD*")):
        return Check("GPUs", True, names)
    remedy = "join the group that owns /dev/dri/renderD*, or give a container --device /dev/dri"
    return Check("GPUs", False, f"{names}: no access", remedy)


def _essential_checks(home: Path, results: Results) -> list[Check]:
    """No run can work if one of these fails."""
    lock = Path(machine_lock_path())
    can_lock = os.access(lock, os.R_OK) if os.path.exists(lock) else _can_write(lock.parent)
    bash = _version(host.bash())
    return [
        Check("bash", bool(bash), bash or "not found", "" if bash else "install bash"),
        _writable("cache", home, "set $FLOW_HOME to a folder that you can write"),
        _writable("results", results.root, "name a folder that you can write with --results"),
        Check(
            "machine lock", can_lock, str(lock), "" if can_lock else "set $FLOW_MACHINE_LOCK to another file"
        ),
    ]


def _nearest(path: Path) -> Path:
    return next(above for above in (path, *path.parents) if os.path.exists(above))


def _can_write(folder: Path) -> bool:
    return _nearest(folder).is_dir() and os.access(_nearest(folder), os.W_OK | os.X_OK)


def _writable(name: str, folder: Path, remedy: str) -> Check:
    if _can_write(folder):
        return Check(name, True, str(folder))
    return Check(name, False, f"{folder} cannot be written", remedy)


def _storage_checks(home: Path, results: Results) -> list[Check]:
    checks = []
    for name, folder in (("room for the cache", home), ("room for results", results.root)):
        free = shutil.disk_usage(_nearest(folder)).free
        remedy = "`flow cache list` and `flow gc --dry-run` show what takes it" if free < _LEAST_ROOM else ""
        checks.append(Check(name, not remedy, f"{format_size(free)} free", remedy))
    with log.ignoring(OSError, while_="counting the runs"):
        detail = counted(len(results.heads()), "run")
        problem = next((error.problem for error in results.damaged.values()), "")
        detail += f", and {len(results.damaged):,} unreadable" if problem else ""
        checks.append(Check("history", not problem, detail, problem))
    return checks


def _program_checks() -> list[Check]:
    found = {name: _version(name) for name in _PROGRAMS}
    return [
        Check(name, True, version) if version else Check(name, None, f"not found: {_PROGRAMS[name]}")
        for name, version in found.items()
    ]


def _version(program: str) -> str:
    with log.ignoring(OSError, subprocess.SubprocessError, while_=f"asking {program} for its version"):
        output = subprocess.check_output(
            [program, "--version"], stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=10
        )
        return output.decode(errors="replace").partition("\n")[0]
    # Some cannot tell without a configuration.
    return shutil.which(program) or ""


def _tracer_checks(results: Results) -> Iterator[Check]:
    """Yields what a run would find out about each tracer of the library that has a `check`."""
    request = Request(workflow="flow:recipes/profile", results=results, params=[Given("command", "true")])
    planner = open_planner(request, read_only=True)
    for tracer in tracers.choose(planner, None, tracers.bundled()).tracers:
        if "check" not in tracer.step.blocks["tracer"]:
            continue
        name = f"{tracer.name} tracer"
        if unmet := next(tracer_checks.unmet_needs(planner, tracer, set()), None):
            yield Check(name, False, "cannot trace here", unmet)
        elif not (trial := tracer_checks.try_ahead(tracer, tracer.defaults)):
            yield Check(name, None, "not tried, since a run has to install its program first")
        elif trial.passed:
            yield Check(name, True, trial.said)
        else:
            yield Check(name, False, "cannot trace here", trial.said)


def _tracing_checks(results: Results) -> list[Check]:
    paranoid = host.sysctl("kernel.perf_event_paranoid")
    allowed = host.allows_perf_events()
    remedy = "sudo sysctl kernel.perf_event_paranoid=2; a container also needs --cap-add PERFMON"
    detail = f"{'allowed' if allowed else 'refused'}, with perf_event_paranoid {paranoid}"
    units = sorted(path.name for path in Path("/sys/bus/event_source/devices").glob("*"))
    cores = [name for name in units if name.startswith(("cpu", "armv"))]
    checks = [
        Check("perf events", allowed, detail, "" if allowed else remedy),
        *_tracer_checks(results),
        Check("hardware counters", True, ", ".join(cores))
        if cores
        else Check("hardware counters", None, "none, as in most virtual machines: perf has only its clocks"),
    ]
    for setting in ("dev.i915.perf_stream_paranoid", "dev.xe.observation_paranoid"):
        if (value := host.sysctl(setting)) is not None:
            is_open = value == 0 or os.geteuid() == 0
            remedy = "" if is_open else f"sudo sysctl {setting}=0"
            checks.append(Check("GPU metrics", is_open, f"{setting} is {value}", remedy))
    return checks
