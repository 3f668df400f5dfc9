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


class AgentReply(Struct):
    text: str


class SkillLoaded(Struct):
    skill: str
    folder: str = ""
    call: str = ""
    """If this call fails, the skill was not loaded after all."""


class ToolCalled(Struct):
    id: str
    action: str


class ToolReturned(Struct):
    call: str
    error: str | None = None


class Interrupted(Struct):
    """The user stopped the agent."""


Event = UserPrompt | AgentReply | SkillLoaded | ToolCalled | ToolReturned | Interrupted


def mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def blocks(content: object) -> list[dict[str, Any]]:
    return [it for it in content if isinstance(it, dict)] if isinstance(content, list) else []


def text_of(content: object) -> str:
    return string(content) or "\n".join(filter(None, (string(it.get("text")) for it in blocks(content))))


def action_of(tool: object, arguments: object) -> str:
    """The shell command, or else the tool's name and its file."""
    given = mapping(arguments)
    path = string(given.get("file_path") or given.get("path"))
    return string(given.get("command") or given.get("cmd")) or f"{string(tool)} {path}".strip()


def loaded_by_reading(path: str, call: str = "") -> list[SkillLoaded]:
    found = _SKILL_FILE.fullmatch(path) if path.endswith("SKILL.md") and len(path) < 4096 else None
    return [SkillLoaded(found[2], found[1] + found[2], call)] if found else []
