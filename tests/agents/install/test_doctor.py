import pytest

from apex_refinery.agents.install.content import USUAL_KEYS
from apex_refinery.engine.sandbox.policy import probe
from support import FAKE_TOKEN, posix_only

pytestmark = posix_only


@pytest.fixture(autouse=True)
def _scratch_machine(repo, programs, monkeypatch):
    for name in USUAL_KEYS:
        monkeypatch.delenv(name, raising=False)
    probe.cache_clear()
    yield
    probe.cache_clear()


def report(project, code=0):
    said = project.apex("doctor", "--json", code=code).json
    assert said["ok"] == (code == 0)
    assert all(bool(it["remedy"]) == (it["state"] != "ok") for it in said["checks"])
    return {it["name"]: f"{it['state']}: {it['detail']} {it['remedy']}" for it in said["checks"]}


def test_what_is_merely_missing_does_not_fail(repo):
    before, found = repo.snapshot(with_git=True), report(repo)
    assert [name for name, it in found.items() if it.startswith("ok")] == ["git", "repository", "apex"]
    assert list(found)[3:] == ["claude-code", "codex", "pi", "sandbox", "ssh-keygen", "runner keys"]
    assert "fix: Install OpenSSH" in repo.apex("doctor").out and repo.snapshot(with_git=True) == before


def test_it_follows_an_agents_wiring_and_never_starts_the_agent(repo, home, programs):
    (programs / "claude").write_text(f"#!/bin/sh\n: > {home.root}/started\n")
    (programs / "claude").chmod(0o755)
    assert "apex install claude-code" in report(repo)["claude-code wiring"]
    home.write(".claude/settings.json", '{"enabledPlugins": {"apex@apex": true}}')
    assert "cannot carry the ask rules" in report(repo)["claude-code wiring"]
    repo.apex("install", "claude-code")
    assert report(repo)["claude-code wiring"].startswith("ok")
    repo.replace(".claude/settings.json", '"Bash(*apex approve*)",', "")
    assert "incomplete" in report(repo, 1)["claude-code wiring"]
    repo.write(".claude/settings.json", "{")
    assert "cannot be parsed" in report(repo, 1)["claude-code wiring"]
    assert not home.glob("started")


def test_codex_must_trust_the_project(repo, home):
    repo.apex("install", "codex")
    assert "does not trust" in report(repo, 1)["codex wiring"]
    home.write(".codex/config.toml", f'[projects."{repo.root}"]\ntrust_level = "trusted"\n')
    assert report(repo)["codex wiring"].startswith("ok")


def test_the_repository_or_its_link(repo, app):
    assert "apex init" in report(app, 1)["repository"]
    repo.apex("install", "pi", "--user")
    assert "through the link" in report(app)["repository"]
    repo.append("apex.yaml", "policy: [\n")
    assert "apex.yaml" in report(app, 1)["repository"]
    repo.remove("apex.yaml")
    assert "is gone" in report(app, 1)["link"]


def test_without_git_the_rest_is_still_reported(repo, programs):
    (programs / "git").unlink()
    (programs / "apex").unlink()
    found = report(repo, 1)
    assert "Install git" in found["git"] and "to PATH" in found["apex"]


def test_keys_are_shown_by_name_only(repo, monkeypatch):
    repo.append("apex.yaml", "experiments:\n  runner: {kind: openai, model: small, api_key_env: TEAM_KEY}\n")
    assert "TEAM_KEY, which is unset" in report(repo)["runner keys"]
    for name in ("TEAM_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, FAKE_TOKEN)
    said = repo.apex("doctor").out
    assert "set: TEAM_KEY, OPENAI_API_KEY" in said and FAKE_TOKEN not in said


def test_the_key_of_a_runner_for_agents_is_looked_for(repo, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", FAKE_TOKEN)
    repo.append("apex.yaml", "agents: {runners: {own: {kind: command, secret_env: [TEAM_KEY]}}}\n")
    assert "TEAM_KEY, which is unset" in report(repo)["runner keys"]


def test_a_git_that_is_too_old_is_broken(repo, programs):
    real = (programs / "git").resolve()
    (programs / "git").unlink()
    (programs / "git").write_text(
        f'#!/bin/sh\n[ "$1" = version ] && echo "git version 2.30.1 (Apple Git-130)" || exec "{real}" "$@"\n'
    )
    (programs / "git").chmod(0o755)
    assert "Install git 2.33 or later" in report(repo, code=1)["git"]
