import os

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
    _require(S3)
    with S3() as running:
        yield running


@pytest.fixture
def s3(s3_server):
    if not s3_server.processes:
        s3_server.start()
    return s3_server
