"""Reading a sub-agent's result from a hook's payload. It imports little, as most payloads hold none."""

import re
from typing import NamedTuple

_SUB_AGENT_TOOLS = ("Agent", "Task")
# Their job is to describe, so a failure that they quote is not their own.
_READ_ONLY_AGENTS = ("Explore", "Plan")
_TEXT_KEYS = ("error", "content", "text", "result", "output", "message", "stdout", "stderr")
_UNFINISHED = ("async_launched", "running", "interrupted", "cancelled")
_DEPTH = 6


class SubAgentResult(NamedTuple):
    prompt: str
    output: str
    is_error: bool
    """Whether the payload marks it as an error. If not, `output` may still describe one."""

    @property
    def skill(self) -> str:
        named = re.search(r"(?<![\w.-])([\w.-]{1,64})[/\\]SKILL\.md", self.prompt)
        return named[1] if named else ""


def sub_agent_result(payload: object) -> SubAgentResult | None:
    if not isinstance(payload, dict) or payload.get("tool_name") not in _SUB_AGENT_TOOLS:
        return None
    given, response = _mapping(payload.get("tool_input")), payload.get("tool_response")
    prompt, status = given.get("prompt") or given.get("description"), _mapping(response).get("status")
    is_unfinished = payload.get("is_interrupt") or status in _UNFINISHED
    if is_unfinished or not isinstance(prompt, str) or not prompt.strip():
        return None
    flags = (payload.get("error"), *map(_mapping(response).get, ("is_error", "isError", "error")))
    is_error = any(flags) or status in ("failed", "error")
    if not is_error and (response is None or given.get("subagent_type") in _READ_ONLY_AGENTS):
        return None
    return SubAgentResult(prompt, _text_of([payload.get("error"), response]), is_error)


def _mapping(value: object) -> dict[str, object]:
    return value if isinstance(value, dict) else {}


def _text_of(value: object, depth: int = 0) -> str:
    if isinstance(value, dict):
        value = list(map(value.get, _TEXT_KEYS))
    if isinstance(value, list) and depth < _DEPTH:
        return "\n".join(filter(None, (_text_of(part, depth + 1) for part in value)))
    return value if isinstance(value, str) else ""
