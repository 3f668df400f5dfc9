"""One budget, and one limit on trials at once, for runs that go side by side in one event loop."""

import asyncio
from collections.abc import Callable

from apex_refinery.engine.scheduler.budget import NOTHING_SPENT, Budget, BudgetLedger, Reservation, Spend
from apex_refinery.engine.scheduler.log_entries import LogEntry
from apex_refinery.engine.trial import NOTHING_USED, Usage


def tightest(*budgets: Budget) -> Budget:
    columns = zip(*map(Budget.as_tuple, budgets), strict=True)
    return Budget(*(min((it for it in column if it is not None), default=None) for column in columns))


class SharedLimits:
    def __init__(self, budget: Budget, concurrency: int, spent: Spend) -> None:
        """`spent` is what all of the runs had spent before."""
        self.ledger = BudgetLedger(budget, lambda entry: None, spent, NOTHING_SPENT)
        self.turns = asyncio.Semaphore(concurrency)


class SharedLedger(BudgetLedger):
    """Logs one run's own spend. The bounds are those of `whole`."""

    def __init__(self, whole: BudgetLedger, write: Callable[[LogEntry], None], own: Spend) -> None:
        super().__init__(Budget(), write, own, NOTHING_SPENT)
        self._whole = whole
        self._in_whole: dict[int, Reservation] = {}

    @property
    def seconds_left(self) -> float:
        return self._whole.seconds_left

    def begin_trial(self) -> None:
        self._whole.begin_trial()

    def finish_trial(self) -> None:
        self._whole.finish_trial()
        super().finish_trial()

    async def reserve(self, role: str, ceiling: Usage, headroom: Usage = NOTHING_USED) -> Reservation:
        granted = await self._whole.reserve(role, ceiling, headroom)
        reservation = await super().reserve(role, ceiling, headroom)
        self._in_whole[reservation.number] = granted
        return reservation

    async def admit(self, reservation: Reservation) -> None:
        await self._whole.admit(self._in_whole[reservation.number])

    def record(self, reservation: Reservation, used: Usage) -> None:
        self._whole.record(self._in_whole[reservation.number], used)
        super().record(reservation, used)

    def overspend(self) -> str:
        return self._whole.overspend()

    def settle(self, reservation: Reservation, used: Usage) -> None:
        self._whole.settle(self._in_whole.pop(reservation.number), used)
        super().settle(reservation, used)
