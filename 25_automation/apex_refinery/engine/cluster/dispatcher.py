"""Sending a trial to a worker under the run's budget, and trying again if the worker is lost."""

from collections.abc import Callable
from itertools import count
from typing import Any, cast

from apex_refinery.engine.cases.case import Case
from apex_refinery.engine.cluster import worker
from apex_refinery.engine.cluster.link import WorkerLink, WorkerLost
from apex_refinery.engine.cluster.messages import Job, JobDone, Reserve, Settle, WorkerMessage
from apex_refinery.engine.cluster.worker_pool import WorkerPool
from apex_refinery.engine.errors import Halt
from apex_refinery.engine.graders.judge import KnownAnswer
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.scheduler.budget import BudgetLedger, Reservation
from apex_refinery.engine.scheduler.executor import Slot
from apex_refinery.engine.trial import NOT_REPORTED, Control, Trial, Usage

# A trial that kills its worker would otherwise go on to kill them all.
_MOST_LOSSES = 3
_numbers = count()


class _Abandoned(Exception):
    """Its argument says why the job is not tried again."""


class Dispatcher:
    """The `TrialExecutor` of a run on a cluster."""

    def __init__(
        self,
        pool: WorkerPool,
        ledger: BudgetLedger,
        is_live: bool,
        on_use: Callable[[WorkerLink], None],
        refused: set[str],
    ) -> None:
        """`refused` collects the destinations that the workers' sandboxes kept trials from."""
        self._pool, self._ledger, self._is_live = pool, ledger, is_live
        self._on_use, self._refused = on_use, refused

    async def play(self, slot: Slot, case: Case, variant: Variant) -> tuple[Trial, dict[str, Any]]:
        try:
            return cast(tuple[Trial, dict[str, Any]], await self._result(slot))
        except _Abandoned as why:
            lost = Trial(*slot, status="error", error=str(why), usage={"subject": NOT_REPORTED})
            return lost, {**slot._asdict(), "turns": [], "output": "", "error": lost.error}

    async def try_judge(self, known: KnownAnswer) -> Control:
        try:
            return cast(Control, await self._result(known))
        except _Abandoned as why:
            raise Halt(f"The judge cannot be asked: {why}.", "Run again to resume.") from None

    async def _result(self, job: Job) -> object:
        losses = 0
        while losses < _MOST_LOSSES:
            link = await self._pool.least_busy()
            self._on_use(link)
            attempt = _RemoteTrial(link, self._ledger)
            try:
                last = await attempt.run(job)
            except WorkerLost:
                if attempt.has_begun and self._is_live and isinstance(job, Slot):
                    raise _Abandoned(
                        "its worker was lost, and it was not run again: "
                        "its live side effects may have happened"
                    ) from None
                losses += attempt.has_begun
            else:
                self._refused.update(last.refused_destinations)
                return last.result
        raise _Abandoned(f"its worker was lost {losses} times")


class _RemoteTrial:
    def __init__(self, link: WorkerLink, ledger: BudgetLedger) -> None:
        self._link, self._ledger, self._number = link, ledger, next(_numbers)
        self._reservation: Reservation | None = None
        # A job does nothing before its first reservation is granted.
        self.has_begun = False

    async def run(self, job: Job) -> JobDone:
        self._link.jobs += 1
        try:
            messages = await self._link.ask(worker.begin, self._number, job)
            while not isinstance(last := await self._handle(messages), JobDone):
                messages = await self._link.ask(worker.listen, self._number, isinstance(last, Reserve))
            return last
        finally:
            self._link.jobs -= 1
            # A call that never reported counts at its ceiling.
            self._settle(NOT_REPORTED)

    async def _handle(self, messages: list[WorkerMessage]) -> WorkerMessage:
        for message in messages:
            self._link.raise_failure(message)
            if isinstance(message, Settle):
                self._settle(message.used)
            elif isinstance(message, Reserve):
                self._reservation = await self._ledger.reserve(
                    message.role, message.ceiling, message.headroom
                )
                self.has_begun = True
        return messages[-1]

    def _settle(self, used: Usage) -> None:
        if self._reservation:
            reservation, self._reservation = self._reservation, None
            self._ledger.settle(reservation, used)
