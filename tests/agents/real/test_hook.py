"""What a hook says reaches the model of the real Claude Code, wired by `apex install`."""

import json
import subprocess
import sys

import pytest

from agents.real.scripted_model import Call, Shell
from support import Repo, skill_text

CORRECTION = "No, I told you to use the customer's name."
MEMORY = "Left out the ticket's number"
INSTRUCTION = "\nRun `customer-lookup` first.\n"
TASK = "Make add() return the sum."
ALLOWED = ("--allowedTools", "Bash,Skill,Agent")


def apex(claude, folder, *arguments):
    argv = [sys.executable, "-m", "apex_refinery", *arguments, "--json"]
    done = subprocess.run(
        argv, cwd=folder, env=claude.environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


@pytest.fixture(params=["governed", "linked"])
def project(request, repo, claude, tmp_path):
    """Where Claude Code runs, with the skill `welcome`, which `repo` governs."""
    repo.write(".claude/skills/welcome/SKILL.md", skill_text("welcome") + INSTRUCTION)
    repo.commit()
    repo.apex("record", "welcome", "--reason", "New")
    repo.propose(MEMORY, target="welcome")
    if request.param == "governed":
        apex(claude, repo.root, "install", "claude-code")
        return repo
    apex(claude, repo.root, "install", "claude-code", "--user")
    app = Repo.create(tmp_path / "app")
    app.write(".claude/skills/welcome/SKILL.md", repo.read(".claude/skills/welcome/SKILL.md"))
    return app


def test_memory_reaches_the_model_and_failures_reach_the_inbox(claude, model, project, repo):
    head = repo.head
    model.script(Call("Skill", {"skill": "welcome"}), Shell("customer-lookup 17"), "Hey you.")
    claude.ask("Greet the customer.", *ALLOWED, cwd=project.root)
    assert MEMORY not in model.requests[0].text and MEMORY in model.requests[-1].text
    claude.ask(CORRECTION, "--continue", cwd=project.root)
    waiting = apex(claude, repo.root, "capture", "--inbox")["mistakes"]
    assert [(it["skill"], it["text"]) for it in waiting] == [
        ("welcome", "customer-lookup: command not found"),
        ("welcome", CORRECTION),
    ]
    later = apex(claude, project.root, "capture")
    assert (len(later["mistakes"]), later["added"], repo.head) == (2, 0, head)
    model.script("Hello.")
    claude.ask("/welcome Ada", cwd=project.root)
    assert model.requests[-1].text.count(MEMORY) == 1


@pytest.mark.parametrize("in_background", [False, True])
def test_a_failed_sub_agent_is_answered_once_and_to_its_orchestrator(claude, model, repo, in_background):
    def is_orchestrator(request):
        return "Delegate the work." in request.text

    def answer(request):
        if not is_orchestrator(request):
            return "FAILED tests/test_add.py::test_add - assert -1 == 3"
        launch = {"description": "Fix", "prompt": TASK, "run_in_background": in_background}
        return "Noted." if request.step else Call("Agent", launch)

    apex(claude, repo.root, "install", "claude-code")
    model.answer = answer
    assert claude.ask("Delegate the work.", *ALLOWED, cwd=repo.root).code == 0
    before, after = model.requests[-1].text.split("ORCHESTRATOR ACTION REQUIRED: the sub-agent failed")
    assert "Delegate the work." in before and TASK in after and "assert -1 == 3" in after
    assert sum(not is_orchestrator(it) for it in model.requests) == 1


def test_the_capture_command_hands_the_model_the_doubtful_turns(claude, model, repo):
    repo.write(".claude/skills/welcome/SKILL.md", skill_text("welcome"))
    repo.commit()
    repo.apex("record", "welcome", "--reason", "New")
    apex(claude, repo.root, "install", "claude-code")
    model.script(Call("Skill", {"skill": "welcome"}), "Hey you.")
    claude.ask("Greet the customer.", *ALLOWED, cwd=repo.root)
    model.script("Hello, Ada.")
    claude.ask("Ada has a name, you know.", "--continue", cwd=repo.root)
    model.script(Call("mcp__apex__capture_failures", {}), "Sorted.")
    claude.ask("/apex:capture", cwd=repo.root)
    assert "Ada has a name" not in model.requests[-2].text and "Ada has a name" in model.requests[-1].text
