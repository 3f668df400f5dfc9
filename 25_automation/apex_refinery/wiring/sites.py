"""The agents that Apex can wire up, and where each keeps its settings."""

import os
from pathlib import Path

from apex_refinery.wiring import claude_code, codex, pi
from apex_refinery.wiring.pieces import Agent, Site

AGENTS = {agent.name: agent for agent in (claude_code.AGENT, codex.AGENT, pi.AGENT)}


def project_site(agent: Agent, root: Path) -> Site:
    return Site(agent, root / agent.project_folder, root)


def home_site(agent: Agent) -> Site:
    moved = os.environ.get(agent.home_variable)
    return Site(
        agent, Path(moved).expanduser().absolute() if moved else Path.home() / agent.home_folder, None
    )
