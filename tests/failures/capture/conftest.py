import pytest


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test may find the transcripts, or the link, of whoever runs it."""
    folder = tmp_path / "home"
    folder.mkdir()
    places = {"CLAUDE_CONFIG_DIR": ".claude", "CODEX_HOME": ".codex", "PI_CODING_AGENT_DIR": ".pi/agent"}
    for name, place in {"HOME": "", "USERPROFILE": "", "XDG_STATE_HOME": "state", **places}.items():
        monkeypatch.setenv(name, str(folder / place))
    monkeypatch.delenv("CLAUDE_PLUGIN_ROOT", raising=False)
    return folder
