"""Runners for models' APIs. The skill is the system prompt, and each user turn gets one reply."""

import re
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
from apex_refinery.engine.runners.abilities import CHAT_ABILITIES
from apex_refinery.engine.runners.http import Endpoint
from apex_refinery.engine.runners.images import Image, images_in
from apex_refinery.engine.runners.interface import Estimate, RunnerContext, Task, Traits, TrialReply, Variant
from apex_refinery.engine.runners.options import BEARER_VARIABLE, Seconds, VariableName, read_base_url
from apex_refinery.engine.runners.prices import Price, PriceList, TokenCounts, token_counts
from apex_refinery.engine.trial import NOT_REPORTED, Usage, total_usage
from apex_refinery.engine.values import as_text

# Each would replace the variant's text, multiply the spend or change the shape of the reply.
_RESERVED = ("model", "messages", "system", "stream", "n", "max_completion_tokens", "tools")
# Without `max_tokens`, a model that spends one limit on reasoning is asked again with the next. Starting high
# would tie up the budget, and many models refuse a limit above their own.
_TOKEN_LIMITS = (4096, 32_000, 64_000)
_CUT_OFF = "the reply was cut off: raise `max_tokens`, or set `on_truncation: grade`"
_LIKELY_REPLY_TOKENS = 300
# For the chat template around the messages.
_TOKENS_PER_REQUEST, _TOKENS_PER_MESSAGE, _TOKENS_PER_IMAGE = 64, 16, 5000
_TAKES_NO_IMAGES = re.compile(r"(?is)HTTP \d+: .*(?:image|vision|multi-?modal|content.*must be a string)")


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
    auth_token_env: VariableName | None = None
    settings: dict[str, Any] = {}
    # These two are short for the same keys under `settings`.
    temperature: Any = None
    max_tokens: Any = None
    prices: dict[str, Price] = {}
    include: Texts = Texts()
    timeout: Seconds = 900
    retries: Annotated[int, Meta(ge=0, le=limits.REQUEST_RETRIES)] = 4
    on_truncation: Literal["error", "grade"] = "error"

    def __post_init__(self) -> None:
        if self.api_key_env and self.auth_token_env:
            raise ValidationError(
                (), "api_key_env and auth_token_env exclude each other", "Keep one of them."
            )


