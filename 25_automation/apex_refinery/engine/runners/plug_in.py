"""Another package's runner, which sees only the public types of `apex_refinery.runners`."""

import copy
import math
import time
from collections.abc import Callable, Mapping
from typing import Any

from apex_refinery import runners
from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.common.validation import Count, MaybeBlank, Number, ValidationError, json_value, parse
from apex_refinery.engine.cases.case import Message
from apex_refinery.engine.errors import Halt, InfrastructureError
from apex_refinery.engine.runners.chat import wants_reply
from apex_refinery.engine.runners.interface import Estimate, Task, Traits, TrialReply
from apex_refinery.engine.trial import NOT_REPORTED, Usage

_NOT_PASSED_ON = ("kind", "max_tokens_per_trial", "max_cost_per_trial")


class _KnownOptions(Struct):
    model: MaybeBlank = ""
    max_tokens_per_trial: Count | None = None
    max_cost_per_trial: Number | None = None


class PlugInRunner:
    def __init__(
        self, factory: Callable[[dict[str, Any]], runners.Runner], options: Mapping[str, Any]
    ) -> None:
        own = json_value({key: it for key, it in options.items() if key not in _NOT_PASSED_ON})
        known = parse(options, _KnownOptions)
        tokens, cost = known.max_tokens_per_trial, known.max_cost_per_trial
        self._ceiling = Usage(tokens, None if tokens is None else 0, cost)
        try:
            self._runner = factory(own)
        except ApexError as error:
            raise ValidationError((), error.message, error.remedy) from None
        except Exception as error:  # It is another package's code, and can fail in any way.
            raise ValidationError((), f"the runner cannot start: {error!r}", "Check its options.") from None
        self.traits = Traits(
            abilities=frozenset(() if cost is None else {"cost"}),
            model=known.model or None,
            deterministic=bool(getattr(self._runner, "deterministic", False)),
            key_names=tuple(getattr(self._runner, "key_names", ())),
        )

    def estimate(self, task: Task) -> Estimate:
        return Estimate(ceiling=self._ceiling)

    async def run(self, task: Task) -> TrialReply:
        started = time.monotonic()
        said: list[Message] = []
        replies: list[TrialReply] = []
        for index, turn in enumerate(task.turns):
            said.append(turn)
            if wants_reply(task.turns, index) or (not replies and index + 1 == len(task.turns)):
                replies.append(await self._ask(task, said))
                said.append(Message("assistant", replies[-1].output))
        return TrialReply.joined(replies, said).replace(seconds=time.monotonic() - started)

    async def close(self) -> None:
        if close := getattr(self._runner, "close", None):
            await close()

    async def _ask(self, task: Task, said: list[Message]) -> TrialReply:
        request = runners.Request(
            instructions=task.variant.instructions,
            turns=tuple(runners.Turn(role=it.role, content=it.content) for it in said),
            model=task.variant.model or self.traits.model,
            settings=copy.deepcopy(dict(task.variant.settings)),
        )
        try:
            reply = await self._runner.run(request)
        except runners.TrialError as error:
            raise InfrastructureError(str(error), NOT_REPORTED) from None
        except ApexError as error:
            raise Halt(error.message, error.remedy) from None
        except Exception as error:
            raise InfrastructureError(f"the runner failed: {error!r}", NOT_REPORTED) from None
        if not _is_valid(reply):
            raise Halt("The runner returned no usable `Reply`.", "Report it to the package that provides it.")
        return TrialReply(reply.output, usage=Usage(reply.input_tokens, reply.output_tokens, reply.cost))


def _is_valid(reply: object) -> bool:
    if not isinstance(reply, runners.Reply) or not isinstance(reply.output, str):
        return False
    counts = (it for it in (reply.input_tokens, reply.output_tokens) if it is not None)
    cost = reply.cost or 0
    is_cost = isinstance(cost, int | float) and 0 <= cost < math.inf
    return is_cost and all(type(it) is int and it >= 0 for it in counts)
