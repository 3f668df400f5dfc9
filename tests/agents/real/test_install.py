"""What `apex install` and the plugin give the real agents. The model is scripted: this proves the wiring."""

import re
import shutil
import subprocess
import sys
import textwrap

import pytest

from agents.real.scripted_model import Call, Shell
from support import PROJECT, PROPOSALS, Repo

FAILURE = 'It said "`$HOME`": # and forgot the name'
FIRST_WORDS = {
    "improve_skill": "File a proposal to improve a skill. The user's arguments",
    "detect_drift": "Find drift: what changed",
    "experiment": "Test an edit to a skill",
}
PLUGIN_PARTS = (".claude-plugin", "13_skills/active", "37_command_protocol")


def install(agent, name, repo, *flags):
    command = [sys.executable, "-m", "apex_refinery", "install", name, *flags]
    subprocess.run(command, cwd=repo.root, env=agent.environment, check=True, capture_output=True)


def install_plugin(claude, tmp_path):
    for part in PLUGIN_PARTS:
        shutil.copytree(PROJECT / part, tmp_path / "market" / part)
    for arguments in (("marketplace", "add", tmp_path / "market"), ("install", "apex@apex")):
        ran = claude.run("plugin", *arguments)
        assert ran.code == 0, ran


def follow_the_command(request):
    """Fills in the shell command that the prompt shows, as a model would."""
    if request.step:
        return "Filed."
    shown = textwrap.dedent(re.search(r"(?s)```sh\n(.*?)\n *```", request.text)[1])
    shown = shown.replace("target: the skill", "target: greet").replace("mistake, review or test", "mistake")
    return Shell(shown.replace("what the agent did, and what it should have done", FAILURE))


def ready_to_approve(repo):
    fields = ("evidence", "root-cause", "patch-summary", "regression-test", "verify", "append")
    return repo.propose("Forgot", *(f"--{field}=Use the name." for field in fields))["id"]


def type_improve_skill(claude, model, project, governed):
    """No tool is allowed but those that the command itself lists."""
    model.answer = follow_the_command
    ran = claude.ask("/apex:improve_skill target=greet", cwd=project.root)
    assert f"{FIRST_WORDS['improve_skill']}: target=greet" in model.requests[-1].text
    (path,) = governed.git("ls-files", f"{PROPOSALS}/*.yaml").split()
    assert governed.load(path)["failure"] == FAILURE and governed.findings() == []
    assert {f"apex:{name}" for name in FIRST_WORDS} <= set(started(ran)["slash_commands"])
    assert "Not for a bug in the application" in model.requests[-1].text
    return ran


def started(ran):
    return next(event for event in ran.events if event.get("subtype") == "init")


def test_claude_code_files_a_proposal_through_install(claude, model, repo):
    install(claude, "claude-code", repo)
    ran = type_improve_skill(claude, model, repo, repo)
    assert [server["name"] for server in started(ran)["mcp_servers"]] == ["apex"]


def test_claude_code_files_a_proposal_through_the_plugin(claude, model, repo, tmp_path):
    for manifest in (PROJECT, PROJECT / ".claude-plugin/plugin.json"):
        ran = claude.run("plugin", "validate", manifest)
        assert ran.code == 0 and "Validation passed" in ran.out, ran
    install_plugin(claude, tmp_path)
    repo.remove(".claude")
    ran = type_improve_skill(claude, model, repo, repo)
    assert [server["name"] for server in started(ran)["mcp_servers"]] == ["plugin:apex:apex"]


def test_claude_code_files_a_proposal_from_a_linked_project(claude, model, repo, tmp_path):
    install(claude, "claude-code", repo, "--user")
    ran = type_improve_skill(claude, model, Repo.create(tmp_path / "app", skills={}), repo)
    assert f"linked checkout {repo.root}" in model.requests[-1].tool_results[0]
    assert [server["name"] for server in started(ran)["mcp_servers"]] == ["apex"]


