"""What a run and its workers say to each other. A worker spends nothing without the run's leave."""

import asyncio
from typing import Any

from apex_refinery.engine.graders.judge import KnownAnswer
from apex_refinery.engine.scheduler.budget import Charge, Reservation
from apex_refinery.engine.scheduler.player import Slot
from apex_refinery.engine.trial import NOTHING_USED, Usage

Job = Slot | KnownAnswer
# Plain JSON, named by one of: reserve, settle, result, halt, refusal, bug, gone.
Message = dict[str, Any]
GONE: Message = {"gone": True}
# A worker that hears nothing for this long ends the run's trials: the run may have been killed.
LEASE_SECONDS = 30.0


class RelayedLedger:
    """One job's way to the run's ledger. A job makes one call at a time."""

    def __init__(self) -> None:
        self._unsent: list[Message] = []
        self._has_news, self._granted = asyncio.Event(), asyncio.Event()

    async def reserve(self, role: str, ceiling: Usage, headroom: Usage = NOTHING_USED) -> Reservation:
        self._granted.clear()
        self.say({"reserve": [role, ceiling.as_tuple(), headroom.as_tuple()]})
        await self._granted.wait()
        # The real hold stays with the run.
        return Reservation(0, role, Charge())

    def settle(self, hold: Reservation, used: Usage) -> None:
        self.say({"settle": used.as_tuple()})

    def say(self, message: Message) -> None:
        self._unsent.append(message)
        self._has_news.set()

    async def exchange(self, grants: bool) -> list[Message]:
        if grants:
            self._granted.set()
        await self._has_news.wait()
        self._has_news.clear()
        news, self._unsent = self._unsent, []
        return news
