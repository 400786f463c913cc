"""The parsers and the core also run on the newest Python that conda-forge has released."""

import subprocess

import pytest

from support import ROOT, unavailable


def call(*command):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(command, cwd=ROOT, text=True, errors="replace", **pipes)


@pytest.fixture
def newest_python(toolchain_project, tmp_path):
    """The interpreter of a virtual environment with flow and the locked packages."""
    toolchain_project.workflow("steps: {python: {packages: [python]}}")
    python, venv = toolchain_project.run().step("python").out / "bin/python", tmp_path / "venv"
    setup = call("env", f"FLOW_PYTHON={python}", "scripts/setup", "requirements-dev.txt", venv)
    if setup.returncode:
        print(setup.stdout)
        unavailable(f"the locked packages cannot be installed on {call(python, '--version').stdout.strip()}")
    return venv / "bin/python"


@pytest.mark.timeout(1800)
def test_the_fast_tests_pass_on_the_newest_python(newest_python, tmp_path, record_property):
    options = ("--fast", "--quiet", "--color=no", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/tests")

    tests = call(newest_python, "-m", "pytest", *options)

    assert tests.returncode == 0, tests.stdout
    version = call(newest_python, "--version").stdout.strip()
    record_property("note", f"The fast tests on {version}: {tests.stdout.splitlines()[-1]}")
