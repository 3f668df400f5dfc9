"""A runner's view of the budget, while its call holds a reservation."""

from apex_refinery.engine.scheduler.budget import BudgetAccount, Reservation
from apex_refinery.engine.trial import Usage


class ReservationMeter:
    """The `Meter` that a runner gets with its task."""

    def __init__(self, account: BudgetAccount, reservation: Reservation) -> None:
        self._account, self._reservation = account, reservation
        # Whether a call ended without reporting its use.
        self.has_gaps = False

    async def admit(self) -> None:
        await self._account.admit(self._reservation)

    def record(self, used: Usage, *, is_estimate: bool = False) -> None:
        self.has_gaps |= is_estimate
        self._account.record(self._reservation, used)
