import os
from contextlib import closing

import pytest

from lab.services import S3, Slurm


def _require(service):
    if not service.is_installed():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "scripts/install-services has not installed it"
        )


@pytest.fixture(scope="session")
def cluster():
    _require(Slurm)
    with Slurm() as running:
        yield running


@pytest.fixture
def slurm(cluster, project):
    project.env |= cluster.env
    yield cluster
    cluster.clear()


@pytest.fixture(scope="session")
def s3_server():
    """Perhaps not ready yet."""
    _require(S3)
    with closing(S3()) as server:
        server.begin()
        yield server


@pytest.fixture(scope="module")
def s3_head_start(request):
    """Lets the server get ready during tests that do without it."""
    if S3.is_installed() and any("s3" in item.fixturenames for item in request.session.items):
        request.getfixturevalue("s3_server")


@pytest.fixture
def s3(s3_server):
    if not s3_server.processes:
        s3_server.begin()
    s3_server.await_ready()
    return s3_server
