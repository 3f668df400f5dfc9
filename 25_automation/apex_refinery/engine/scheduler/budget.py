"""Bounds on spending. A call reserves the most that it could use, and an agent's calls are metered."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Protocol

from apex_refinery.common.structs import Struct
from apex_refinery.engine.errors import Halt
from apex_refinery.engine.scheduler.log_entries import LogEntry
from apex_refinery.engine.trial import NOTHING_USED, Usage


class Budget(Struct):
    max_trials: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    max_seconds: float | None = None

    def raised_by(self, spend: "Spend") -> "Budget":
        spent = spend.trials, spend.total.tokens, spend.total.cost, spend.seconds
        pairs = zip(self.as_tuple(), spent, strict=True)
        return Budget(*(None if limit is None else limit + more for limit, more in pairs))


class Charge(Struct):
    """What counts against the budget. A call that never reported its use counts at its ceiling."""

    tokens: int = 0
    cost: float = 0.0
    calls_at_ceiling: int = 0

    def plus(self, other: "Charge") -> "Charge":
        calls = self.calls_at_ceiling + other.calls_at_ceiling
        return Charge(self.tokens + other.tokens, round(self.cost + other.cost, 12), calls)

    def less(self, other: "Charge") -> "Charge":
        return self.replace(
            tokens=max(0, self.tokens - other.tokens), cost=max(0.0, round(self.cost - other.cost, 12))
        )


class Spend(Struct):
    trials: int = 0
    seconds: float = 0.0
    by_role: Mapping[str, Charge] = {}

    @property
    def total(self) -> Charge:
        return _sum(self.by_role.values())

    def plus(self, other: "Spend") -> "Spend":
        roles = sorted({*self.by_role, *other.by_role})
        by_role = {role: self.by_role.get(role, _FREE).plus(other.by_role.get(role, _FREE)) for role in roles}
        return Spend(self.trials + other.trials, self.seconds + other.seconds, by_role)


_FREE = Charge()
NOTHING_SPENT = Spend()


class OutOfBudget(Exception):
    """Its argument names the bound."""


class Reservation(Struct):
    number: int
    role: str
    ceiling: Charge


def _sum(charges: Iterable[Charge]) -> Charge:
    return reduce(Charge.plus, charges, _FREE)


def _at_ceiling(usage: Usage) -> Charge:
    return Charge(usage.tokens or 0, usage.cost or 0.0, int(bool(usage.tokens or usage.cost)))


class BudgetAccount(Protocol):
    """What a trial needs of the ledger, which can be on another machine."""

    async def reserve(self, role: str, ceiling: Usage, headroom: Usage = NOTHING_USED) -> Reservation: ...

    async def admit(self, reservation: Reservation) -> None: ...

    def record(self, reservation: Reservation, used: Usage) -> None: ...

    def settle(self, reservation: Reservation, used: Usage) -> None: ...


class BudgetLedger:
    """`own` is this run's earlier spend. `elsewhere` is that of other runs under the same budget."""

    def __init__(
        self, budget: Budget, write: Callable[[LogEntry], None], own: Spend, elsewhere: Spend
    ) -> None:
        self._budget, self._write, self._elsewhere = budget, write, elsewhere
        self._by_role, self._total = dict(own.by_role), own.total.plus(elsewhere.total)
        self._started = time.monotonic() - own.seconds
        self._trials_begun = self._trials_finished = own.trials
        self._reserved: dict[int, Charge] = {}
        # What each reservation has been charged so far.
        self._metered: dict[int, Charge] = {}
        self._met_unpriced_call = False
        self._last_number = 0
        self._released = asyncio.Event()

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self._started, 3)

    @property
    def seconds_left(self) -> float:
        limit = self._budget.max_seconds
        return float("inf") if limit is None else limit - self._elsewhere.seconds - self.seconds

    def spend(self) -> Spend:
        return Spend(self._trials_finished, self.seconds, dict(self._by_role))

    def begin_trial(self) -> None:
        limit = self._budget.max_trials
        if limit is not None and self._trials_begun + self._elsewhere.trials >= limit:
            raise OutOfBudget("max_trials")
        self._trials_begun += 1

    def finish_trial(self) -> None:
        self._trials_finished += 1

    async def reserve(self, role: str, ceiling: Usage, headroom: Usage = NOTHING_USED) -> Reservation:
        """Waits while calls in flight may still free enough. `headroom` is for a call that must follow."""
        wanted = _at_ceiling(ceiling).plus(_at_ceiling(headroom))
        while bound := self._exceeded_bound(wanted):
            if not self._reserved:
                raise OutOfBudget(bound)
            self._released.clear()
            await self._released.wait()
        self._last_number += 1
        reservation = Reservation(self._last_number, role, _at_ceiling(ceiling))
        self._reserved[reservation.number] = wanted
        # Written first, so that a call lost to a kill still counts.
        self._write(LogEntry(hold=reservation.number, role=role, charge=reservation.ceiling.as_tuple()))
        return reservation

    async def admit(self, reservation: Reservation) -> None:
        """Lets a metered call start while anything is left, whatever the others have reserved."""
        budget = self._budget
        if budget.max_tokens is not None and self._total.tokens >= budget.max_tokens:
            raise OutOfBudget("max_tokens")
        if budget.max_cost is not None and self._total.cost >= budget.max_cost:
            raise OutOfBudget("max_cost")
        if budget.max_cost is not None and self._met_unpriced_call and not reservation.ceiling.cost:
            remedy = "Give the runner `prices` for that model, and start a new run."
            raise Halt("`max_cost` cannot be enforced: a model was called whose price is unknown.", remedy)

    def record(self, reservation: Reservation, used: Usage) -> None:
        """Charges a part of a reservation. It is logged as a call of its own, so a kill loses nothing."""
        number, charge = reservation.number, Charge(used.tokens or 0, used.cost or 0.0)
        if used.tokens and used.cost is None and not reservation.ceiling.cost:
            self._met_unpriced_call = True
        self._metered[number] = self._metered.get(number, _FREE).plus(charge)
        self._reserved[number] = self._reserved[number].less(charge)
        self._last_number += 1
        self._write(LogEntry(hold=self._last_number, role=reservation.role, charge=charge.as_tuple()))
        self._charge(self._last_number, reservation.role, charge)

    def settle(self, reservation: Reservation, used: Usage) -> None:
        """`used` is the whole, with the parts that were recorded."""
        number, ceiling = reservation.number, reservation.ceiling
        tokens = ceiling.tokens if used.tokens is None else used.tokens
        cost = ceiling.cost if used.cost is None else used.cost
        assumed = (used.tokens is None and tokens > 0) or (used.cost is None and cost > 0)
        del self._reserved[number]
        self._released.set()
        rest = Charge(tokens, cost, int(assumed)).less(self._metered.pop(number, _FREE))
        self._charge(number, reservation.role, rest)

    def overspend(self) -> str:
        """A sentence, if the run has passed its budget."""
        budget, total = self._budget, self._total
        for name, spent in (("max_cost", round(total.cost, 6)), ("max_tokens", total.tokens)):
            if (limit := getattr(budget, name)) is not None and spent > limit:
                return f"The calls in flight took the run to {spent:,}, past its {name} of {limit:,}."
        return ""

    def _charge(self, number: int, role: str, charge: Charge) -> None:
        self._by_role[role] = self._by_role.get(role, _FREE).plus(charge)
        self._total = self._total.plus(charge)
        self._write(LogEntry(settle=number, role=role, charge=charge.as_tuple(), seconds=self.seconds))

    def _exceeded_bound(self, wanted: Charge) -> str | None:
        budget = self._budget
        if budget.max_tokens is None and budget.max_cost is None:
            return None
        worst = _sum([self._total, wanted, *self._reserved.values()])
        if budget.max_tokens is not None and worst.tokens > budget.max_tokens:
            return "max_tokens"
        return "max_cost" if budget.max_cost is not None and worst.cost > budget.max_cost else None


class SpendInLog:
    """The spend in a run's log. A reservation that was never settled counts in full."""

    def __init__(self) -> None:
        self._settled: list[tuple[str, Charge]] = []
        self._reserved: dict[int, tuple[str, Charge]] = {}
        self._trials, self._seconds = 0, 0.0

    def note(self, entry: LogEntry) -> None:
        self._trials += entry.trial is not None
        self._seconds = self._seconds if entry.seconds is None else entry.seconds
        if not (number := entry.hold or entry.settle):
            return
        if entry.role is None or entry.charge is None:
            raise ValueError("a reservation has no role or no charge")
        earlier, charged = self._reserved.pop(number, None), (entry.role, Charge(*entry.charge))
        if entry.settle:
            self._settled.append(charged)
        else:
            self._reserved[number] = charged
            # Numbers start again with each resume, so the earlier call was lost to a kill.
            self._settled += [earlier] if earlier else []

    def total(self) -> Spend:
        by_role: dict[str, Charge] = {}
        for role, charge in (*self._settled, *self._reserved.values()):
            by_role[role] = by_role.get(role, _FREE).plus(charge)
        return Spend(self._trials, self._seconds, dict(sorted(by_role.items())))
