"""What makes this machine noisy, and how to quieten it."""

import os
from pathlib import Path
from typing import NamedTuple

from engine.measure import machine


class Check(NamedTuple):
    name: str
    ok: bool | None
    """None where the host does not tell."""
    detail: str
    remedy: str = ""


_HIDDEN = "not shown by this host, as is usual in a virtual machine"
_CPUS = "/sys/devices/system/cpu"


def checks(root: Path = machine.SYS) -> list[Check]:
    found = machine.settings(root)
    intel = (root / "devices/system/cpu/intel_pstate/no_turbo").exists()
    no_turbo = (
        f"echo 1 | sudo tee {_CPUS}/intel_pstate/no_turbo"
        if intel
        else f"echo 0 | sudo tee {_CPUS}/cpufreq/boost"
    )

    def setting(name: str, key: str, quiet: str, remedy: str) -> Check:
        if key not in found:
            return Check(name, None, _HIDDEN)
        return Check(name, True, quiet) if found[key] == quiet else Check(name, False, found[key], remedy)

    load = os.getloadavg()[0]
    idle = load < busy_cpus()
    isolated = found.get("isolated_cpus")
    isolate = "for steady short benchmarks, boot with isolcpus=LIST and write `pin: auto`"
    return [
        setting("CPU governor", "governor", "performance", "sudo cpupower frequency-set -g performance"),
        setting("turbo", "turbo", "off", no_turbo),
        setting("SMT", "smt", "off", f"echo off | sudo tee {_CPUS}/smt/control"),
        Check("isolated CPUs", True, isolated) if isolated else Check("isolated CPUs", None, "none", isolate),
        Check(
            "load", idle, f"{load:.2f} over the last minute", "" if idle else "stop what `top` shows at work"
        ),
        *([Check("power", False, "on battery", "plug it in")] if "power" in found else []),
    ]


def busy_cpus() -> float:
    """How many CPUs' worth of other work makes this machine a noisy one."""
    return max(0.5, 0.05 * (os.cpu_count() or 1))


def noise(found: dict[str, str], others: float) -> list[str]:
    """Warnings for a benchmark beside which `others` CPUs were busy. `found` is the machine's settings."""
    causes = []
    if others >= busy_cpus():
        causes.append("other processes were busy beside it")
    if found.get("governor", "performance") != "performance":
        causes.append(f"the CPU governor is {found['governor']}")
    if "power" in found:
        causes.append("it runs on battery")
    return [f"the machine is noisy: {cause} (`flow doctor` says how to quieten it)" for cause in causes]
