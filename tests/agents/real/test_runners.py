"""Each agent as a runner: what it is given, and what is collected."""

import json
import re

import pytest

from agents.real.agent_lab import KEY, KINDS, case, contains, loading
from agents.real.scripted_model import Call, Shell
from support import skill_text

each_agent = pytest.mark.parametrize("kind", KINDS)
SHELL_TOOL = {"claude-code": "Bash", "codex": "command_execution", "pi": "bash"}
LOADING_TOOL = {"claude-code": "Skill", "codex": "command_execution", "pi": "read"}
PRICES = {"gpt-6.3-astra": {"input": 2, "output": 10}}


def make_a_plugin(repo):
    repo.write("plugins/git/.claude-plugin/plugin.json", json.dumps({"name": "git"}))
    repo.write("plugins/git/shared/style.md", "HOUSE STYLE\n")
    repo.write("plugins/git/skills/rebase/SKILL.md", skill_text("rebase", "Rebase a branch, NEXT DOOR."))
    repo.commit()
    repo.apex("record", "rebase", "--reason", "New")


def obeys_the_skill(request):
    """Runs another tool first, then loads the skill where the request calls for it."""
    if request.step == 0:
        return Shell("cat change.diff > notes.txt")
    if (
        request.step == 1
        and "Describe my diff." in request.text
        and (call := loading(request, "commit-message"))
    ):
        return call
    return "PREFIX Done." if "Begin with PREFIX." in request.text else "Done."


@each_agent
def test_a_two_variant_experiment_finishes(agent_lab, model, kind):
    for folder in (".claude/skills", ".agents/skills", ".codex/skills", ".pi/agent/skills"):
        (agent_lab.home / folder / "own").mkdir(parents=True)
        (agent_lab.home / folder / "own/SKILL.md").write_text(skill_text("own", "OPERATOR'S skill."))
    for file in (".claude/CLAUDE.md", ".codex/AGENTS.md", ".pi/agent/AGENTS.md"):
        (agent_lab.home / file).write_text("OPERATOR'S memory.")
    agent_lab.environment |= {
        "CLAUDE_CONFIG_DIR": str(agent_lab.home / ".claude"),
        "CODEX_HOME": str(agent_lab.home / ".codex"),
    }
    model.answer = obeys_the_skill
    first = {"tool": SHELL_TOOL[kind], "input_match": "notes"}
    checks = [
        {"type": "starts-with", "value": "PREFIX"},
        {"type": "skill-used"},
        {
            "type": "tool-order",
            "before": first,
            "after": {"tool": LOADING_TOOL[kind], "input_match": "commit-message"},
        },
        {"type": "tool-used", "value": SHELL_TOOL[kind], "input_match": "notes", "max": 1},
        contains("+one") | {"select": {"file": "notes.txt"}},
        {"type": "cost", "threshold": 0.01},
    ]
    cases = [
        case("Describe my diff.", *checks, files={"change.diff": "+one\n"}),
        {"id": "off", "prompt": "What time is it?", "should_trigger": False},
    ]

    result = agent_lab.run(agent_lab.runner(kind, prices=PRICES), cases)

    assert agent_lab.counts(result) == {"A": (1, 1, 0), "B": (2, 0, 0)}
    assert (agent_lab.repo.root / result["path"]).is_file() and agent_lab.repo.rules() == set()
    failed = [
        check["check"] for trial in agent_lab.trials for check in trial["checks"] if not check["passed"]
    ]
    assert failed == ["starts-with: PREFIX"]
    used = agent_lab.trials[0]["usage"]["subject"]
    assert (used["input_tokens"], used["output_tokens"]) == (300, 30) and used["cost"] > 0
    assert agent_lab.transcripts[0]["files"] == {"notes.txt": "+one\n"}
    assert not any("OPERATOR'S" in it.text or "starts-with" in it.text for it in model.requests)
    assert all(KEY in it.headers.get("x-api-key", it.headers.get("authorization")) for it in model.requests)


@each_agent
def test_a_plugin_and_its_neighbours_stay_when_the_skill_goes(agent_lab, model, kind):
    make_a_plugin(agent_lab.repo)
    look = Shell("cat $(find ~ -name style.md)")
    model.answer = lambda it: (loading(it, "commit-message") or look, look, "Done.")[it.step]
    runner = agent_lab.runner(kind, neighbours=True)

    result = agent_lab.run(runner, [case()], variants={"B": {"without_skill": True}})

    assert agent_lab.counts(result) == {"A": (1, 0, 0), "B": (1, 0, 0)}
    with_skill, without = agent_lab.transcripts
    assert [name.removeprefix("git:") for name in with_skill["skills_used"]] == ["commit-message"]
    assert "skills_used" not in without
    endings = [it for it in model.requests if it.step == 2]
    assert sorted("for staged changes" in it.text for it in endings) == [False, True]
    assert all("NEXT DOOR" in it.text and "HOUSE STYLE" in it.tool_results[-1] for it in endings)


