"""The run's connections to the workers that can play it, as they come and go."""

import asyncio
import json
import logging
import secrets
import time
from collections.abc import AsyncIterator, Callable, Collection, Coroutine
from contextlib import asynccontextmanager, suppress
from importlib import metadata
from typing import Any, cast

import msgspec

from apex_refinery import __version__
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.engine.cluster import worker
from apex_refinery.engine.cluster.package import RunPackage
from apex_refinery.engine.cluster.worker import LEASE_SECONDS, JobFailed, RunClosed, RunOpened, WorkerMessage
from apex_refinery.engine.errors import Halt
from apex_refinery.engine.sandbox.policy import SandboxName

_SECONDS_TO_OPEN = 100
_SECONDS_TO_CLOSE = 5
_POLL_SECONDS = 0.5


class WorkerLost(Exception):
    """The worker died, fell silent or was cut off. What it did meanwhile is unknown."""


class WorkerLink:
    """A trial is not a Dask task, because Dask runs a lost task again, whatever `retries` says.

    `Client.run` calls a function on one worker at most once, so only the run decides to repeat a trial.
    """

    def __init__(self, client: Any, address: str, threads: int) -> None:
        self._client, self._id = client, secrets.token_hex(8)
        self.address, self.threads = address, max(threads, 1)
        self.jobs = 0
        self.sandbox: SandboxName | None = None
        self._lost: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @property
    def is_lost(self) -> bool:
        return self._lost.done()

    def lose(self) -> None:
        if not self.is_lost:
            self._lost.set_result(None)

    async def open(self, package: RunPackage, unconfined: bool) -> None:
        """Raises WorkerLost, or ApexError where the worker cannot play the run."""
        await self._require_same_version()
        (answer,) = await self.ask(worker.open_run, package, unconfined, timeout=_SECONDS_TO_OPEN)
        self.raise_failure(answer)
        self.sandbox = cast(RunOpened, answer).sandbox

    async def keep_alive(self) -> None:
        """Renews the lease, and returns when the worker is lost."""
        with suppress(WorkerLost):
            while not (await asyncio.wait([self._lost], timeout=LEASE_SECONDS / 6))[0]:
                await self.ask(worker.renew, timeout=LEASE_SECONDS)

    async def close(self) -> None:
        """Also tried on a lost worker, which may be alive and still playing."""
        with suppress(Exception):
            closing = self._client.run(worker.close_run, self._id, workers=[self.address])
            await asyncio.wait_for(closing, _SECONDS_TO_CLOSE)

    async def ask(
        self, function: Callable[..., Any], *arguments: Any, timeout: float | None = None
    ) -> list[WorkerMessage]:
        answer = await self._call(function, self._id, *arguments, timeout=timeout)
        if isinstance(answer, Exception):
            raise Halt(
                f"The worker {self.address} cannot run Apex: {answer!r}.",
                f"Install apex-refinery {__version__} there afresh, and restart the worker.",
            )
        messages = msgspec.convert(json.loads(answer), list[WorkerMessage])
        if RunClosed() in messages:
            self.lose()
            raise WorkerLost
        return messages

    def raise_failure(self, message: WorkerMessage) -> None:
        if isinstance(message, JobFailed):
            if message.kind == "bug":
                raise RuntimeError(f"on the worker {self.address}:\n{message.message}")
            error = Halt if message.kind == "halt" else Refusal
            raise error(f"On the worker {self.address}: {message.message}", message.remedy)

    async def _require_same_version(self) -> None:
        """Calls only the standard library, because the worker may have another Apex, or none."""
        version = await self._call(metadata.version, "apex-refinery", timeout=_SECONDS_TO_OPEN)
        if version != __version__:
            has = f"Apex {version}" if isinstance(version, str) else "no Apex"
            raise Halt(
                f"The worker {self.address} has {has}, and this is Apex {__version__}.",
                f"Install Apex {__version__} there with `pip install '.[cluster]'`, and restart the worker.",
            )

    async def _call(self, function: Callable[..., Any], *arguments: Any, timeout: float | None) -> Any:
        """What the function returns or raises."""
        if self.is_lost:
            raise WorkerLost
        call = asyncio.create_task(self._sent(function, arguments))
        try:
            await asyncio.wait([call, self._lost], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        finally:
            call.cancel()
        if not call.done() or isinstance(call.result(), OSError):
            self.lose()
            raise WorkerLost
        return call.result()

    async def _sent(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        try:
            answers = await self._client.run(function, *arguments, workers=[self.address], on_error="return")
        except Exception as error:
            # A client that has lost its scheduler fails in many ways.
            return ConnectionError(error)
        return answers[self.address]


@asynccontextmanager
async def connected(address: str) -> AsyncIterator[Any]:
    """A Dask client. Time-outs and TLS come from Dask's own configuration."""
    from distributed import Client

    try:
        client = await Client(address, asynchronous=True, set_as_default=False, name="apex")  # type: ignore[no-untyped-call]
    except Exception as error:
        # Dask raises OSError, TypeError, RuntimeError or AssertionError, by what is wrong.
        reason = str(error.__cause__ or error).rpartition(">: ")[2].rstrip(".") or "it does not answer"
        raise Halt(
            f"Cannot reach a Dask scheduler at {address}: {reason}.",
            "Check the address, that `dask scheduler` runs there, and for tls:// Dask's certificates.",
        ) from None
    log = logging.getLogger("distributed.client")
    log.addFilter(_has_no_traceback)
    try:
        yield client
    finally:
        with suppress(OSError):
            await asyncio.wait_for(client.close(), _SECONDS_TO_CLOSE)
        log.removeFilter(_has_no_traceback)


def _has_no_traceback(record: logging.LogRecord) -> bool:
    """Dask logs one when it gives up on a lost scheduler, which the run reports in its own words."""
    return not record.exc_info


class WorkerPool:
    def __init__(
        self, client: Any, address: str, package: RunPackage, unconfined: bool, notify: Callable[[str], None]
    ) -> None:
        import dask.config
        from dask.utils import parse_timedelta

        self._client, self._address, self._package = client, address, package
        # Seconds to wait for the scheduler, or for a worker.
        self._timeout = float(parse_timedelta(dask.config.get("distributed.comm.timeouts.connect")))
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
        deadline = time.monotonic() + self._timeout
        while not (links := await self._new_workers()):
            await self._wait_for_a_worker(deadline)
        first = [self._admit(link, strictly=True) for link in links]
        for outcome in await asyncio.gather(*first, return_exceptions=True):
            if outcome:
                raise outcome
        self._start(self._watch())
        await self.least_busy()

    async def least_busy(self) -> WorkerLink:
        """Waits a while if there is no worker. Raises Halt."""
        deadline = time.monotonic() + self._timeout
        while self._failure is None:
            if alive := [link for link in self._usable if not link.is_lost]:
                return min(alive, key=lambda link: (link.jobs + 1) / link.threads)
            await self._wait_for_a_worker(deadline)
        raise self._failure

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.gather(*(link.close() for link in self._known.values() if not link.is_lost))

    async def _wait_for_a_worker(self, deadline: float) -> None:
        if time.monotonic() > deadline:
            # Workers are reached through the scheduler, so they are all lost with it.
            if self._client.status != "running":
                raise self._no_scheduler()
            raise Halt(
                f"The cluster at {self._address} has had no workers for {self._timeout:g} seconds.",
                f"Start one with `dask worker {self._address}`, then run again.",
            )
        await asyncio.sleep(0.1)

    def _no_scheduler(self) -> Halt:
        remedy = "Bring it back, then run again to resume."
        return Halt(f"The scheduler at {self._address} no longer answers.", remedy)

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            for link in await self._new_workers():
                self._start(self._admit(link, strictly=False))

    async def _new_workers(self) -> list[WorkerLink]:
        """A worker that was lost, and is still listed, starts afresh."""
        try:
            listed = dict(await asyncio.wait_for(self._client.nthreads(), self._timeout))
        except Exception:
            # A client that has lost its scheduler fails in many ways.
            self._forget_all_but(())
            raise self._no_scheduler() from None
        self._forget_all_but(listed)
        new = {at: WorkerLink(self._client, at, listed[at]) for at in listed if at not in self._known}
        self._known |= new
        return list(new.values())

    def _forget_all_but(self, listed: Collection[str]) -> None:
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
