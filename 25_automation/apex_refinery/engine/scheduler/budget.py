"""Hard bounds on spending. Each call reserves the most that it could use before it starts."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

from apex_refinery.common.structs import Struct
from apex_refinery.engine.trial import NOTHING_USED, Usage


class Budget(Struct):
    max_trials: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    max_seconds: float | None = None


class Charge(Struct):
    """What counts against the budget. A call that never reported its use counts at its ceiling."""

    tokens: int = 0
    cost: float = 0.0
    calls_at_ceiling: int = 0

    def plus(self, other: "Charge") -> "Charge":
        calls = self.calls_at_ceiling + other.calls_at_ceiling
        return Charge(self.tokens + other.tokens, round(self.cost + other.cost, 12), calls)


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
    total = _FREE
    for charge in charges:
        total = total.plus(charge)
    return total


def _at_ceiling(usage: Usage) -> Charge:
    return Charge(usage.tokens or 0, usage.cost or 0.0, int(bool(usage.tokens or usage.cost)))


class BudgetAccount(Protocol):
    """What a trial needs of the ledger, which can be on another machine."""

    async def reserve(self, role: str, ceiling: Usage, headroom: Usage = NOTHING_USED) -> Reservation: ...

    def settle(self, hold: Reservation, used: Usage) -> None: ...


class BudgetLedger:
    """`own` is this run's earlier spend. `elsewhere` is that of other runs under the same budget."""

    def __init__(
        self, budget: Budget, write: Callable[[dict[str, Any]], None], own: Spend, elsewhere: Spend
    ) -> None:
        self._budget, self._write, self._elsewhere = budget, write, elsewhere
        self._by_role, self._total = dict(own.by_role), own.total.plus(elsewhere.total)
        self._started = time.monotonic() - own.seconds
        self._trials_begun = self._trials_finished = own.trials
        self._holds: dict[int, Charge] = {}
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
        while bound := self._passed_by(wanted):
            if not self._holds:
                raise OutOfBudget(bound)
            self._released.clear()
            await self._released.wait()
        self._last_number += 1
        hold = Reservation(self._last_number, role, _at_ceiling(ceiling))
        self._holds[hold.number] = wanted
        # Written first, so that a call lost to a kill still counts.
        self._write({"hold": hold.number, "role": role, "charge": hold.ceiling.as_tuple()})
        return hold

    def settle(self, hold: Reservation, used: Usage) -> None:
        tokens = hold.ceiling.tokens if used.tokens is None else used.tokens
        cost = hold.ceiling.cost if used.cost is None else used.cost
        assumed = (used.tokens is None and tokens > 0) or (used.cost is None and cost > 0)
        charge = Charge(tokens, cost, int(assumed))
        self._by_role[hold.role] = self._by_role.get(hold.role, _FREE).plus(charge)
        self._total = self._total.plus(charge)
        del self._holds[hold.number]
        self._released.set()
        settled = {"settle": hold.number, "role": hold.role, "charge": charge.as_tuple()}
        self._write({**settled, "seconds": self.seconds})

    def _passed_by(self, wanted: Charge) -> str | None:
        budget = self._budget
        if budget.max_tokens is None and budget.max_cost is None:
            return None
        worst = _sum([self._total, wanted, *self._holds.values()])
        if budget.max_tokens is not None and worst.tokens > budget.max_tokens:
            return "max_tokens"
        return "max_cost" if budget.max_cost is not None and worst.cost > budget.max_cost else None


class SpendInLog:
    """The spend in a run's log. Holds that were never settled count in full."""

    def __init__(self) -> None:
        self._charges: dict[str, list[Charge]] = {}
        self._open_holds: dict[int, Mapping[str, Any]] = {}
        self._trials, self._seconds = 0, 0.0

    def note(self, entry: Mapping[str, Any]) -> None:
        self._trials, self._seconds = self._trials + ("trial" in entry), entry.get("seconds", self._seconds)
        # Numbers start again with each resume, so a number that is still open was lost.
        closed = self._open_holds.pop(entry.get("hold") or entry.get("settle") or 0, None)
        if "hold" in entry:
            self._open_holds[entry["hold"]] = entry
        if final := entry if "settle" in entry else closed:
            self._charges.setdefault(final["role"], []).append(Charge(*final["charge"]))

    def total(self) -> Spend:
        by_role = {role: _sum(own) for role, own in self._charges.items()}
        for lost in self._open_holds.values():
            by_role[lost["role"]] = by_role.get(lost["role"], _FREE).plus(Charge(*lost["charge"]))
        return Spend(self._trials, self._seconds, dict(sorted(by_role.items())))
