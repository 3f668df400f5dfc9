"""Pi's transcripts."""

import re
from collections.abc import Iterator

from apex_refinery.agents import events
from apex_refinery.agents.events import Event, Row, mapping, string, text_of
from apex_refinery.agents.interface import TranscriptFormat

_TYPED_SKILL = re.compile(r'<skill name="([^"]+)"(?: location="([^"]*)[/\\]SKILL\.md")?')
_ABORTED = ("Command aborted", "Operation aborted")


def _recognises(row: Row) -> bool:
    return row.get("type") == "message" and isinstance(row.get("message"), dict)


def _events_of(row: Row) -> Iterator[Event]:
    message = row["message"]
    text = text_of(message.get("content"))
    match message.get("role"):
        case "user":
            yield from _of_user(text, string(row.get("id")))
        case "assistant":
            yield from _of_assistant(message, text)
        case "toolResult":
            error = "" if text.rstrip().endswith(_ABORTED) else text
            call = string(message.get("toolCallId"))
            yield events.ToolReturned(call, error if message.get("isError") else None)
            if call and message.get("toolName") == "read":
                yield events.InstructionsShown(text, call)


def _of_user(text: str, id: str) -> Iterator[Event]:
    if typed := _TYPED_SKILL.match(text):
        shown, _, said = text.rpartition("</skill>")
        yield events.UserPrompt(said.strip() or f"/skill:{typed[1]}", id, skill=typed[1])
        yield events.SkillLoaded(typed[1], typed[2] or "")
        # Pi's own tag and note come before the first blank line.
        yield events.InstructionsShown(shown.partition("\n\n")[2])
    else:
        yield events.UserPrompt(text, id)


def _of_assistant(message: Row, text: str) -> Iterator[Event]:
    if text:
        yield events.AgentReply(text)
    for call in (it for it in events.blocks(message.get("content")) if it.get("type") == "toolCall"):
        id, arguments = string(call.get("id")), mapping(call.get("arguments"))
        yield events.ToolCalled(id, events.action_of(call.get("name"), arguments))
        if call.get("name") == "read":
            yield from events.loaded_by_reading(string(arguments.get("path")), id)
    if message.get("stopReason") == "aborted":
        yield events.Interrupted()
    elif message.get("stopReason") == "error":
        yield events.ModelFailed()


FORMAT = TranscriptFormat(lambda project: "sessions/*/*.jsonl", _recognises, _events_of)
