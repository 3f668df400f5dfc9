"""The two APIs that a chat runner speaks: Anthropic's Messages, and OpenAI's Chat Completions."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal
from urllib.parse import urlsplit

from apex_refinery.common.validation import parse
from apex_refinery.engine.cases.case import Message
from apex_refinery.engine.runners.chat import ChatOptions, ChatRunner, Completion
from apex_refinery.engine.runners.images import Image
from apex_refinery.engine.runners.interface import RunnerContext

# OpenAI's own hosts, its regional ones, and Azure's.
_OPENAI_HOSTS = (".api.openai.com", ".openai.azure.com", ".cognitiveservices.azure.com")
# Beside OpenAI's reasons, those of OpenRouter, vLLM, DeepSeek and Mistral.
_STOPPED_EARLY = (
    "content_filter",
    "tool_calls",
    "function_call",
    "error",
    "abort",
    "aborted",
    "insufficient_system_resource",
)
_CUT_OFF = ("length", "model_length")


class AnthropicRunner(ChatRunner):
    """Anthropic's Messages API."""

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

    def image_block(self, image: Image) -> dict[str, Any]:
        return {
            "type": "image",
            "source": {"type": "base64", "media_type": image.media_type, "data": image.data},
        }


class _OpenAIOptions(ChatOptions):
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None


class OpenAIRunner(ChatRunner):
    """Chat Completions, at OpenAI or any compatible server."""

    DEFAULT_URL = "https://api.openai.com/v1"
    DEFAULT_KEY_NAME = "OPENAI_API_KEY"

    def __init__(self, options: Mapping[str, Any], context: RunnerContext) -> None:
        parsed = parse(options, _OpenAIOptions)
        super().__init__(parsed, context)
        # OpenAI has deprecated the older name, and some compatible servers ignore the newer.
        is_openai = f".{urlsplit(self.base_url).hostname}".endswith(_OPENAI_HOSTS)
        self._limit_field = parsed.max_tokens_field or (
            "max_completion_tokens" if is_openai else "max_tokens"
        )

    def url(self) -> str:
        return f"{self.base_url}/chat/completions"

    def headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def body(self, system: str, turns: Sequence[Message], settings: dict[str, Any]) -> dict[str, Any]:
        messages = [Message("system", system), *turns] if system else turns
        settings[self._limit_field] = settings.pop("max_tokens")
        return {**settings, "messages": [turn.as_dict() for turn in messages]}

    def completion(self, document: Any) -> Completion:
        choice = document["choices"][0]
        reason, message = choice.get("finish_reason"), choice["message"]
        if reason in _STOPPED_EARLY:
            return Completion("", fault=f"the reply stopped early ({reason})")
        # A refusal is the model's own answer.
        content = message.get("refusal") or message.get("content")
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        if not isinstance(content, str):
            return Completion("", reason in _CUT_OFF, "the reply holds no text")
        return Completion(content, reason in _CUT_OFF)

    def image_block(self, image: Image) -> dict[str, Any]:
        return {"type": "image_url", "image_url": {"url": f"data:{image.media_type};base64,{image.data}"}}
