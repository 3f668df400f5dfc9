import pytest

from mcp_client import agent_in, connect  # noqa: F401
from processes.newsroom import Newsroom, model_answer
from stand_in import StandIn
from web.conftest import _browser, page  # noqa: F401


@pytest.fixture(scope="session")
def _newsroom(_governed, tmp_path_factory):
    repo = Newsroom(_governed.copy(tmp_path_factory.mktemp("newsroom") / "atlas").root)
    repo.furnish()
    return repo


@pytest.fixture
def newsroom(_newsroom, tmp_path):
    """The shipped example, under flows/, recorded and committed."""
    return Newsroom(_newsroom.copy(tmp_path / "atlas").root)


@pytest.fixture
def model():
    with StandIn(model_answer) as server:
        yield server
