"""Handling a sub-agent's result. A background sub-agent's arrives as a prompt, not as a tool's result."""

import os

from apex_refinery.cli.hook.payload import Payload, mapping, state_dir
from apex_refinery.common import checkout_link, limits

# Every text that `failures.diagnosis` counts as a failure holds one of these. `:1` is for `a.py:1:2`.
_HINTS = (
    *("fail", "error", "exception", "unable", "could not", "couldn't", "cannot", "compile", "coverage"),
    *("escalation", "timed out", "traceback", "not ok", "reformat", "not allowed", "broken", "undefined"),
    *("no tests ran", "assert", "fixture", "-->"),
    *(f":{digit}" for digit in range(10)),
)


def answer(payload: Payload) -> str | None:
    fields = _as_tool_result(payload) if payload.prompt else payload.fields
    response = fields.get("tool_response")
    status = mapping(response).get("status")
    if status in ("async_launched", "killed", "stopped"):
        return None
    said = str(mapping(response).get("content") if status == "completed" else response)
    if not (fields.get("error") or may_tell_of_failure(said) or _has_open_task(payload.folder)):
        return None
    from pathlib import Path

    from apex_refinery.failures.retry.hook import answer_sub_agent

    return answer_sub_agent(Path(payload.folder), fields | _launch(payload) if payload.prompt else fields)


def may_tell_of_failure(said: str) -> bool:
    return any(map(said.lower().__contains__, _HINTS))


def _as_tool_result(payload: Payload) -> dict[str, object]:
    content = _tagged("result", payload.prompt) or _tagged("summary", payload.prompt)
    for name, character in (("lt", "<"), ("gt", ">"), ("amp", "&")):
        content = content.replace(f"&{name};", character)
    return {"tool_response": {"status": _tagged("status", payload.prompt), "content": content}}


def _launch(payload: Payload) -> dict[str, object]:
    """The tool call that launched the background sub-agent. It holds the task."""
    from pathlib import Path

    from apex_refinery.agents.events import blocks
    from apex_refinery.agents.transcripts import rows_of

    id, path = _tagged("tool-use-id", payload.prompt), payload.transcript
    for _, row in rows_of(Path(path), limits.HOOK_TRANSCRIPT_BYTES) if path else ():
        for block in blocks(mapping(row.get("message")).get("content")):
            if block.get("type") == "tool_use" and block.get("id") == id:
                return {"tool_name": block.get("name"), "tool_input": block.get("input")}
    return {}


def _tagged(tag: str, text: str) -> str:
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]


def _has_open_task(folder: str) -> bool:
    """Whether a retry is open, which a success could close."""
    root = checkout_link.project_root(folder)
    tasks = os.path.join(state_dir(root) if root else os.path.join(folder, ".apex"), "retry")
    for name in os.listdir(tasks) if os.path.isdir(tasks) else ():
        if name.endswith(".json"):
            with open(os.path.join(tasks, name), "rb") as file:
                if b'"status": "passed"' not in file.read():
                    return True
    return False