@each_agent
def test_a_conversation_goes_on_in_one_session_and_a_typed_skill_counts(agent_lab, model, kind):
    typed = {"claude-code": "/commit-message", "codex": "$commit-message", "pi": "/skill:commit-message"}[
        kind
    ]
    model.answer = lambda it: f"Answer {it.step + 1}{' PREFIX' * ('Begin with PREFIX.' in it.text)}"
    turns = [{"role": "system", "content": "Be BRIEF."}, f"{typed} a typo", "--help, and shorter 🙂"]
    checks = [{"type": "equals", "value": "Answer 2 PREFIX"}, {"type": "skill-used"}]

    result = agent_lab.run(
        agent_lab.runner(kind, settings={"effort": "low"}),
        [{"id": "c", "conversation": turns, "assert": checks}],
    )

    assert agent_lab.counts(result) == {"A": (0, 1, 0), "B": (1, 0, 0)}
    assert [it["usage"]["subject"]["input_tokens"] for it in agent_lab.trials] == [200, 200]
    last = model.requests[-1]
    assert all(text in last.text for text in ("Be BRIEF.", "a typo", "Answer 1", turns[-1]))
    assert "low" in json.dumps([last.body.get("reasoning"), last.body.get("output_config")])


@each_agent
def test_an_agent_is_the_judge(agent_lab, model, kind):
    def rules(request):
        assert "You grade one answer" in request.text
        if request.tools and request.step == 0 and "PREFIX" in request.text:
            return Shell("echo SHELL-$((6 * 7))")
        answer = request.text.rpartition("<answer-")[2]
        return json.dumps({"rulings": [{"criterion": 1, "pass": "is 42." in answer or "PREFIX" in answer}]})

    model.answer = rules
    subject = {"kind": "command", "command": ["tail", "-1", "SKILL.md"], "protocol": "text"}
    cases = [case("Describe it.", {"type": "llm-rubric", "value": "It names a prefix."})]

    result = agent_lab.run(subject, cases, judge=agent_lab.runner(kind))

    assert agent_lab.counts(result) == {"A": (0, 1, 0), "B": (1, 0, 0)}
    assert not any("SHELL-42" in it.text for it in model.requests)
    assert kind == "codex" or not any(it.tools for it in model.requests)


@each_agent
def test_an_agent_judge_opens_the_trials_files_and_cannot_change_them(agent_lab, model, kind):
    def rules(request):
        if "trial/" not in request.text.rpartition("</answer-")[2]:
            return json.dumps({"rulings": [{"criterion": 1, "pass": "is 42." in request.text}]})
        if request.step:
            return json.dumps({"rulings": [{"criterion": 1, "pass": "GIVEN" in request.tool_results[0]}]})
        if kind == "codex":
            return Shell("echo CHANGED > trial/given.txt; cat trial/given.txt")
        assert {name.lower() for name in request.tools} <= {"read", "glob", "grep", "find", "ls"}
        return (
            Call("Read", {"file_path": "trial/given.txt"})
            if "Read" in request.tools
            else Call("read", {"path": "trial/given.txt"})
        )

    model.answer = rules
    subject = {"kind": "command", "command": ["echo"], "protocol": "text"}
    files = {"given.txt": "GIVEN", "CLAUDE.md": "PLANTED", "AGENTS.md": "PLANTED"}
    cases = [case("Describe it.", {"type": "llm-rubric", "value": "The file is whole."}, files=files)]

    result = agent_lab.run(subject, cases, judge=agent_lab.runner(kind))

    assert agent_lab.counts(result) == {"A": (1, 0, 0), "B": (1, 0, 0)}
    assert not any("PLANTED" in re.sub(r"(?s)<inputs-.*?</inputs-", "", it.text) for it in model.requests)


@each_agent
def test_max_turns_ends_a_trial(agent_lab, model, kind):
    model.script(Shell("echo again >> log.txt"))
    runner = agent_lab.runner(kind, max_turns=2, on_truncation="grade")
    check = {"type": "equals", "value": "again\nagain\n", "select": {"file": "log.txt"}}

    assert agent_lab.counts(agent_lab.run(runner, [case("Loop.", check)])) == {"A": (1, 0, 0), "B": (1, 0, 0)}
    assert len(model.requests) == 4 and all(trial["truncated"] for trial in agent_lab.trials)


def test_claude_code_honours_a_plugin_eval_case(agent_lab, model):
    agent_lab.repo.write(
        "lab/evals/one/case.yaml", "execution: {prompt: Go., max_turns: 5, allowed_tools: [Write]}\n"
    )
    agent_lab.repo.write("lab/evals/one/graders/a.md", "---\ntype: file_exists\npath: SKILL.md\n---\n")
    model.script(
        Call("Bash", {"command": "touch denied.txt"}),
        Call("Write", {"file_path": "SKILL.md", "content": "New"}),
        "Done.",
    )

    result = agent_lab.run(agent_lab.runner("claude-code", model="unlisted"), "evals")

    assert agent_lab.counts(result) == {"A": (1, 0, 0), "B": (1, 0, 0)}
    assert agent_lab.transcripts[0]["files"] == {"SKILL.md": "New"}
    assert agent_lab.trials[0]["usage"]["subject"] == {"input_tokens": 300, "output_tokens": 30, "cost": None}


@pytest.mark.parametrize("provider", ["openai", "compatible"])
def test_pi_speaks_to_other_providers_and_guesses_no_price(agent_lab, model, provider):
    runner = agent_lab.runner("pi", provider=provider, model="unlisted", base_url=f"{model.url}/v1")

    assert agent_lab.counts(agent_lab.run(runner, [case()])) == {"A": (1, 0, 0), "B": (1, 0, 0)}
    assert agent_lab.trials[0]["usage"]["subject"] == {"input_tokens": 100, "output_tokens": 10, "cost": None}
