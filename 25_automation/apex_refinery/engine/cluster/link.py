"""The run's connection to one worker.

A trial is not a Dask task: Dask runs a task again when its worker or its result is lost, whatever `retries`
says. `Client.run` calls a function on one worker at most once, so only the run decides to repeat a trial.
"""

import asyncio
import json
import secrets
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from typing import Any, cast

import msgspec

from apex_refinery import __version__
from apex_refinery.common.errors import Refusal
from apex_refinery.engine.cluster import worker
from apex_refinery.engine.cluster.messages import (
    LEASE_SECONDS,
    JobFailed,
    RunClosed,
    RunOpened,
    WorkerMessage,
)
from apex_refinery.engine.cluster.package import RunPackage
from apex_refinery.engine.errors import Halt
from apex_refinery.engine.sandbox.policy import SandboxName

_SECONDS_TO_OPEN = 100
_SECONDS_TO_CLOSE = 5


class WorkerLost(Exception):
    """The worker died, fell silent or was cut off. What it did meanwhile is unknown."""


class WorkerLink:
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
