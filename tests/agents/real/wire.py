"""Messages, Responses and (for text only) Chat Completions, as far as the scripted model needs them."""

import json
import uuid
from typing import NamedTuple

# What every reply claims to have used.
INPUT_TOKENS, OUTPUT_TOKENS = 100, 10


class Request(NamedTuple):
    path: str
    headers: dict
    body: dict

    @property
    def text(self):
        """Every string that reached the model."""
        return _text(self.body)

    @property
    def tools(self):
        """The names of the tools on offer, each with its namespace or None."""
        offered = [
            *self.body.get("tools", ()),
            *(tool for item in self._items for tool in item.get("tools", ())),
        ]
        return {
            tool.get("name", tool.get("type")): outer["name"] if "tools" in outer else None
            for outer in offered
            for tool in outer.get("tools", [outer])
        }

    @property
    def step(self):
        """How often the model has already replied in this conversation."""
        return sum(
            it.get("role") == "assistant" or it.get("type", "").endswith("_call") for it in self._items
        )

    @property
    def tool_results(self):
        blocks = [
            it for item in self._items if isinstance(item.get("content"), list) for it in item["content"]
        ]
        results = [block.get("content") for block in blocks if block["type"] == "tool_result"]
        results += [item["output"] for item in self._items if item.get("type", "").endswith("_call_output")]
        return [_text(result) for result in results]

    @property
    def _items(self):
        return self.body.get("messages") or self.body["input"]


def _text(value):
    if isinstance(value, dict):
        return _text([item for key, item in value.items() if key != "type"])
    return (
        "\n".join(map(_text, value)) if isinstance(value, list) else value if isinstance(value, str) else ""
    )


def error(status, message, kind="invalid_request_error", headers=(), **more):
    body = {"type": "error", "error": {"type": kind, "message": message, **more}}
    return (
        status,
        {"Content-Type": "application/json", **dict(headers)},
        json.dumps(body),
    )


def usage_limit(resets_at):
    """Claude Code reads the headers, and Codex the body."""
    facts = {"status": "rejected", "reset": resets_at, "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in facts.items()}
    return error(429, "The usage limit has been reached", "usage_limit_reached", headers, resets_at=resets_at)


def streamed(request, step):
    if request.path.endswith("/chat/completions"):
        return 200, {"Content-Type": "text/event-stream"}, _chat_completion(step)
    events = (_messages if "messages" in request.body else _responses)(request, step, uuid.uuid4().hex)
    text = "".join(
        f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n" for kind, fields in events
    )
    return 200, {"Content-Type": "text/event-stream"}, text


def _chat_completion(text):
    choice = {"index": 0, "delta": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    return f"data: {json.dumps({'choices': [choice], 'usage': usage})}\n\ndata: [DONE]\n\n"


def _messages(request, step, id):
    if isinstance(step, str):
        block, delta, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}, "end_turn"
    else:
        block, reason = {"type": "tool_use", "id": f"toolu_{id}", "name": step.name, "input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step.input)}
    message = {
        "id": f"msg_{id}",
        "type": "message",
        "role": "assistant",
        "model": request.body["model"],
        "content": [],
    }
    yield (
        "message_start",
        {"message": message | {"usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 0}}},
    )
    yield "content_block_start", {"index": 0, "content_block": block}
    yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    yield "message_delta", {"delta": {"stop_reason": reason}, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield "message_stop", {}


def _responses(request, step, id):
    if isinstance(step, str):
        item = {
            "type": "message",
            "id": f"msg_{id}",
            "role": "assistant",
            "content": [{"type": "output_text", "text": step}],
        }
    else:
        item = {"call_id": f"call_{id}", "name": step.name}
        if isinstance(step.input, str):
            item |= {"type": "custom_tool_call", "input": step.input}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(step.input)}
        item |= {"namespace": request.tools[step.name]} if request.tools.get(step.name) else {}
    usage = {
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    yield "response.created", {"response": {"id": f"resp_{id}"}}
    yield "response.output_item.done", {"output_index": 0, "item": item}
    yield "response.completed", {"response": {"id": f"resp_{id}", "status": "completed", "usage": usage}}
