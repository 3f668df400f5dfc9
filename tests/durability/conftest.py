import pytest

from changes.promotion.conftest import _server, team  # noqa: F401
from experiments.refine.conftest import shop  # noqa: F401
from failures.capture.conftest import home  # noqa: F401
from failures.retry.conftest import _no_installed_engram  # noqa: F401
from processes.conftest import _newsroom, model, newsroom  # noqa: F401
from widgets.conftest import _prepared, adopted, served, site  # noqa: F401


@pytest.fixture
def out(tmp_path):
    """A folder outside the repository."""
    (tmp_path / "out").mkdir()
    return tmp_path / "out"
