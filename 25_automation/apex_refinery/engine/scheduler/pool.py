"""Doing jobs in order, a bounded number at once, until they are done or the run must stop."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Generic, TypeVar

from apex_refinery.engine.errors import Halt
from apex_refinery.engine.scheduler.budget import BudgetLedger, OutOfBudget
from apex_refinery.engine.scheduler.log_entries import FINISHED, STOPPED, StopCause

Job = TypeVar("Job")
_WATCH_SECONDS = 0.1
# Workers that start together get their replies together, and each then waits for all to be handled.
_STAGGER_SECONDS = 0.003
# After a stop request, trials in flight have been paid for, and get this long to finish.
GRACE_SECONDS = 3.0


def _out_of(bound: str) -> StopCause:
    return StopCause(
        "out_of_budget", f"The budget's {bound} allows no more.", "Raise it, then run again to resume."
    )


class Scheduler(Generic[Job]):
    """`perform` stores its own result. `should_stop` is asked ten times a second."""

    def __init__(
        self,
        perform: Callable[[Job], Awaitable[None]],
        ledger: BudgetLedger,
        concurrency: int,
        should_stop: Callable[[], bool],
    ) -> None:
        self._perform, self._ledger, self._concurrency = perform, ledger, concurrency
        self._should_stop = should_stop
        self._ending: StopCause | None = None
        self._give_up_at = float("inf")

    async def run(self, jobs: Iterable[Job]) -> StopCause:
        rest = iter(jobs)
        first = list(islice(rest, self._concurrency))
        queue = chain(first, rest)
        workers = {asyncio.create_task(self._work(queue, number)) for number in range(len(first))}
        try:
            await self._watch(workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
        return self._ending or FINISHED

    async def _work(self, queue: Iterator[Job], number: int) -> None:
        await asyncio.sleep(number * _STAGGER_SECONDS)
        for job in queue:
            if self._ledger.seconds_left <= 0:
                self._end(_out_of("max_seconds"), 0)
            if self._ending:
                return
            try:
                await self._perform(job)
            except OutOfBudget as bound:
                self._end(_out_of(str(bound)), float("inf"))
            except Halt as halt:
                self._end(StopCause("halted", halt.message, halt.remedy), GRACE_SECONDS)

    async def _watch(self, workers: set[asyncio.Task[None]]) -> None:
        while workers and time.monotonic() < self._give_up_at:
            pause = max(0, min(_WATCH_SECONDS, self._ledger.seconds_left))
            done, workers = await asyncio.wait(workers, timeout=pause, return_when=asyncio.FIRST_EXCEPTION)
            for worker in done:
                worker.result()
            if workers and self._ledger.seconds_left <= 0:
                self._end(_out_of("max_seconds"), 0)
            elif workers and self._should_stop():
                self._end(STOPPED, GRACE_SECONDS)

    def _end(self, ending: StopCause, grace: float) -> None:
        self._ending = self._ending or ending
        self._give_up_at = min(self._give_up_at, time.monotonic() + grace)
