"""conda-forge's real GROMACS, llama.cpp and UMF."""

import pytest

from library.upstream import medians, write_workflow


@pytest.mark.toolchain
@pytest.mark.programs("c++")
def test_the_cpu_preset_measures_the_real_programs(toolchain_project):
    write_workflow(toolchain_project, {"s": {"uses": "flow:suites/preset", "with": {"preset": "cpu"}}})

    found = medians(toolchain_project.run())

    pools = [
        "glibc/size:64",
        *(f"{kind}_pool/size:{size}" for kind in ("disjoint", "scalable") for size in (64, 4096)),
    ]
    assert {key: (unit, better) for key, (_, unit, better) in found.items()} == {
        ("s/gromacs/cpu[method=pme]", "performance"): ("ns/day", "higher"),
        ("s/gromacs/cpu[method=rf]", "performance"): ("ns/day", "higher"),
        ("s/llama/cpu", "pp128"): ("token/s", "higher"),
        ("s/llama/cpu", "tg32"): ("token/s", "higher"),
    } | {(f"s/umf/cpu/{pool}", "time"): ("ns", "lower") for pool in pools}
    assert all(median > 0 for median, _, _ in found.values())
