import pytest

from apex_refinery.engine import session
from changes.promotion.conftest import _server, team  # noqa: F401
from experiments.refine.conftest import shop  # noqa: F401
from failures.capture.conftest import home  # noqa: F401
from failures.retry.conftest import _no_installed_engram  # noqa: F401
from mcp_client import agent_in  # noqa: F401
from processes.conftest import _newsroom, model, newsroom  # noqa: F401
from widgets.conftest import _prepared, adopted, served, site  # noqa: F401


@pytest.fixture(autouse=True)
def _no_heartbeat(monkeypatch):
    """On a slow machine a run would log its time, and so shift the count of its writes."""
    monkeypatch.setattr(session, "_HEARTBEAT_SECONDS", float("inf"))


@pytest.fixture
def out(tmp_path):
    """A folder outside the repository."""
    (tmp_path / "out").mkdir()
    return tmp_path / "out"
