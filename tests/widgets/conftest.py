import pytest

from widget_helper import Store, first_state
from widget_service import TOKEN, Service, Site


@pytest.fixture
def store(tmp_path):
    (tmp_path / "service").mkdir()
    store = Store(tmp_path / "service")
    store.save(first_state())
    return store


@pytest.fixture
def site(repo, store):
    site = Site(repo.root)
    site.store = store
    return site


@pytest.fixture
def served(site, monkeypatch):
    """Its environment is a service over HTTP."""
    monkeypatch.setenv("WIDGET_TOKEN", TOKEN)
    with Service(site.store) as site.service:
        site.environment(kind="http", base_url=site.service.url, token_env="WIDGET_TOKEN")
        yield site


@pytest.fixture
def adopted(served):
    served.widget("adopt")
    return served
