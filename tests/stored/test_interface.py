"""Nothing that a release offered to scripts goes away. Adding is free."""

import shutil

import pytest

from stored import interface
from stored.story import Story

PROMISED = set(interface.PROMISED.read_text("utf-8").splitlines())
PRINTED = {line for line in PROMISED if " prints " in line}


def test_commands_flags_tools_and_rules_stay():
    assert "apex check --base VALUE" in PROMISED
    assert sorted(PROMISED - PRINTED - set(interface.offered())) == []


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_json_keys_stay(tmp_path, monkeypatch):
    for name in ("HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)
    story = Story.create(tmp_path / "atlas").tell()
    story.looks()
    assert {"apex experiment run prints variants[].passed", "apex lint prints findings[].rule"} < PRINTED
    assert sorted(PRINTED - set(interface.printed(story.answers))) == []
