"""The options that every agent runner takes, and what a variant or a case may change in them."""

from typing import Annotated, Literal, Self

from msgspec import Meta

from apex_refinery.common import limits
from apex_refinery.common.validation import (
    Count,
    Fields,
    MaybeBlank,
    Number,
    Positive,
    Scalar,
    Text,
    Texts,
    parse,
)
from apex_refinery.engine.runners.interface import Task
from apex_refinery.engine.runners.options import Price, Seconds, VariableName
from apex_refinery.engine.spec import explained
from apex_refinery.engine.trial import Usage


class _ModelSettings(Fields):
    effort: MaybeBlank = ""


class CaseLimits(Fields, forbid_unknown_fields=False):
    timeout_seconds: Seconds | None = None
    max_turns: Positive | None = None
    allowed_tools: Texts = Texts()

    @classmethod
    def of(cls, task: Task) -> Self:
        with explained():
            return parse(dict(task.agent), cls, "execution")


class AgentOptions(Fields):
    kind: str
    model: Text
    settings: _ModelSettings = _ModelSettings()
    program: MaybeBlank | None = None
    base_url: MaybeBlank | None = None
    api_key_env: VariableName | None = None
    token_env: VariableName | None = None
    token_file: Text | None = None
    neighbours: bool = False
    readable: list[Text] = []
    env: dict[str, Scalar] = {}
    timeout: Seconds = 600
    retries: Annotated[int, Meta(ge=0, le=limits.REQUEST_RETRIES)] = 4
    max_turns: Positive | None = None
    on_truncation: Literal["error", "grade"] = "error"
    prices: dict[str, Price] = {}
    max_tokens_per_trial: Count | None = None
    max_cost_per_trial: Number | None = None

    def for_trial(self, task: Task) -> Self:
        """Raises ApexError for a value that cannot be used."""
        with explained():
            settings = parse(dict(task.variant.settings), _ModelSettings, "variants", "settings")
        case = CaseLimits.of(task)
        return self.replace(
            model=task.variant.model or self.model,
            settings=settings if settings.effort else self.settings,
            timeout=case.timeout_seconds or self.timeout,
            max_turns=case.max_turns or self.max_turns,
        )

    def priced(self, usage: Usage) -> Usage:
        price = self.prices.get(self.model)
        if price is None or usage.input_tokens is None or usage.output_tokens is None:
            return usage
        return usage.replace(cost=price.of(usage.input_tokens, usage.output_tokens))
