import pytest

from agents.real.real_agents import DUMMY_KEY
from agents.real.scripted_model import Shell

SHELL_FLAGS = {"claude": ("--allowedTools", "Bash"), "codex": ("-s", "workspace-write"), "pi": ()}


@pytest.mark.parametrize("name", SHELL_FLAGS)
def test_an_agent_follows_the_script(name, request, model, tmp_path):
    model.script(Shell("echo $((6 * 7)) | tee answer.txt"), "It is written down.")
    ran = request.getfixturevalue(name).ask("Work it out.", *SHELL_FLAGS[name], cwd=tmp_path)
    assert ran.code == 0 and "It is written down." in ran.out, ran.err
    assert (tmp_path / "answer.txt").read_text() == "42\n"
    last = model.requests[-1]
    assert "Work it out." in last.text and "42" in last.tool_results[0]
    assert DUMMY_KEY in last.headers.get("x-api-key", last.headers.get("authorization"))
