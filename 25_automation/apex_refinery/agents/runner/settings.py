"""The options that every agent runner takes, and the limits that a case may tighten."""

from collections.abc import Mapping
from typing import Any

from apex_refinery.agents.runner.login import LOGIN_OPTIONS
from apex_refinery.common import limits
from apex_refinery.common.node import Node
from apex_refinery.common.structs import Struct
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.runners.options import Price, read_prices
from apex_refinery.engine.spec import explained
from apex_refinery.engine.trial import Usage

OPTIONS = (
    *("kind", "model", "settings", "program", "base_url", *LOGIN_OPTIONS, "neighbours", "readable", "env"),
    *(
        "timeout",
        "retries",
        "max_turns",
        "on_truncation",
        "prices",
        "max_tokens_per_trial",
        "max_cost_per_trial",
    ),
)


class AgentSettings(Struct):
    model: str
    effort: str | None
    timeout: float
    retries: int
    max_turns: int | None
    allowed_tools: tuple[str, ...]
    grades_truncated: bool
    prices: Mapping[str, Price]
    ceiling: Usage
    environment: Mapping[str, str]

    def for_trial(self, variant: Variant, case: Mapping[str, Any]) -> "AgentSettings":
        """Raises ApexError for a value that cannot be used."""
        with explained():
            limits = Node(dict(case), ("execution",))
            return self.replace(
                model=variant.model or self.model,
                effort=_effort(Node(dict(variant.settings), ("variants", "settings"))) or self.effort,
                timeout=limits.get("timeout_seconds").number(self.timeout, least=0.01),
                max_turns=limits.get("max_turns").optional_integer(least=1) or self.max_turns,
                allowed_tools=limits.get("allowed_tools").texts() or self.allowed_tools,
            )

    def priced(self, usage: Usage) -> Usage:
        price = self.prices.get(self.model)
        if price is None or usage.input_tokens is None or usage.output_tokens is None:
            return usage
        return usage.replace(cost=price.of(usage.input_tokens, usage.output_tokens))


def read_settings(options: Node) -> AgentSettings:
    options.get("neighbours").flag(False)
    tokens = options.get("max_tokens_per_trial").optional_integer()
    return AgentSettings(
        model=options.get("model").text(),
        effort=_effort(options.get("settings")),
        timeout=options.get("timeout").number(600, least=0.01),
        retries=options.get("retries").integer(4, most=limits.REQUEST_RETRIES),
        max_turns=options.get("max_turns").optional_integer(least=1),
        allowed_tools=options.get("allowed_tools").texts(),
        grades_truncated=options.get("on_truncation").choice(("error", "grade"), "error") == "grade",
        prices=read_prices(options.get("prices")),
        ceiling=Usage(tokens, 0, options.get("max_cost_per_trial").optional_number()),
        environment={name: item.scalar() for name, item in options.get("env").pairs()},
    )


def _effort(node: Node) -> str | None:
    return node.only("effort").get("effort").text("") or None
