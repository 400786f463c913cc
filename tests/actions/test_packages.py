"""The `packages` action, against conda-forge."""

import json
import shutil

import pytest

pytestmark = pytest.mark.toolchain

WORKFLOW = """
    params: {spec: ninja}
    steps:
      tools: {packages: ["${{ params.spec }}"]}
      use: {activate: [tools], run: 'command -v ninja; ninja --version > ${{ out }}/version'}
"""


def test_the_solved_list_outlives_the_cache_and_an_altered_environment_is_repaired(project):
    project.workflow(WORKFLOW)
    first = project.run()
    out = first.step("tools").out
    assert first.step("use").log.read_text() == f"{out}/bin/ninja\n"
    [ninja] = [package for package in first.step("tools").pinned["packages"] if package["name"] == "ninja"]
    assert first.read("use", "version").startswith(ninja["version"])
    assert not project.run("--offline").ran

    with (out / "bin/ninja").open("r+b") as program:
        program.write(b"damage")
    repaired = project.run()
    assert repaired.step("tools").why == ["its cached output was altered"]
    assert (repaired.step("tools").out / "bin/ninja").read_bytes().startswith(b"\x7fELF")

    # As if it had been solved when there was less to have.
    [file] = (project.results / "packages").iterdir()
    solution = json.loads(file.read_text())
    file.write_text(json.dumps(solution | {"packages": [ninja]}))
    shutil.rmtree(project.home)
    assert project.run("tools").step("tools").pinned["packages"] == [ninja]
    assert project.run("tools", "--refresh").step("tools").pinned["packages"] == solution["packages"]


@pytest.mark.parametrize(
    ("spec", "error"),
    [
        ("ninja=0.0.1", "cannot solve"),
        ("ninja[oops", "cannot read the spec"),
        ("other::ninja", "conda-forge alone"),
    ],
)
def test_a_spec_that_cannot_be_met_fails_with_the_cause(project, spec, error):
    project.workflow(WORKFLOW)
    assert error in project.run(f"-pspec={spec}", status=1).step("tools").error
