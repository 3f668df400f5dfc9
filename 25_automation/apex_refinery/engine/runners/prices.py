"""What a call costs: by the user's own prices, and else by the list that `genai-prices` ships."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from apex_refinery.common.http import LOOPBACK
from apex_refinery.common.structs import Struct
from apex_refinery.common.validation import Fields, Number
from apex_refinery.engine.trial import Usage

# A server on this machine can only pass these on to their vendor. Any other model there may be free.
_NEVER_LOCAL = re.compile(r"(?i)claude|gemini|grok|\bgpt-(?!oss)|\bo\d")


class Price(Fields):
    """For a million tokens."""

    input: Number
    output: Number
    cache_read: Number | None = None
    cache_write: Number | None = None


class TokenCounts(Struct):
    """One call's counts, under the price list's names. `input_tokens` includes the cached ones."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    # The part of `cache_write_tokens` that is kept for an hour, and costs more.
    cache_write_1h_tokens: int = 0
    web_searches: int = 0


def token_counts(usage: Any) -> TokenCounts | None:
    """From the `usage` of Messages, Responses or Chat Completions. None if it holds no real figures."""
    with suppress(KeyError, TypeError, AttributeError):
        counts = _as_reported(usage)
        # Some servers fill in zeros, and no request is free.
        if all(type(it) is int and 0 <= it < 1e12 for it in counts.as_tuple()) and any(counts.as_tuple()):
            read = min(counts.cache_read_tokens, counts.input_tokens)
            written = min(counts.cache_write_tokens, counts.input_tokens - read)
            hour = min(counts.cache_write_1h_tokens, written)
            return counts.replace(
                cache_read_tokens=read, cache_write_tokens=written, cache_write_1h_tokens=hour
            )
    return None


def _as_reported(usage: Mapping[str, Any]) -> TokenCounts:
    def within(section: str, key: str) -> Any:
        return (usage.get(section) or {}).get(key) or 0

    is_chat = "prompt_tokens" in usage
    if is_chat or "input_tokens_details" in usage:
        sent, received = ("prompt", "completion") if is_chat else ("input", "output")
        read, details = usage[f"{sent}_tokens"], f"{sent}_tokens_details"
        # Gemini and xAI count reasoning only in the total, and charge for it as output.
        output = max(usage[f"{received}_tokens"], (usage.get("total_tokens") or 0) - read)
        return TokenCounts(
            read, output, within(details, "cached_tokens"), within(details, "cache_write_tokens")
        )
    # Anthropic's `input_tokens` leaves out what was read from the cache or written to it.
    hits, writes = (usage.get(f"cache_{kind}_input_tokens") or 0 for kind in ("read", "creation"))
    return TokenCounts(
        usage["input_tokens"] + hits + writes,
        usage["output_tokens"],
        hits,
        writes,
        within("cache_creation", "ephemeral_1h_input_tokens"),
        within("server_tool_use", "web_search_requests"),
    )


class PriceList(Struct):
    url: str
    own: Mapping[str, Price] = {}

    def knows(self, model: str) -> bool:
        return model in self.own or self.lists(model)

    def lists(self, model: str) -> bool:
        return _listed_cost(self.url, model, TokenCounts(1)) is not None

    def usage(self, model: str, counts: TokenCounts) -> Usage:
        cost = self._own_cost(model, counts) if model in self.own else _listed_cost(self.url, model, counts)
        return Usage(counts.input_tokens, counts.output_tokens, cost)

    def _own_cost(self, model: str, counts: TokenCounts) -> float:
        price, hits, writes = self.own[model], counts.cache_read_tokens, counts.cache_write_tokens
        cost = (counts.input_tokens - hits - writes) * price.input + counts.output_tokens * price.output
        written = TokenCounts(writes, 0, 0, writes, counts.cache_write_1h_tokens)
        for part, rate in ((TokenCounts(hits, 0, hits), price.cache_read), (written, price.cache_write)):
            if part.input_tokens:
                cost += part.input_tokens * (price.input * self._share(model, part) if rate is None else rate)
        return cost / 1e6

    def _share(self, model: str, cached: TokenCounts) -> float:
        """Of the full price, by the list. For a model that it lacks, cached input costs the full price."""
        full = _listed_cost(self.url, model, TokenCounts(cached.input_tokens))
        return (_listed_cost(self.url, model, cached) or 0) / full if full else 1


@lru_cache(maxsize=4096)
def _listed_cost(url: str, model: str, counts: TokenCounts) -> float | None:
    if urlsplit(url).hostname in LOOPBACK and not _NEVER_LOCAL.search(model):
        return None
    # It takes a third of a second to load. It reads only its own copy of the list.
    import genai_prices

    usage = genai_prices.Usage(**{name: it for name, it in counts.as_dict().items() if it})
    # At a server that the list lacks, such as a company's proxy, the model's own vendor sets the price.
    for name, server in ((model, url), (model.rpartition("/")[2], None)):
        with suppress(LookupError):
            return float(genai_prices.calc_price(usage, name, provider_api_url=server).total_price)
    return None
