import pytest

from engine.cluster.loopback import Dask
from experiments.conftest import lab  # noqa: F401
from processes.conftest import _newsroom, newsroom  # noqa: F401
from widgets.conftest import _prepared, adopted  # noqa: F401


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    cluster = Dask(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.close()


@pytest.fixture
def own_dask(tmp_path_factory):
    cluster = Dask(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.close()
