"""The agents that Apex can wire up, and where each keeps its settings."""

import os
from pathlib import Path

from apex_refinery.agents.claude_code import install as claude_code
from apex_refinery.agents.codex import install as codex
from apex_refinery.agents.install.setup import Agent, InstallSite
from apex_refinery.agents.pi import install as pi

AGENTS = {agent.name: agent for agent in (claude_code.AGENT, codex.AGENT, pi.AGENT)}


def project_site(agent: Agent, root: Path) -> InstallSite:
    return InstallSite(agent, root / agent.project_folder, root)


def home_site(agent: Agent) -> InstallSite:
    moved = os.environ.get(agent.home_variable)
    return InstallSite(
        agent, Path(moved).expanduser().absolute() if moved else Path.home() / agent.home_folder, None
    )
