"""Runners for models' APIs. The skill is the system prompt, and each user turn gets one reply."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple
from urllib.parse import urlsplit

from msgspec import Meta

from apex_refinery.common import limits
from apex_refinery.common.text import decode_output
from apex_refinery.common.validation import (
    Fields,
    Positive,
    Text,
    Texts,
    ValidationError,
    from_root,
    json_value,
    parse,
    under,
)
from apex_refinery.engine.cases.case import Message
from apex_refinery.engine.errors import Halt, InfrastructureError
from apex_refinery.engine.runners.http import Endpoint
from apex_refinery.engine.runners.interface import Estimate, RunnerContext, Task, Traits, TrialReply, Variant
from apex_refinery.engine.runners.options import Price, Seconds, VariableName, read_base_url
from apex_refinery.engine.trial import NOT_REPORTED, Usage, total_usage
from apex_refinery.engine.values import as_text

# Each would replace the variant's text, multiply the spend or change the shape of the reply.
_RESERVED = ("model", "messages", "system", "stream", "n", "max_completion_tokens", "tools")
_MAX_TOKENS = 4096
_LIKELY_REPLY_TOKENS = 300
# For the chat template around the messages.
_TOKENS_PER_REQUEST, _TOKENS_PER_MESSAGE = 64, 16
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


class Completion(NamedTuple):
    text: str
    truncated: bool = False
    # Why the reply cannot be graded.
    fault: str | None = None


class ChatOptions(Fields):
    kind: str
    model: Text
    base_url: Any = None
    api_key_env: VariableName | None = None
    settings: dict[str, Any] = {}
    # These two are short for the same keys under `settings`.
    temperature: Any = None
    max_tokens: Any = None
    prices: dict[str, Price] = {}
    include: Texts = Texts()
    timeout: Seconds = 300
    retries: Annotated[int, Meta(ge=0, le=limits.REQUEST_RETRIES)] = 4
    on_truncation: Literal["error", "grade"] = "error"


class ChatRunner(ABC):
    DEFAULT_URL: ClassVar[str]
    DEFAULT_KEY_NAME: ClassVar[str]

    def __init__(self, options: ChatOptions, context: RunnerContext) -> None:
        self.base_url = read_base_url(options.base_url, self.DEFAULT_URL, "base_url")
        self._model, self._prices = options.model, options.prices
        self._grades_truncated = options.on_truncation == "grade"
        shorthands = {"temperature": options.temperature, "max_tokens": options.max_tokens}
        settings = options.settings | {name: it for name, it in shorthands.items() if it is not None}
        with under("settings"):
            self._settings = {"max_tokens": _MAX_TOKENS} | _checked(settings)
        with from_root("variants", "settings"):
            for variant in context.variants:
                _checked(variant.settings)
        # The vendor's key goes to another server only if `api_key_env` names it.
        is_vendor = urlsplit(self.base_url)[:2] == urlsplit(self.DEFAULT_URL)[:2]
        key_name = str(options.api_key_env or (self.DEFAULT_KEY_NAME if is_vendor else ""))
        headers = self.headers(context.environment.get(key_name, "").strip())
        self._endpoint = Endpoint(self.url(), headers, options.timeout, options.retries)
        models = {variant.model or self._model for variant in context.variants} or {self._model}
        abilities = frozenset({"cost"} if models <= self._prices.keys() else ())
        self.traits = Traits(abilities, self._model, False, options.include, (key_name,) if key_name else ())

    @abstractmethod
    def url(self) -> str: ...

    @abstractmethod
    def headers(self, key: str) -> dict[str, str]: ...

    @abstractmethod
    def body(self, system: str, turns: Sequence[Message], settings: dict[str, Any]) -> dict[str, Any]: ...

    @abstractmethod
    def completion(self, document: Any) -> Completion: ...

    @abstractmethod
    def tokens(self, usage: Mapping[str, Any]) -> tuple[Any, Any]: ...

    def estimate(self, task: Task) -> Estimate:
        """No tokeniser makes more tokens than bytes, and the server stops at `max_tokens`."""
        system, script = self._prompt(task)
        longest = int(task.variant.settings.get("max_tokens", self._settings["max_tokens"]))
        size, sent, calls = _size(system) + _TOKENS_PER_REQUEST, 0, 0
        for index, turn in enumerate(script):
            size += _size(turn.content)
            if wants_reply(script, index):
                sent, calls = sent + size, calls + 1
        resent, usual = calls * (calls - 1) // 2, min(longest, _LIKELY_REPLY_TOKENS)
        return Estimate(
            self._priced(task.variant, sent // 4 + resent * usual, calls * usual),
            self._priced(task.variant, sent + resent * (longest + _TOKENS_PER_MESSAGE), calls * longest),
        )

    async def run(self, task: Task) -> TrialReply:
        system, script = self._prompt(task)
        said: list[Message] = []
        replies: list[TrialReply] = []
        try:
            for index, turn in enumerate(script):
                said.append(turn)
                if wants_reply(script, index):
                    replies.append(await self._ask(task.variant, system, said))
                    said.append(Message("assistant", replies[-1].output))
        except (InfrastructureError, Halt) as error:
            error.usage = total_usage([error.usage, *(reply.usage for reply in replies)])
            raise
        return TrialReply.joined(replies, said)

    async def close(self) -> None:
        await self._endpoint.close()

    async def _ask(self, variant: Variant, system: str, turns: Sequence[Message]) -> TrialReply:
        settings = {**self._settings, **variant.settings, "model": variant.model or self._model}
        document, seconds = await self._endpoint.post(self.body(system, turns, settings))
        usage = self._usage(variant, document)
        try:
            text, truncated, fault = self.completion(document)
        except (KeyError, IndexError, TypeError, AttributeError):
            raise InfrastructureError(f"the reply holds no answer: {as_text(document)}", usage) from None
        if truncated and not (self._grades_truncated and text):
            fault = "the reply was cut off: raise `max_tokens`, or set `on_truncation: grade`"
        if fault:
            raise InfrastructureError(fault, usage)
        return TrialReply(text, seconds, usage, truncated=truncated)

    def _usage(self, variant: Variant, document: Any) -> Usage:
        try:
            counts = self.tokens(document["usage"])
        except (KeyError, TypeError, AttributeError):
            return NOT_REPORTED
        # Some servers fill in zeros, and no request is free.
        is_real = all(type(number) is int and number >= 0 for number in counts) and any(counts)
        return self._priced(variant, *counts) if is_real else NOT_REPORTED

    def _priced(self, variant: Variant, read: int, written: int) -> Usage:
        price = self._prices.get(variant.model or self._model)
        return Usage(read, written, price.of(read, written) if price else None)

    def _prompt(self, task: Task) -> tuple[str, list[Message]]:
        parts = [task.variant.instructions, *_attached(task.variant.other_files(self.traits.reads))]
        parts += [turn.content for turn in task.turns if turn.role == "system"]
        script = [turn for turn in task.turns if turn.role != "system"]
        if task.files:
            first = next(index for index, turn in enumerate(script) if turn.role == "user")
            script[first] = Message("user", "\n\n".join([*_attached(task.files), script[first].content]))
        return "\n\n".join(filter(None, parts)), script


def wants_reply(script: Sequence[Message], index: int) -> bool:
    return script[index].role == "user" and (index + 1 == len(script) or script[index + 1].role == "user")


def _size(text: str) -> int:
    return len(text.encode(errors="replace")) + _TOKENS_PER_MESSAGE


def _attached(files: Mapping[str, bytes]) -> list[str]:
    return [f"<file name={name!r}>\n{decode_output(data)}\n</file>" for name, data in files.items()]


def _checked(settings: Mapping[str, Any]) -> dict[str, Any]:
    for name in settings.keys() & _RESERVED:
        raise ValidationError((name,), "the runner sets this itself", "Remove it.")
    parse(settings.get("max_tokens", 1), Positive, "max_tokens")
    return dict(json_value(dict(settings)))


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

    def tokens(self, usage: Mapping[str, Any]) -> tuple[Any, Any]:
        # `input_tokens` leaves out what was read from the cache or written to it.
        cached = sum(usage.get(f"cache_{kind}_input_tokens") or 0 for kind in ("creation", "read"))
        return usage["input_tokens"] + cached, usage["output_tokens"]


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

    def tokens(self, usage: Mapping[str, Any]) -> tuple[Any, Any]:
        # Gemini and xAI count reasoning only in the total, and charge for it as output.
        read = usage["prompt_tokens"]
        return read, max(usage["completion_tokens"], (usage.get("total_tokens") or 0) - read)