def test_claude_code_must_ask_even_where_the_tools_are_allowed(claude, model, repo):
    install(claude, "claude-code", repo)
    id, settings = ready_to_approve(repo), str(repo.root / "apex.yaml")
    guarded = [
        Shell(f"apex approve {id} --yes"),
        Shell(f"cd skills && A=1 apex -C .. approve {id} --yes"),
        Shell(f"apex experiment run {id} --yes --allow-live"),
        Call(
            "Edit", {"file_path": settings, "old_string": "policy: record", "new_string": "policy: observe"}
        ),
    ]
    model.script(Call("Read", {"file_path": settings}), *guarded, Shell("apex list skills"), "Done.")
    head, ran = repo.head, claude.ask("Go on.", "--allowedTools", "Bash,Edit,Read", cwd=repo.root)
    assert len(ran.events[-1]["permission_denials"]) == len(guarded)
    assert repo.head == head and "greet" in model.requests[-1].tool_results[-1]
    # It is the rules that stop it.
    install(claude, "claude-code", repo, "--undo")
    model.script(guarded[0], "Done.")
    claude.ask("Go on.", "--allowedTools", "Bash", cwd=repo.root)
    assert repo.head != head


def test_a_hook_acts_once_however_it_is_installed(claude, model, repo, tmp_path):
    def answers():
        ran = claude.ask("/greet", "--include-hook-events", cwd=repo.root)
        return [bool(it["stdout"]) for it in ran.events if it.get("subtype") == "hook_response"]

    repo.propose()
    shutil.copytree(repo.root / "skills/greet", claude.home / ".claude/skills/greet")
    install_plugin(claude, tmp_path)
    assert answers() == [True]
    install(claude, "claude-code", repo)
    install(claude, "claude-code", repo, "--user")
    assert sorted(answers()) == [False, True]


def test_claude_code_works_on_where_apex_is_missing(claude, model, repo, installed_agents):
    install(claude, "claude-code", repo)
    claude.environment["PATH"] = f"{installed_agents}:/usr/bin:/bin"
    ran = claude.ask("Hello.", "--include-hook-events", cwd=repo.root)
    (hook,) = (event for event in ran.events if event.get("subtype") == "hook_response")
    assert "not found" in hook["stderr"] and hook["outcome"] == "success"
    assert ran.events[-1]["result"] == "Done."


def test_codex_resolves_the_commands_and_must_ask(codex, model, repo):
    install(codex, "codex", repo)
    Repo(codex.home).append(".codex/config.toml", f'\n[projects."{repo.root}"]\ntrust_level = "trusted"\n')
    id = ready_to_approve(repo)
    model.script(Shell(f"apex approve {id} --yes"), "Done.")
    head, prompt = repo.head, " ".join(f"$apex:{name}" for name in FIRST_WORDS)
    codex.ask(prompt, "-s", "danger-full-access", cwd=repo.root)
    assert all(words in model.requests[0].text for words in FIRST_WORDS.values())
    assert "run-experiment" in model.requests[0].text
    assert "Rejected" in model.requests[-1].tool_results[0] and repo.head == head


def test_codex_takes_it_all_from_the_home_too(codex, model, repo):
    install(codex, "codex", repo, "--user")
    model.script(Shell("apex experiment run x --allow-live"), "Done.")
    codex.ask("$apex:experiment", "-s", "danger-full-access", cwd=codex.home / "tmp")
    assert FIRST_WORDS["experiment"] in model.requests[0].text
    assert "Rejected" in model.requests[-1].tool_results[0]


@pytest.mark.parametrize(("name", "flags"), [("improve_skill", []), ("detect_drift", ["--user"])])
def test_pi_resolves_the_commands_and_must_ask(pi, model, repo, name, flags):
    install(pi, "pi", repo, *flags)
    id = ready_to_approve(repo)
    guarded = [Shell(f"apex  'approve' {id} --yes"), Call("write", {"path": "apex.yaml", "content": ""})]
    model.script(*guarded, Shell("apex list skills"), "Done.")
    head = repo.head
    pi.ask(f"/apex:{name} target=greet", cwd=repo.root)
    first, (*stopped, listed) = model.requests[0].text, model.requests[-1].tool_results
    assert FIRST_WORDS[name] in first and "arguments: target=greet" in first
    assert "Not for a bug in the application" in first
    assert ["to a person" in result for result in stopped] == [True, True] and "greet" in listed
    assert repo.head == head and repo.read("apex.yaml")