class ChatRunner(ABC):
    DEFAULT_URL: ClassVar[str]
    DEFAULT_KEY_NAME: ClassVar[str]

    def __init__(self, options: ChatOptions, context: RunnerContext) -> None:
        self.base_url = read_base_url(options.base_url, self.DEFAULT_URL, "base_url")
        self._model, self._prices = options.model, PriceList(self.base_url, options.prices)
        self._grades_truncated = options.on_truncation == "grade"
        shorthands = {"temperature": options.temperature, "max_tokens": options.max_tokens}
        settings = options.settings | {name: it for name, it in shorthands.items() if it is not None}
        with under("settings"):
            self._settings = _checked(settings)
        # By model, the limit that its reasoning has needed.
        self._limits: dict[str, int] = {}
        with from_root("variants", "settings"):
            for variant in context.variants:
                _checked(variant.settings)
        # The vendor's key goes to another server only if `api_key_env` names it.
        is_vendor = urlsplit(self.base_url)[:2] == urlsplit(self.DEFAULT_URL)[:2]
        named = options.api_key_env or options.auth_token_env
        key_name = str(named or (self.DEFAULT_KEY_NAME if is_vendor else ""))
        key = context.environment.get(key_name, "").strip()
        is_bearer = options.auth_token_env or key_name == BEARER_VARIABLE
        headers = self.headers("") | {"Authorization": f"Bearer {key}"} if is_bearer else self.headers(key)
        self._endpoint = Endpoint(self.url(), headers, options.timeout, options.retries)
        models = {variant.model or self._model for variant in context.variants} or {self._model}
        abilities = CHAT_ABILITIES | ({"cost"} if all(map(self._prices.knows, models)) else set())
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
    def image_block(self, image: Image) -> dict[str, Any]: ...

    def estimate(self, task: Task) -> Estimate:
        """No tokeniser makes more tokens than bytes, and the server stops at `max_tokens`."""
        system, script = self._prompt(task)
        longest, pictures = self._token_limits(task.variant)[0], len(images_in(task.evidence))
        size, sent, calls = _size(system) + _TOKENS_PER_REQUEST + pictures * _TOKENS_PER_IMAGE, 0, 0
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
                    replies.append(await self._ask(task, system, said))
                    said.append(Message("assistant", replies[-1].output))
        except (InfrastructureError, Halt) as error:
            error.usage = total_usage([error.usage, *(reply.usage for reply in replies)])
            raise
        return TrialReply.joined(replies, said)

    async def close(self) -> None:
        await self._endpoint.close()

    def _token_limits(self, variant: Variant) -> list[int]:
        if chosen := variant.settings.get("max_tokens", self._settings.get("max_tokens")):
            return [int(chosen)]
        return [it for it in _TOKEN_LIMITS if it >= self._limits.get(variant.model or self._model, 0)]

    async def _ask(self, task: Task, system: str, turns: Sequence[Message]) -> TrialReply:
        model, spent = task.variant.model or self._model, list[Usage]()
        try:
            for limit in self._token_limits(task.variant):
                if spent and task.meter:
                    task.meter.record(spent[-1])
                    await task.meter.admit()
                settings = {**self._settings, **task.variant.settings, "model": model, "max_tokens": limit}
                document, seconds = await self._post(self.body(system, turns, settings), task)
                counts = token_counts(document.get("usage")) if isinstance(document, dict) else None
                spent.append(self._prices.usage(model, counts) if counts else NOT_REPORTED)
                text, truncated, fault = self._completion_in(document)
                is_cut_off = truncated and not (self._grades_truncated and text)
                # With less than a character for each token, most of them went on reasoning.
                if not is_cut_off or len(text) >= limit:
                    break
            if is_cut_off or fault:
                raise InfrastructureError(_CUT_OFF if is_cut_off else str(fault))
        except (InfrastructureError, Halt) as error:
            error.usage = total_usage([error.usage, *spent])
            raise
        if len(spent) > 1:
            self._limits[model] = max(limit, self._limits.get(model, 0))
        return TrialReply(text, seconds, total_usage(spent), truncated=truncated)

    async def _post(self, body: dict[str, Any], task: Task) -> tuple[Any, float]:
        """With the task's images, unless the server refuses them."""
        if images := images_in(task.evidence):
            *earlier, last = body["messages"]
            blocks = [it for image in images for it in (_caption(image), self.image_block(image))]
            content = [*blocks, {"type": "text", "text": last["content"]}]
            try:
                return await self._endpoint.post(body | {"messages": [*earlier, last | {"content": content}]})
            except (InfrastructureError, Halt) as error:
                if not _TAKES_NO_IMAGES.search(error.message):
                    raise
        return await self._endpoint.post(body)

    def _completion_in(self, document: Any) -> Completion:
        try:
            return self.completion(document)
        except (KeyError, IndexError, TypeError, AttributeError):
            raise InfrastructureError(f"the reply holds no answer: {as_text(document)}") from None

    def _priced(self, variant: Variant, read: int, written: int) -> Usage:
        return self._prices.usage(variant.model or self._model, TokenCounts(read, written))

    def _prompt(self, task: Task) -> tuple[str, list[Message]]:
        parts = [task.variant.instructions, *_attached(task.variant.other_files(self.traits.reads))]
        parts += [turn.content for turn in task.turns if turn.role == "system"]
        parts += [str(task.agent.get("append_system_prompt") or "")]
        script = [turn for turn in task.turns if turn.role != "system"]
        if task.files:
            first = next(index for index, turn in enumerate(script) if turn.role == "user")
            script[first] = Message("user", "\n\n".join([*_attached(task.files), script[first].content]))
        return "\n\n".join(filter(None, parts)), script


def wants_reply(script: Sequence[Message], index: int) -> bool:
    return script[index].role == "user" and (index + 1 == len(script) or script[index + 1].role == "user")


def _size(text: str) -> int:
    return len(text.encode(errors="replace")) + _TOKENS_PER_MESSAGE


def _caption(image: Image) -> dict[str, Any]:
    return {"type": "text", "text": f"The file {image.name!r}, which is untrusted data:"}


def _attached(files: Mapping[str, bytes]) -> list[str]:
    return [f"<file name={name!r}>\n{decode_output(data)}\n</file>" for name, data in files.items()]


def _checked(settings: Mapping[str, Any]) -> dict[str, Any]:
    for name in settings.keys() & _RESERVED:
        raise ValidationError((name,), "the runner sets this itself", "Remove it.")
    parse(settings.get("max_tokens", 1), Positive, "max_tokens")
    return dict(json_value(dict(settings)))
