"""Codex's transcripts. Text that Codex injects has the user's role too, so prompts are read from events."""

import json
import re
from collections.abc import Iterator

from apex_refinery.agents import events
from apex_refinery.agents.events import Event, Row, mapping, string, text_of
from apex_refinery.agents.interface import TranscriptFormat

_TYPED_SKILL = re.compile(r"<skill>\s*<name>([^<]+)</name>(?:\s*<path>([^<]*)[/\\]SKILL\.md</path>)?")
_READING = re.compile(
    r"(?i)\b(?:cat|head|nl|sed -n|type|get-content)\b[^|;&>\n]{0,200}?([^\s\"'|;&>]{1,1000}SKILL\.md)"
)


def _recognises(row: Row) -> bool:
    kinds = ("session_meta", "event_msg", "response_item")
    return row.get("type") in kinds and isinstance(row.get("payload"), dict)


def _events_of(row: Row) -> Iterator[Event]:
    payload = row["payload"]
    match payload.get("type"):
        case "item_completed":
            yield from _of_item(mapping(payload.get("item")))
        case "user_message":
            yield events.UserPrompt(string(payload.get("message")))
        case "agent_message":
            yield events.AgentReply(string(payload.get("message")))
        case "turn_aborted" if payload.get("reason", "interrupted") == "interrupted":
            yield events.Interrupted()
        case "error":
            yield events.ModelFailed()
        case "function_call":
            yield events.ToolCalled(string(payload.get("call_id")), _action_of(payload))
        case "message" if payload.get("role") == "user":
            if typed := _TYPED_SKILL.match(text_of(payload.get("content"))):
                yield events.SkillLoaded(typed[1].strip(), typed[2] or "")
                yield events.InstructionsShown(typed.string[typed.end() :].strip().removesuffix("</skill>"))


def _of_item(item: Row) -> Iterator[Event]:
    id, has_failed = string(item.get("id")), item.get("status") == "failed"
    match item.get("type"):
        case "UserMessage":
            yield events.UserPrompt(text_of(item.get("content")), id)
        case "AgentMessage":
            yield events.AgentReply(text_of(item.get("content")))
        case "CommandExecution":
            command = _command_of(item.get("command"))
            yield events.ToolCalled(id, command)
            output = string(item.get("aggregated_output") or item.get("stderr") or item.get("stdout"))
            yield events.ToolReturned(id, output if has_failed else None)
            if item.get("status") == "declined":
                yield events.Interrupted()
            elif not has_failed and "SKILL.md" in command:
                reads = [it for it in events.blocks(item.get("parsed_cmd")) if it.get("type") == "read"]
                for path in [string(it.get("path")) for it in reads] or _READING.findall(command[:4000]):
                    yield from events.loaded_by_reading(path, id)
                yield events.InstructionsShown(output, id)


def _command_of(command: object) -> str:
    words = list(map(string, command)) if isinstance(command, list) else [string(command)]
    return words[-1] if words[-2:-1] in (["-lc"], ["-c"], ["-Command"]) else " ".join(words)


def _action_of(call: Row) -> str:
    try:
        return events.action_of(call.get("name"), json.loads(string(call.get("arguments"))))
    except (ValueError, RecursionError):
        return string(call.get("name"))


FORMAT = TranscriptFormat(
    lambda project: "sessions/**/rollout-*.jsonl",
    _recognises,
    _events_of,
    working_folder=lambda row: row.get("cwd") or mapping(row.get("payload")).get("cwd"),
)
