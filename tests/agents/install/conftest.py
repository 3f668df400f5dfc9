import shutil
import sys
from pathlib import Path

import pytest

from support import Repo

_MOVE_SETTINGS = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "PI_CODING_AGENT_DIR", "XDG_STATE_HOME", "LOCALAPPDATA")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A scratch home, so that no test reads or writes a real agent's settings."""
    (tmp_path / "home").mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    for name in _MOVE_SETTINGS:
        monkeypatch.delenv(name, raising=False)
    return Repo(tmp_path / "home")


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """A scratch PATH, with git and apex only."""
    folder = tmp_path / "bin"
    folder.mkdir()
    (folder / "git").symlink_to(shutil.which("git"))
    for name in ("apex", "apex-hook"):
        (folder / name).symlink_to(Path(sys.executable).with_name("apex"))
    monkeypatch.setenv("PATH", str(folder))
    return folder


@pytest.fixture
def app(tmp_path):
    """Another repository, which Apex does not govern."""
    app = Repo.create(tmp_path / "app", skills={})
    app.write("main.py", "print('hello')\n")
    app.commit()
    return app
