"""Real agents against a scripted model. They run under `make test-agents`, and are skipped elsewhere.

def test_it(claude, model, repo):
    model.script(Shell("apex status"), "Done.")
    ran = claude.ask("How do we stand?", "--allowedTools", "Bash", cwd=repo.root)
    assert ran.events[-1]["result"] == "Done." and "skills" in model.requests[-1].tool_results[0]
"""

import os
import socket
from pathlib import Path

import pytest

from agents.real.agent_lab import AgentLab
from agents.real.real_agents import ClaudeCode, Codex, Pi
from agents.real.scripted_model import ScriptedModel


@pytest.fixture(scope="session", autouse=True)
def installed_agents():
    """The folder with the pinned `claude`, `codex`, `pi` and `node`."""
    if "APEX_TEST_AGENTS" not in os.environ:
        pytest.skip("`make test-agents` installs the real agents and runs this")
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "agents run with loopback only"
    return Path(os.environ["APEX_TEST_AGENTS"])


@pytest.fixture
def model():
    with ScriptedModel() as server:
        yield server


@pytest.fixture
def agent_home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def claude(installed_agents, agent_home, model):
    return ClaudeCode(installed_agents, agent_home, model)


@pytest.fixture
def codex(installed_agents, agent_home, model):
    return Codex(installed_agents, agent_home, model)


@pytest.fixture
def pi(installed_agents, agent_home, model):
    return Pi(installed_agents, agent_home, model)


@pytest.fixture
def agent_lab(repo, model, tmp_path):
    return AgentLab(repo, model, tmp_path / "operator")
