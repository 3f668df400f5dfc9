"""What wiring an agent up consists of."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from apex_refinery.agents.install.content import InstallContent
from apex_refinery.common.structs import Struct

Keys = tuple[str | int, ...]
MCP_SERVER = {"command": "apex", "args": ["mcp"]}
RUNNER_KEYS = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN")


class SettingsEntry(Struct):
    """One value in a settings file that the user owns."""

    file: str
    keys: Keys
    value: Any
    is_item: bool = False
    """Whether `keys` lead to a list that holds the value among others."""


class Wiring(Struct):
    """Paths start at the agent's folder."""

    files: dict[str, str]
    entries: list[SettingsEntry]


class Agent(Struct):
    name: str
    program: str
    project_folder: str
    home_folder: str
    home_variable: str
    """The variable that moves `home_folder`."""
    wiring: Callable[[InstallContent, bool], Wiring]
    """Takes the content, and whether it is for the user's home."""
    first_command: str
    caveats: tuple[str, ...]
    project_caveat: str


class InstallSite(Struct):
    """Where one agent's wiring goes."""

    agent: Agent
    folder: Path
    project: Path | None
    """None for the user's home."""

    @property
    def install_command(self) -> str:
        return f"apex install {self.agent.name}" + ("" if self.project else " --user")
