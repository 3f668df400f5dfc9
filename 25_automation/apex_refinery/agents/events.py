"""The events of a conversation, in the same form for every agent, and helpers to read them from rows."""

import re
from typing import Any

from apex_refinery.common.structs import Struct

Row = dict[str, Any]
"""One line of a transcript, in the agent's own format."""

_SKILL_FILE = re.compile(r"(?s)(.*[/\\]|)([^/\\]+)[/\\]SKILL\.md")


class UserPrompt(Struct):
    text: str
    id: str = ""
    """Stays the same when a conversation is resumed or forked."""
    is_from_user: bool = True
    skill: str = ""
    """The skill that it invokes by name."""
    is_refusal: bool = False
    """The reason that the user typed on refusing a tool."""
    is_queued: bool = False
    """Typed while the agent worked, and read by it without stopping."""


class AgentReply(Struct):
    text: str


class SkillLoaded(Struct):
    skill: str
    folder: str = ""
    call: str = ""
    """If this call fails, the skill was not loaded after all."""


class InstructionsShown(Struct):
    """Text that the agent was shown. It is a skill's if it answers `call`, or directly follows a load."""

    text: str
    call: str = ""


class ToolCalled(Struct):
    id: str
    action: str


class ToolReturned(Struct):
    call: str
    error: str | None = None


class Interrupted(Struct):
    """The user stopped the agent."""


class ModelFailed(Struct):
    """The provider gave no reply, which is no skill's fault."""


Event = (
    UserPrompt
    | AgentReply
    | SkillLoaded
    | InstructionsShown
    | ToolCalled
    | ToolReturned
    | Interrupted
    | ModelFailed
)


def mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def blocks(content: object) -> list[dict[str, Any]]:
    return [it for it in content if isinstance(it, dict)] if isinstance(content, list) else []


def text_of(content: object) -> str:
    return string(content) or "\n".join(filter(None, (string(it.get("text")) for it in blocks(content))))


def action_of(tool: object, arguments: object) -> str:
    """The shell command, or else the tool's name and its file, sub-agent or skill."""
    given = mapping(arguments)
    path = string(next(filter(None, map(given.get, ("file_path", "path", "subagent_type", "skill"))), ""))
    return string(given.get("command") or given.get("cmd")) or f"{string(tool)} {path}".strip()


def loaded_by_reading(path: str, call: str = "") -> list[SkillLoaded]:
    found = _SKILL_FILE.fullmatch(path) if path.endswith("SKILL.md") and len(path) < 4096 else None
    return [SkillLoaded(found[2], found[1] + found[2], call)] if found else []
