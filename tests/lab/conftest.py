from contextlib import closing

import pytest

from lab.services import S3, NotOnLoopback, Slurm, own_address
from support import unavailable


@pytest.fixture(scope="session")
def cluster():
    if not Slurm.is_installed():
        unavailable("needs Slurm and munge; `sudo scripts/install-packages` installs them")
    try:
        own_address()
    except NotOnLoopback as error:
        unavailable(str(error))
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
    if not S3.is_installed():
        unavailable("needs SeaweedFS; `scripts/install-s3` installs it")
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
