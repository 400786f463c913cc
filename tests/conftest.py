import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from support import ROOT, Project

# A shell starts a background job with Ctrl-C ignored, and every process of a test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("needs root, to act as several users")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def toolchain_home():
    """A cache that all tests of real packages share, and that outlives them: it holds gigabytes."""
    return Path(os.environ.get("FLOW_TEST_HOME", ROOT / ".tools" / "cache"))


@pytest.fixture
def toolchain_project(tmp_path, toolchain_home):
    return Project(tmp_path, home=toolchain_home)


@pytest.fixture(scope="session")
def samples():
    """Real outputs of other programs. They belong to their sources, so they are not in this repository."""
    folder = ROOT.parent / "shared" / "samples"
    if not folder.is_dir():
        pytest.skip("no ../shared/samples")
    return folder
