import pytest

from library.upstream import Upstream


@pytest.fixture(scope="session")
def upstream(tmp_path_factory):
    return Upstream(tmp_path_factory.mktemp("upstream"))
