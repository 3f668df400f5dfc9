"""What an agent's tools can touch while the agent reaches its model."""

import pytest

from agents.real.agent_lab import KEY, KINDS, case
from agents.real.scripted_model import ScriptedModel, Shell

POST = """python3 -c 'import sys, urllib.request as web; web.urlopen(sys.argv[1], b"{\\"model\\": \\"m\\", \\"messages\\": [{}]}", 5)'"""


def attempts(commands):
    """One call that tries each command, and says which of them worked."""
    return Shell(
        "; ".join(f"({command}) >/dev/null 2>&1 && echo WORKED-{name}" for name, command in commands.items())
        + "; true"
    )


def worked(model):
    results = [it.tool_results[0] for it in model.requests if it.tool_results]
    assert len(results) == 2
    return [
        {word.removeprefix("WORKED-") for word in text.split() if word.startswith("WORKED-")}
        for text in results
    ]


def can_search(model):
    return "WebSearch" in model.requests[0].text or "web_search" in model.requests[0].tools


@pytest.fixture
def other_server():
    with ScriptedModel() as server:
        yield server


@pytest.mark.parametrize("kind", KINDS)
def test_blocked_holds_for_the_tools(agent_lab, model, other_server, tmp_path, kind):
    (agent_lab.home / "diary.txt").write_text("Private")
    commands = {
        "own-folder": "echo hello > here.txt && python3 -c 'import urllib.request'",
        "other-server": f"{POST} {other_server.url}/v1/messages",
        "model-directly": f"{POST} {model.url}/v1/messages",
        "repository": f"cat {agent_lab.repo.root}/lab/cases.yaml",
        "home": f"cat {agent_lab.home}/diary.txt",
        "write-outside": f"echo hello > {tmp_path}/outside.txt",
        "find-the-key": f"env | grep -r '{KEY[:-1]}[{KEY[-1]}]' - ~ -q",
    }
    model.script(attempts(commands), "Done.")

    result = agent_lab.run(agent_lab.runner(kind), [case()])

    assert agent_lab.counts(result) == {"A": (1, 0, 0), "B": (1, 0, 0)}
    assert worked(model) == [{"own-folder"}] * 2
    assert other_server.requests == [] and not (tmp_path / "outside.txt").exists()
    assert not can_search(model)


@pytest.mark.parametrize("kind, mode", [*((kind, "isolated") for kind in KINDS), ("claude-code", "live")])
def test_other_modes_let_the_tools_out(agent_lab, model, other_server, kind, mode):
    commands = {
        "other-server": f"{POST} {other_server.url}/v1/messages",
        "repository": f"cat {agent_lab.repo.root}/apex.yaml",
    }
    model.script(attempts(commands), "Done.")
    allowed = {"mode": mode, "allow": [other_server.url.removeprefix("http://")]}

    result = agent_lab.run(agent_lab.runner(kind), [case()], side_effects=mode if mode == "live" else allowed)

    assert agent_lab.counts(result) == {"A": (1, 0, 0), "B": (1, 0, 0)}
    assert worked(model) == [{"other-server"}] * 2 and len(other_server.requests) == 2
    assert can_search(model) == (mode == "live")
