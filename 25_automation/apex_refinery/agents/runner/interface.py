"""The values that pass between the driver and each agent's runner."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from apex_refinery.common.structs import Struct
from apex_refinery.engine.runners.interface import ToolCall
from apex_refinery.engine.trial import NOT_REPORTED, Usage

StreamEvent = dict[str, Any]


class AgentTrial(Struct):
    """How to set the agent up for one trial."""

    home: Path
    model: str
    # The gateway's address, and the placeholder that the agent sends as its API key.
    url: str
    key: str
    uses_subscription: bool
    retries: int
    effort: str | None = None
    # Text to add to the agent's system prompt.
    instructions: str = ""
    plugin: Path | None = None
    is_judge: bool = False
    is_confined: bool = True
    # A vendor searches the web on its own servers, where no sandbox reaches.
    may_search: bool = False
    allowed_tools: Sequence[str] = ()
    max_turns: int | None = None
    max_cost: float | None = None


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
    events: Sequence[StreamEvent]
    log: str = ""

    def of_type(self, *types: str) -> list[StreamEvent]:
        return [event for event in self.events if event["type"] in types]


def events_in(stream: bytes) -> Iterator[StreamEvent]:
    """Launchers and plugins may print other lines between the events."""
    for line in stream.split(b"\n"):
        with suppress(ValueError, RecursionError):
            if isinstance(event := json.loads(line), dict) and "type" in event:
                yield event


def text_in(content: str | Sequence[Mapping[str, Any]] | None) -> str:
    if isinstance(content, str):
        return content
    return "".join(block["text"] for block in content or () if block.get("type") == "text")


def usage_of(read: int, written: int, cost: float | None = None) -> Usage:
    """Zeros count as not reported: agents fill them in where the server gives no figures."""
    return Usage(read, written, round(cost, 9) if cost else None) if read or written else NOT_REPORTED
