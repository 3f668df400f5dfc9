"""A case's scaffold, folders, variables, limits and mocks, beside the real `claude plugin eval`."""

import json
import re

import pytest

from agents.real.agent_lab import KINDS, case, contains
from agents.real.scripted_model import Call, Shell

TRACKER = "mcp__plugin_git_tracker__"
DONE = "graders: [{type: regex, name: done, pattern: Done}]"
SUITE = {
    ".claude-plugin/plugin.json": '{"name": "git", "version": "1.0.0"}',
    ".mcp.json": json.dumps({"mcpServers": {"tracker": {"command": "false"}}}),
    "evals/mocks/tracker/create.md": "---\nexpect: {title: string, level: [low, high]}\n---\n"
    "Made {{input.title}} {{input.more}} {{input.absent}} {{file:fixtures/{input.level}.txt}}\n",
    "evals/mocks/tracker/fixtures/low.txt": "LOW {{input.title}}\n",
    "evals/mocks/tracker/fail.md": "---\nerror: true\n---\nNope\n",
    "evals/mocked/scaffold.sh": 'echo "seeded [$EVAL_X]" > seed.txt; echo PROJECT-RULE > CLAUDE.md',
}
CASES = {
    "mocked": (
        f"context: {{scaffold_script: scaffold.sh}}\n{DONE}",
        Call(f"{TRACKER}create", {"title": "T", "level": "low", "more": {"a": True}}),
        Call(f"{TRACKER}create", {"title": "T", "level": "high"}),
        Call(f"{TRACKER}fail", {}),
        Call("Read", {"file_path": "seed.txt"}),
        Call("Bash", {"command": "ls"}),
        "Done.",
    ),
    "violates": (DONE, Call(f"{TRACKER}create", {"title": 3, "level": "low"}), "Done."),
    "loops": (
        f"graders: [{{type: tool_used, name: u, tool: {TRACKER}fail, min: 10}}]",
        Call(f"{TRACKER}fail", {}),
    ),
    "seeded": (
        "context: {scaffold_script: scaffold.sh}\ngraders: [{type: file_exists, name: f, path: seed.txt}]",
        "Done.",
    ),
}


def case_of(request):
    return re.search(r"CASE-(\w+)", request.text)[1]


def seen_by(model):
    """By case: the calls of the model in one trial, and the first line of each tool's result."""
    last = {case_of(request): request for request in model.requests}
    assert not any("PROJECT-RULE" in request.text for request in model.requests)
    model.requests.clear()
    return {name: (it.step, [text.split("\n")[0] for text in it.tool_results]) for name, it in last.items()}


def test_a_plugins_suite_plays_as_it_does_under_claude_plugin_eval(agent_lab, claude, model):
    files = SUITE | {"evals/seeded/scaffold.sh": SUITE["evals/mocked/scaffold.sh"]}
    for name, (fields, *_) in CASES.items():
        execution = f"execution: {{prompt: CASE-{name}, env: {{EVAL_X: x}}}}"
        files[f"evals/{name}/case.yaml"] = f'schema_version: "1.1"\nname: {name}\n{execution}\n{fields}\n'
    for name, text in files.items():
        agent_lab.repo.write(f"plugins/git/{name}", text)
    agent_lab.repo.commit()
    model.answer = lambda it: (steps := CASES[case_of(it)][1:])[min(it.step, len(steps) - 1)]

    agent_lab.run(agent_lab.runner("claude-code"), "../plugins/git/evals")
    ours = {it["case"]: it["status"] for it in agent_lab.trials}, seen_by(model)
    flags = ["--trust-plugin", "--no-publish", "--scaffold", "--ablation", "none", "--runs", "1", "--json"]
    ran = claude.run("plugin", "eval", agent_lab.repo.root / "plugins/git", *flags, timeout=200)
    scores = {it["name"]: it["aggregates"]["score"] for it in json.loads(ran.out)["cases"]}

    assert ours == ({name: "passed" if score else "failed" for name, score in scores.items()}, seen_by(model))
    assert scores == {"loops": 1, "mocked": 1, "seeded": 0, "violates": 0}


@pytest.mark.parametrize("kind", KINDS)
def test_a_native_case_sets_up_any_agent(agent_lab, model, kind):
    def answer(request):
        if request.step == 0:
            return Shell("cat seed.txt notes/a.txt; echo $EVAL_X; echo x > notes/a.txt")
        if request.step > 1:
            return " ".join(request.tool_results)
        if "exec" in request.tools:
            return Call("exec", "text(await tools.mcp__tracker__create({title: 'T'}))")
        return Call("mcp__tracker__create", {"title": "T"})

    model.answer = answer
    agent_lab.repo.write("lab/notes/a.txt", "NOTED\n")
    setup = {
        "scaffold_script": "echo SEEDED > seed.txt",
        "add_dirs": ["notes"],
        "env": {"EVAL_X": "VARIED"},
        "mocks": {"tracker": {"create": "Made {{input.title}}"}},
    }
    checks = map(contains, ("SEEDED", "NOTED", "VARIED", "Read-only file system", "Made T"))

    result = agent_lab.run(agent_lab.runner(kind), [case("Go.", *checks, **setup)])

    assert agent_lab.counts(result) == {"A": (1, 0, 0), "B": (1, 0, 0)}, agent_lab.trials[0]
    assert "files" not in agent_lab.transcripts[0]
    assert agent_lab.transcripts[0]["tool_calls"][-1]["result"] == "Made T"
