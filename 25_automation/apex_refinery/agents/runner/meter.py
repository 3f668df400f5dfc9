"""Counting what passes through a trial's gateway, whoever sent it: the agent, a subagent or a tool."""

import json
from contextlib import suppress
from typing import Any

from apex_refinery.common import limits
from apex_refinery.engine.errors import Halt
from apex_refinery.engine.runners.interface import Meter
from apex_refinery.engine.runners.prices import PriceList, TokenCounts, token_counts
from apex_refinery.engine.scheduler.budget import OutOfBudget
from apex_refinery.engine.trial import NOT_REPORTED, NOTHING_USED, Usage, total_usage, usage_beyond

# For a call that reports nothing. Most of a stream's bytes are the events around its text.
_BYTES_PER_TOKEN, _STREAMED_BYTES_PER_TOKEN = 4, 40


class TrialMeter:
    """`model` is the trial's own, and `ceiling` the most that the trial may use."""

    def __init__(
        self, prices: PriceList, model: str, budget: Meter | None = None, ceiling: Usage = NOT_REPORTED
    ) -> None:
        self._prices, self._model, self._budget, self._ceiling = prices, model, budget, ceiling
        # What the server reported. `_charged` also holds an estimate for each call where it did not.
        self.used = self._charged = NOTHING_USED
        self.has_gaps = False
        # Why the whole run must stop, or the option at whose limit this trial was ended.
        self.stop: OutOfBudget | Halt | None = None
        self.limit_reached: str | None = None

    async def admits(self) -> bool:
        for name, used, limit in (
            ("max_tokens_per_trial", self._charged.tokens, self._ceiling.tokens),
            ("max_cost_per_trial", self._charged.cost, self._ceiling.cost),
        ):
            if limit and used and used >= limit:
                self.limit_reached = name
        try:
            if self._budget:
                await self._budget.admit()
        except (OutOfBudget, Halt) as error:
            self.stop = error
        return not (self.stop or self.limit_reached)

    def call(self, asked: object, size: int) -> "MeteredCall":
        named = asked.get("model") if isinstance(asked, dict) else None
        return MeteredCall(self, named if isinstance(named, str) else self._model, size)

    def priced(self, model: str, counts: TokenCounts) -> Usage:
        """The trial's own model stands in for one that has no price, and for the full name of its alias."""
        prices, own = self._prices, self._model
        is_alias = model not in prices.own and own in prices.own and not prices.lists(own)
        return prices.usage(own if is_alias or not prices.knows(model) else model, counts)

    def record(self, used: Usage, *, is_estimate: bool = False) -> None:
        self._charged = total_usage([self._charged, used])
        self.used = self.used if is_estimate else total_usage([self.used, used])
        self.has_gaps |= is_estimate
        if self._budget:
            self._budget.record(used, is_estimate=is_estimate)


class MeteredCall:
    """Reads the usage from a reply as it passes: a stream of events, or one JSON object."""

    def __init__(self, meter: TrialMeter, model: str, size: int) -> None:
        self._meter, self._model, self._size = meter, model, size
        # A server charges for a call that is cut short too, but not for one that it refuses.
        self.is_charged = True
        self._unread, self._received = bytearray(), 0
        self._usage: dict[str, Any] = {}
        self._recorded, self._has_ended = NOTHING_USED, False

    def read(self, chunk: bytes) -> None:
        self._received += len(chunk)
        if len(self._unread) <= limits.MODEL_REPLY_BYTES:
            self._unread += chunk
        if b"\n" in chunk and not self._unread[:64].lstrip().startswith(b"{"):
            *lines, self._unread = self._unread.split(b"\n")
            for line in lines:
                self._note(line)

    def close(self) -> None:
        self._note(self._unread)
        if self.is_charged and not (self._has_ended and self._recorded.tokens):
            sent = 0 if self._recorded.input_tokens else self._size
            counts = TokenCounts(sent // _BYTES_PER_TOKEN, self._received // _STREAMED_BYTES_PER_TOKEN)
            self._meter.record(self._meter.priced(self._model, counts), is_estimate=True)

    def _note(self, line: bytearray) -> None:
        if not self.is_charged or b'"usage"' not in line:
            return
        with suppress(ValueError, RecursionError, KeyError, AttributeError):
            event = json.loads(line.removeprefix(b"data:"))
            usage = event.get("usage") or (event.get("response") or event["message"])["usage"]
            # Messages gives the input at its start, and the output at its end.
            self._usage |= {key: value for key, value in usage.items() if value or key not in self._usage}
            self._has_ended = event.get("type") != "message_start"
        if counts := token_counts(self._usage):
            so_far = self._meter.priced(self._model, counts)
            if (added := usage_beyond(so_far, self._recorded)).tokens:
                self._meter.record(added)
                self._recorded = so_far
