"""Pi's rows."""

import re
from collections.abc import Iterator

from apex_refinery.capture.transcripts import events
from apex_refinery.capture.transcripts.events import Event, mapping, string, text_of
from apex_refinery.capture.transcripts.rows import Row

_TYPED_SKILL = re.compile(r'<skill name="([^"]+)"(?: location="([^"]*)[/\\]SKILL\.md")?')
_ABORTED = ("Command aborted", "Operation aborted")


def recognises(row: Row) -> bool:
    return row.get("type") == "message" and isinstance(row.get("message"), dict)


def events_of(row: Row) -> Iterator[Event]:
    message = row["message"]
    text = text_of(message.get("content"))
    match message.get("role"):
        case "user":
            yield from _of_user(text, string(row.get("id")))
        case "assistant":
            yield from _of_assistant(message, text)
        case "toolResult":
            error = "" if text.rstrip().endswith(_ABORTED) else text
            yield events.Returned(
                string(message.get("toolCallId")), error if message.get("isError") else None
            )


def _of_user(text: str, id: str) -> Iterator[Event]:
    if typed := _TYPED_SKILL.match(text):
        yield events.Prompt(text.rpartition("</skill>")[2].strip() or f"/skill:{typed[1]}", id)
        yield events.Loaded(typed[1], typed[2] or "")
    else:
        yield events.Prompt(text, id)


def _of_assistant(message: Row, text: str) -> Iterator[Event]:
    if text:
        yield events.Reply(text)
    for call in (it for it in events.blocks(message.get("content")) if it.get("type") == "toolCall"):
        id, arguments = string(call.get("id")), mapping(call.get("arguments"))
        yield events.Called(id, events.action_of(call.get("name"), arguments))
        if call.get("name") == "read":
            yield from events.loaded_by_reading(string(arguments.get("path")), id)
    if message.get("stopReason") == "aborted":
        yield events.Interrupted()
