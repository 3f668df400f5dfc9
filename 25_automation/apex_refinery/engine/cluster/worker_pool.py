"""The workers that can play a run, as they come and go."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from apex_refinery.common.errors import ApexError
from apex_refinery.engine.cluster.connection import Connection
from apex_refinery.engine.cluster.link import WorkerLink, WorkerLost
from apex_refinery.engine.cluster.package import RunPackage
from apex_refinery.engine.errors import Halt
from apex_refinery.engine.sandbox.policy import SandboxName

_POLL_SECONDS = 0.5


class WorkerPool:
    def __init__(
        self, connection: Connection, package: RunPackage, unconfined: bool, notify: Callable[[str], None]
    ) -> None:
        self._connection, self._package = connection, package
        self._unconfined, self._notify = unconfined, notify
        # Every listed worker, by address. One that was left out stays here, so that it is not asked again.
        self._known: dict[str, WorkerLink] = {}
        self._usable: list[WorkerLink] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: BaseException | None = None

    @property
    def sandbox(self) -> SandboxName | None:
        """The weakest of the workers' sandboxes."""
        sandboxes = [link.sandbox for link in self._usable]
        return "none" if "none" in sandboxes else next(iter(sandboxes), None)

    async def open(self) -> None:
        """Raises ApexError unless there are workers, and each of them can play the run."""
        await self._connection.await_a_worker()
        first = [self._admit(link, strictly=True) for link in await self._new_workers()]
        for outcome in await asyncio.gather(*first, return_exceptions=True):
            if outcome:
                raise outcome
        self._start(self._watch())
        await self.least_busy()

    async def least_busy(self) -> WorkerLink:
        """Waits a while if there is no worker. Raises Halt."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + self._connection.timeout
        while self._failure is None:
            if alive := [link for link in self._usable if not link.is_lost]:
                return min(alive, key=lambda link: (link.jobs + 1) / link.threads)
            if clock() > deadline:
                raise self._connection.no_workers()
            await asyncio.sleep(0.1)
        raise self._failure

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.gather(*(link.close() for link in self._known.values() if not link.is_lost))

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            for link in await self._new_workers():
                self._start(self._admit(link, strictly=False))

    async def _new_workers(self) -> list[WorkerLink]:
        """A worker that was lost, and is still listed, starts afresh."""
        try:
            listed = await self._connection.workers()
        except Halt:
            self._forget_all_but({})
            raise
        self._forget_all_but(listed)
        client = self._connection.client
        new = {at: WorkerLink(client, at, threads) for at, threads in listed.items() if at not in self._known}
        self._known |= new
        return list(new.values())

    def _forget_all_but(self, listed: dict[str, int]) -> None:
        for address, link in list(self._known.items()):
            if link.is_lost or address not in listed:
                link.lose()
                del self._known[address]

    async def _admit(self, link: WorkerLink, strictly: bool) -> None:
        """A run that is under way does not stop for a new worker that cannot play it."""
        try:
            await link.open(self._package, self._unconfined)
        except WorkerLost:
            return
        except ApexError as error:
            if strictly:
                raise
            self._notify(f"{error.message} It gets no trials. {error.remedy}")
        else:
            self._usable.append(link)
            self._start(self._keep_until_lost(link))

    async def _keep_until_lost(self, link: WorkerLink) -> None:
        await link.keep_alive()
        self._usable.remove(link)
        self._notify(f"The worker {link.address} was lost.")
        await link.close()

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._note_end)

    def _note_end(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            self._failure = self._failure or task.exception()
