"""The coding agents, by name. To add one, write a folder under `agents/` and a row here.

Each row implements `agents.interface.Agent`. The table is here because the engine and the repository, which
are below `agents`, read it too.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from apex_refinery.common.tables import LazyTable


class AgentBasics(Protocol):
    """The part of an agent that the layers below `agents` need."""

    name: str
    project_folder: str
    """Its settings folder in a project."""
    home_folder: str
    home_variable: str
    """The environment variable that moves `home_folder`."""
    project_skills: tuple[str, ...]
    """The folders of a project that it loads skills from."""
    home_skills: tuple[str, ...]
    plugin_skills: tuple[str, ...] = ()
    """Globs, from the user's home, for the skill folders of installed plugins."""
    command_copies: str | None = None
    """The folder into which `apex init` copies the slash commands."""
    apex_skills: str | None = None
    """The folder in which `apex install` writes SKILL.md files. They are not subjects."""
    takes_tool_list: bool = False
    """Whether its runner can limit it to the tools that a task names."""

    def runner(self) -> Callable[..., Any]:
        """Imports its `RunnerFactory`."""

    def home(self) -> Path:
        moved = os.environ.get(self.home_variable)
        return Path(moved).expanduser().absolute() if moved else Path.home() / self.home_folder


AGENTS = LazyTable[AgentBasics](
    {
        "claude-code": "apex_refinery.agents.claude_code.agent:AGENT",
        "codex": "apex_refinery.agents.codex.agent:AGENT",
        "pi": "apex_refinery.agents.pi.agent:AGENT",
    }
)
