import pytest

from widget_helper import Store, first_state
from widget_service import TOKEN, Service, Site


def _store_in(folder):
    folder.mkdir()
    store = Store(folder)
    store.save(first_state())
    return store


def _site(repo, tmp_path):
    site = Site(repo.root)
    site.store = _store_in(tmp_path / "service")
    return site


@pytest.fixture(scope="session")
def _prepared(_governed, tmp_path_factory):
    """One server, and a repository that names it: before and after the widget `help` is adopted."""
    folder = tmp_path_factory.mktemp("widgets")
    site = _site(_governed.copy(folder / "adopted"), folder)
    with Service(site.store) as service:
        site.environment(kind="http", base_url=service.url, token_env="WIDGET_TOKEN")
        before = site.copy(folder / "served")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("WIDGET_TOKEN", TOKEN)
            site.widget("adopt")
        yield service, before, site


def _served(service, repo, tmp_path, monkeypatch):
    monkeypatch.setenv("WIDGET_TOKEN", TOKEN)
    site = _site(repo.copy(tmp_path / "atlas"), tmp_path)
    site.service = service
    service.serve(site.store)
    return site


@pytest.fixture
def site(repo, tmp_path):
    return _site(repo, tmp_path)


@pytest.fixture
def served(_prepared, tmp_path, monkeypatch):
    """Its environment is a service over HTTP."""
    return _served(_prepared[0], _prepared[1], tmp_path, monkeypatch)


@pytest.fixture
def adopted(_prepared, tmp_path, monkeypatch):
    return _served(_prepared[0], _prepared[2], tmp_path, monkeypatch)
