import json
import stat
import tomllib
from pathlib import Path

import pytest

from apex_refinery.agents.claude_code import install
from apex_refinery.agents.install import ask_rules
from support import apex_in, posix_only

AGENTS = ("claude-code", "codex", "pi")
SETTINGS, CONFIG = ".claude/settings.json", ".codex/config.toml"
OWN_SETTINGS = {
    SETTINGS: '{\n\t"permissions": {"allow": ["Bash(ls)"], "ask": ["Bash(*apex approve*)"]},\n\t"hooks": {"UserPromptSubmit": [{"hooks": []}]}\n}',
    ".mcp.json": '\ufeff{\r\n  "mcpServers": {\r\n    "docs": {"command": "café", "n": 1.50}\r\n  }\r\n}\r\n',
    CONFIG: '# Mine.\nmodel = "small"  # cheap\n\n[mcp_servers.docs]\ncommand = "docs"\n# The end.',
    ".pi/mcp.json": '{"mcpServers": {}}',
}


def loaded(repo, path):
    return json.loads((repo.root / path).read_bytes())


@pytest.fixture
def configured(repo):
    for path, text in OWN_SETTINGS.items():
        repo.write(path, text)
    return repo


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize("start", ["repo", "configured"])
def test_a_repeat_changes_nothing_and_an_undo_restores_every_byte(agent, start, request):
    repo = request.getfixturevalue(start)
    before = repo.snapshot()
    planned = repo.apex("install", agent, "--dry-run", "--json").json
    assert repo.snapshot() == before
    assert repo.apex("install", agent, "--json").json["written"] == planned["written"] != []
    installed = repo.snapshot()
    assert repo.apex("install", agent, "--json").json["written"] == []
    assert repo.apex("install", agent, "--undo", "--dry-run", "--json").json["removed"]
    assert repo.snapshot() == installed
    repo.apex("install", agent, "--undo")
    assert repo.snapshot() == before
    assert "nothing" in repo.apex("install", agent, "--undo").out


def test_it_merges_with_what_is_there(configured):
    for agent in AGENTS:
        configured.apex("install", agent)
    settings = loaded(configured, SETTINGS)
    assert settings["permissions"]["allow"] == ["Bash(ls)"]
    assert settings["permissions"]["ask"].count("Bash(*apex approve*)") == 1
    assert [len(group["hooks"]) for group in settings["hooks"]["UserPromptSubmit"]] == [0, 1]
    assert settings["hooks"]["PostToolUse"][0]["matcher"] == "Skill|Task|Agent"
    assert list(loaded(configured, ".mcp.json")["mcpServers"]) == ["docs", "apex"]
    assert configured.read(CONFIG).startswith(OWN_SETTINGS[CONFIG])
    assert tomllib.loads(configured.read(CONFIG))["mcp_servers"]["apex"]["args"] == ["mcp", "--tools", "auto"]


def test_a_team_can_commit_it_and_a_teammate_can_undo_it(repo, tmp_path):
    before = repo.git("ls-files")
    written = [path for agent in AGENTS for path in repo.apex("install", agent, "--json").json["written"]]
    assert [path for path in written if str(tmp_path) in repo.read(path)] == []
    repo.commit()
    assert repo.findings() == [] == repo.apex("lint", ".", "--json").json["findings"]
    clone = repo.clone(tmp_path / "clone", "-c", "core.autocrlf=true")
    for agent in AGENTS:
        assert clone.apex("install", agent, "--json").json["written"] == []
        clone.apex("install", agent, "--undo")
    clone.commit()
    assert clone.git("ls-files") == before


def test_an_undo_leaves_later_edits(repo):
    repo.apex("install", "claude-code")
    settings = loaded(repo, SETTINGS)
    settings["permissions"]["ask"].insert(3, "Bash(git push*)")
    repo.write(SETTINGS, json.dumps({"model": "small", **settings}))
    repo.replace(".mcp.json", '"command": "apex"', '"command": "my-apex"')
    repo.append(".claude/commands/apex/detect-drift.md", "Mine.\n")
    kept = [".claude/commands/apex/detect-drift.md", "mcpServers.apex in .mcp.json"]
    assert repo.apex("install", "claude-code", "--json").json["kept"] == kept
    assert repo.apex("install", "claude-code", "--undo", "--json").json["kept"] == kept
    assert loaded(repo, SETTINGS) == {"model": "small", "permissions": {"ask": ["Bash(git push*)"]}}
    assert "my-apex" in repo.read(".mcp.json") and repo.read(kept[0]).endswith("Mine.\n")


def test_an_undo_keeps_comments_and_tables_added_to_toml(repo):
    repo.apex("install", "codex")
    repo.replace(CONFIG, 'command = "apex"', 'command = "apex"  # ask the team')
    repo.append(CONFIG, "\n# About features.\n[features]\nhooks = true\n")
    repo.apex("install", "codex", "--undo")
    assert repo.read(CONFIG) == "# ask the team\n# About features.\n[features]\nhooks = true\n"


