"""Anthropic's Messages API."""

from collections.abc import Mapping, Sequence
from typing import Any

from apex_refinery.common.validation import parse
from apex_refinery.engine.cases.case import Message
from apex_refinery.engine.runners.chat import ChatOptions, ChatRunner, Completion
from apex_refinery.engine.runners.interface import RunnerContext


class AnthropicRunner(ChatRunner):
    DEFAULT_URL = "https://api.anthropic.com"
    DEFAULT_KEY_NAME = "ANTHROPIC_API_KEY"

    def __init__(self, options: Mapping[str, Any], context: RunnerContext) -> None:
        super().__init__(parse(options, ChatOptions), context)

    def url(self) -> str:
        return f"{self.base_url.removesuffix('/v1')}/v1/messages"

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def body(self, system: str, turns: Sequence[Message], settings: dict[str, Any]) -> dict[str, Any]:
        body = {**settings, "messages": [turn.as_dict() for turn in turns]}
        return body | ({"system": system} if system else {})

    def completion(self, document: Any) -> Completion:
        reason = document.get("stop_reason")
        if reason in ("refusal", "pause_turn", "tool_use", "schema_enforcement_failed"):
            return Completion("", fault=f"the reply stopped early ({reason})")
        text = "".join(block["text"] for block in document["content"] if block["type"] == "text")
        return Completion(text, reason in ("max_tokens", "model_context_window_exceeded"))

    def tokens(self, usage: Mapping[str, Any]) -> tuple[Any, Any]:
        # `input_tokens` leaves out what was read from the cache or written to it.
        cached = sum(usage.get(f"cache_{kind}_input_tokens") or 0 for kind in ("creation", "read"))
        return usage["input_tokens"] + cached, usage["output_tokens"]
