"""Each real agent calls `apex mcp`, with nothing set up but by `apex install`."""

import json
import subprocess
import sys

import pytest

from agents.real.real_agents import DUMMY_KEY
from agents.real.scripted_model import Call, Shell
from apex_refinery.mcp.delegation.evaluation import evaluate
from support import PROPOSALS, Repo


def install(agent, name, repo, *flags):
    command = [sys.executable, "-m", "apex_refinery", "install", name, *flags]
    done = subprocess.run(
        command, cwd=repo.root, env=agent.environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr


def calling(tool, arguments):
    """Claude Code offers a tool once it is searched for, and Codex once the server has started."""
    called = []

    def answer(request):
        offered = [name for name in request.tools if name.endswith(tool)]
        if called or request.step > 20:
            return "Done."
        if offered:
            called.append(offered[0])
            return Call(offered[0], arguments)
        if "ToolSearch" in request.tools:
            return Call("ToolSearch", {"query": f"select:mcp__apex__{tool}"})
        return Shell("sleep 0.5")

    return answer


@pytest.mark.parametrize(
    ("fixture", "name", "flags"),
    [("claude", "claude-code", ("--allowedTools", "mcp__apex")), ("codex", "codex", ()), ("pi", "pi", ())],
    ids=["claude-code", "codex", "pi"],
)
def test_an_agent_in_another_project_files_a_proposal(request, model, repo, tmp_path, fixture, name, flags):
    agent, project = request.getfixturevalue(fixture), Repo.create(tmp_path / "app", {"docs/other": "Other."})
    for key, value in (("user.name", "Apex tests"), ("user.email", "tests@example.com")):
        repo.git("config", key, value)  # Codex gives a server little of its environment.
    install(agent, name, repo, "--user")
    model.answer = calling(
        "file_proposal", {"skill": "greet", "failure": "Forgot the name", "evidence": ["Hi there"]}
    )
    ran = agent.ask("The greeting was wrong.", *flags, cwd=project.root)
    assert model.requests[-1].tool_results, (list(model.requests[-1].tools), ran.err)
    result, (path,) = model.requests[-1].tool_results[-1], repo.glob(f"{PROPOSALS}/*.yaml")
    assert repo.load(path)["id"] in result and repo.load(path)["evidence"] == ["Hi there"]
    assert repo.findings() == [] and repo.git("status", "--porcelain") == ""


def test_claude_code_in_the_repository_is_told_a_refusals_remedy(claude, model, repo):
    install(claude, "claude-code", repo)
    model.answer = calling("list_cases", {"skill": "gret"})
    claude.ask("Show it.", "--allowedTools", "mcp__apex", cwd=repo.root)
    assert "greet" in json.loads(model.requests[-1].tool_results[-1].split("\n")[0])["remedy"]


def test_a_real_agent_plays_the_routing_cases(model, repo, monkeypatch):
    monkeypatch.setenv("SCRIPTED_KEY", DUMMY_KEY)
    runner = {"kind": "claude-code", "model": "sonnet", "base_url": model.url, "api_key_env": "SCRIPTED_KEY"}
    repo.append("apex.yaml", f"agents: {json.dumps({'runners': {'claude': runner}})}\n")
    repo.write(
        "skills/greet/tests/routing.json",
        '{"should_trigger": ["Welcome Ada"], "should_not_trigger": ["Add 2 and 2"]}',
    )
    repo.commit()
    model.script(Call("Skill", {"skill": "greet"}), "Done.")
    *_, finished = evaluate("routing", repo.root, "greet", None, print)
    assert finished.routing.as_tuple() == (
        "fail",
        "1 of 2 routing cases passed, in one round.",
        ("Loaded for: Add 2 and 2",),
    )
