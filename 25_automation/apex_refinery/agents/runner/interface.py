"""The values that pass between the driver and each agent's runner."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from apex_refinery.agents.runner.options import AgentOptions
from apex_refinery.common.structs import Struct
from apex_refinery.engine.runners.interface import ToolCall
from apex_refinery.engine.trial import NOT_REPORTED, Usage


class AgentTrial(Struct):
    """How to set the agent up for one trial."""

    home: Path
    # With the changes that the variant and the case make.
    options: AgentOptions
    # The gateway's address, and the placeholder that the agent sends as its API key.
    url: str
    key: str
    uses_subscription: bool
    # Text to add to the agent's system prompt.
    instructions: str = ""
    plugin: Path | None = None
    is_judge: bool = False
    is_confined: bool = True
    # Whether a judge has a trial's files to read.
    opens_files: bool = False
    is_live: bool = False
    allowed_tools: Sequence[str] = ()
    # What the case's format allows without a grant, if it limits tools at all.
    default_tools: Sequence[str] | None = None
    # The address of each mock MCP server, which takes `key` as a Bearer token.
    mocks: Mapping[str, str] = {}

    @property
    def mock_servers(self) -> dict[str, dict[str, Any]]:
        """As entries of `mcpServers`."""
        headers = {"Authorization": f"Bearer {self.key}"}
        return {name: {"type": "http", "url": url, "headers": headers} for name, url in self.mocks.items()}

    @property
    def may_search(self) -> bool:
        """A vendor searches the web on its own servers, where no sandbox reaches."""
        return self.is_live and not self.is_judge


class Invocation(Struct):
    """Each prompt goes to standard input, where none of it can be taken for a flag."""

    arguments: Sequence[str]
    # Added from the second turn on.
    resume: Sequence[str]
    environment: Mapping[str, str]
    home_files: Mapping[str, str]


class AgentAction(Struct):
    call: ToolCall
    result: str = ""


class AgentReport(Struct):
    """The conversation so far, as the agent's events report it."""

    # The answer to the latest prompt.
    output: str = ""
    usage: Usage = NOT_REPORTED
    actions: tuple[AgentAction, ...] = ()
    # The skills that the agent itself loaded. Reading a skill's file shows in `actions`.
    skills: tuple[str, ...] = ()
    # Why there is no answer, whatever the exit code says.
    error: str | None = None
    truncated: bool = False


class AgentTurn(Struct):
    prompt: str
    events: Sequence[dict[str, Any]]
    log: str = ""

    def of_type(self, *types: str) -> list[dict[str, Any]]:
        return [event for event in self.events if event["type"] in types]
