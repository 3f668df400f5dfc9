"""The text of a reply: from server-sent events, JSON lines, one JSON object, or plain text."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.widgets.widget import NoReply

EVENT_STREAM = "text/event-stream"
DONE = "[DONE]"
_RERUN = "Rerun. If it recurs, see the service's log."
_TEXT_KEYS = ("choices", "delta", "message", "reply", "body", "content", "text", "token")
_LAST_FLAGS = ("done", "final", "finished")
_NOT_THE_REPLY = re.compile(r"reason|think|tool|ping|status|usage|meta|heartbeat|keep.?alive")
_CLOSING = re.compile(r"(?:^|[._-])(?:done|complete|completed|final|finish|end|stop)$")


class _Event(Struct):
    name: str
    data: str


def reply_in(media_type: str, body: str) -> str:
    if media_type == EVENT_STREAM:
        events = list(_server_sent(body))
        text = _joined(events)
        if _is_unfinished(events):
            raise NoReply("The stream broke off before its end.", _RERUN)
        return text
    if media_type.endswith(("ndjson", "jsonl", "jsonlines")):
        return _joined(_Event("", line) for line in body.split("\n") if line.strip())
    if media_type.endswith("json") and body.strip():
        if _as_json(body) is None:
            raise NoReply("The reply is neither a JSON object nor JSON text.", "Check the `play` route.")
        return _joined([_Event("", body)])
    if media_type == "text/html":
        raise NoReply("The reply is a web page.", "Check `base_url`, the `play` route and the token.")
    return body


def _server_sent(body: str) -> Iterator[_Event]:
    """As the HTML standard reads them, except that a last event that is cut short is an error."""
    name, data = "", list[str]()
    *lines, unended = re.split(r"\r\n|\n|\r", body.removeprefix("\ufeff"))
    for line in [*lines, *filter(None, [unended])]:
        field, _, value = line.partition(":")
        if not line:
            yield from [_Event(name, "\n".join(data))] if data else []
            name, data = "", []
        elif field == "data":
            data.append(value.removeprefix(" "))
        elif field == "event":
            name = value.strip()
    if data == [DONE]:
        yield _Event(name, DONE)
    elif data:
        raise NoReply("The stream ended in the middle of an event.", _RERUN)


def _is_unfinished(events: list[_Event]) -> bool:
    """Only a stream of `choices` is known to mark its end."""
    values = (_as_json(it.data) for it in events)
    lists = (it.get("choices") for it in values if isinstance(it, dict))
    choices = [choice for it in lists if isinstance(it, list) for choice in it if isinstance(choice, dict)]
    is_closed = any(it.data == DONE or _CLOSING.search(it.name) for it in events)
    return bool(choices) and not (is_closed or any(it.get("finish_reason") for it in choices))


def _joined(events: Iterable[_Event]) -> str:
    listed = [(it, _as_json(it.data)) for it in events]
    # In a stream of bare text, a piece that happens to stand in quotes keeps them.
    is_bare = any(value is None and it.name in ("", "message") and it.data != DONE for it, value in listed)
    parts, length = list[str](), 0
    for event, value in listed:
        if event.data == DONE:
            break
        fields = value if isinstance(value, dict) else {}
        kind = str(fields.get("type") or event.name).lower()
        if "error" in kind or fields.get("error"):
            problem = _text_of(fields.get("error") or value) or event.data
            raise NoReply(f"The reply ended in an error: {problem}", "Rerun, or try another --model.")
        # A closing event may repeat the whole reply.
        if _NOT_THE_REPLY.search(kind) or (_CLOSING.search(kind) and (length or value is None)):
            continue
        text = event.data if value is None or (is_bare and not fields) else _text_of(value)
        is_last = any(fields.get(it) is True for it in _LAST_FLAGS)
        if text and not (is_last and len(text) == length and text == "".join(parts)):
            parts.append(text)
            length += len(text)
    return "".join(parts)


def _as_json(data: str) -> dict[str, Any] | str | None:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(data), dict | str):
            return value
    return None


def _text_of(value: Any, depth: int = 0) -> str:
    if depth > limits.YAML_DEPTH:
        raise NoReply(f"The reply is nested more than {limits.YAML_DEPTH} levels deep.", _RERUN)
    if isinstance(value, dict):
        if value.get("role") in ("user", "system", "tool"):
            return ""  # Some services echo the turn that they were sent.
        return next(filter(None, (_text_of(value.get(key), depth + 1) for key in _TEXT_KEYS)), "")
    if isinstance(value, list):
        return "".join(_text_of(it, depth + 1) for it in value)
    return value if isinstance(value, str) else ""