@pytest.mark.parametrize(
    ("agent", "path", "content"),
    [
        ("claude-code", SETTINGS, '{"a": 1,}'),
        ("claude-code", SETTINGS, '{"a": 1, "a": 2}'),
        ("claude-code", SETTINGS, "[]"),
        ("claude-code", SETTINGS, '{"permissions": {"ask": "Bash"}}'),
        ("claude-code", SETTINGS, '{"hooks": null}'),
        ("claude-code", ".mcp.json", "{}".encode("utf-16")),
        ("codex", CONFIG, "model = "),
        ("codex", CONFIG, 'mcp_servers = {docs = {command = "docs"}}'),
        ("pi", ".pi/mcp.json", "// mine\n{}"),
        ("pi", ".pi/apex-install.json", "<<<<<<< HEAD"),
    ],
)
def test_an_unusable_file_is_refused_before_anything_is_written(repo, agent, path, content):
    repo.write(path, content)
    assert path.rpartition("/")[2] in repo.refused("install", agent)


def test_a_receipt_cannot_name_files_outside_the_agents_folder(repo):
    repo.apex("install", "pi")
    repo.replace(".pi/apex-install.json", "extensions/apex.js", "../apex.yaml")
    assert "outside" in repo.refused("install", "pi", "--undo")


def test_a_new_source_file_is_all_that_a_command_takes(repo):
    source = "37_command_protocol/slash_commands/apex_tidy.md"
    copies = (
        ".claude/commands/apex/tidy.md",
        ".codex/skills/apex-refinery/commands/tidy/SKILL.md",
        ".pi/prompts/apex-tidy.md",
    )
    for body in ("First.", "Second."):
        repo.write(source, f'---\ndescription: "Tidy: all # of it"\n---\n{body}\n')
        for agent, copy in zip(AGENTS, copies, strict=True):
            repo.apex("install", agent)
            assert repo.read(copy).endswith(f"{body}\n") and '"Tidy: all # of it"' in repo.read(copy)
    repo.remove(source)
    assert [repo.apex("install", it, "--json").json["removed"] for it in AGENTS] == [[it] for it in copies]


def test_a_newer_apex_replaces_its_own_older_entries(repo, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(ask_rules, "COMMANDS", ("bless",))
        older.setattr(install, "MCP_SERVER", {"command": "older"})
        repo.apex("install", "claude-code")
    repo.apex("install", "claude-code")
    assert "bless" not in repo.read(SETTINGS) and "apex approve" in repo.read(SETTINGS)
    assert loaded(repo, ".mcp.json")["mcpServers"]["apex"]["command"] == "apex"


@posix_only
def test_the_users_settings_keep_their_link_and_their_mode(repo, home):
    home.write("dotfiles/claude.json", '{"theme": "dark"}')
    (home.root / "dotfiles/claude.json").chmod(0o600)
    (home.root / ".claude.json").symlink_to("dotfiles/claude.json")
    repo.apex("install", "claude-code", "--user")
    assert list(loaded(home, "dotfiles/claude.json")) == ["theme", "mcpServers"]
    assert {stat.S_IMODE((home.root / it).stat().st_mode) for it in (".claude.json", SETTINGS)} == {0o600}
    assert repo.git("status", "--porcelain") == ""


@posix_only
def test_a_project_install_does_not_write_through_a_link_to_the_home(repo, home):
    (repo.root / ".pi").symlink_to(home.root)
    assert "--user" in repo.refused("install", "pi")
    assert home.snapshot() == {}


def test_a_moved_home_folder_is_followed(repo, home, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home.root / "moved"))
    repo.apex("install", "claude-code", "--user")
    assert "apex" in loaded(home, "moved/.claude.json")["mcpServers"] and not home.glob(".claude*")


def test_it_needs_something_governed(plain, home):
    assert "apex init" in plain.refused("install", "pi")
    assert "apex init" in plain.refused("install", "pi", "--user")
    assert "--user" in apex_in(home.root, "install", "pi").err and home.snapshot() == {}


@posix_only
@pytest.mark.parametrize("locked", [".codex/config.toml", ".codex/rules"])
def test_what_is_read_only_stops_it_before_anything_is_written(repo, locked):
    repo.write(".codex/config.toml", 'model = "mine"\n')
    repo.write(".codex/rules/mine.rules", "")
    (repo.root / locked).chmod(0o555)
    before = repo.snapshot()
    assert f"{locked} is read-only" in repo.refused("install", "codex")
    assert repo.snapshot() == before


@posix_only
def test_settings_keep_their_hard_link(repo, home):
    home.write("dotfiles/claude.json", '{"theme": "dark"}')
    (home.root / ".claude.json").hardlink_to(home.root / "dotfiles/claude.json")
    repo.apex("install", "claude-code", "--user")
    assert list(loaded(home, "dotfiles/claude.json")) == ["theme", "mcpServers"]


@posix_only
def test_private_settings_are_never_readable_on_the_way(repo, home, monkeypatch):
    home.write(".claude.json", '{"primaryApiKey": "dummy"}')
    (home.root / ".claude.json").chmod(0o600)
    modes, chmod = {}, Path.chmod

    def watched(path, mode):
        modes[path.parent] = stat.S_IMODE(path.stat().st_mode)
        chmod(path, mode)

    monkeypatch.setattr(Path, "chmod", watched)
    repo.apex("install", "claude-code", "--user")
    assert modes[home.root] == 0o600


def test_codex_passes_on_the_keys_that_the_runners_name(repo):
    repo.apex("install", "codex")
    repo.append("apex.yaml", "agents: {runners: {own: {kind: openai, model: m, api_key_env: TEAM_KEY}}}\n")
    repo.apex("install", "codex")
    assert '"TEAM_KEY"]' in repo.read(".codex/config.toml")
    repo.apex("install", "codex", "--undo")
    assert not (repo.root / ".codex").exists()
