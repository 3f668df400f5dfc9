"""Reaching a Dask scheduler. Time-outs and TLS come from Dask's own configuration."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from apex_refinery.common.structs import Struct
from apex_refinery.engine.errors import Halt

_SECONDS_TO_CLOSE = 5


class Connection(Struct):
    client: Any
    address: str
    # Seconds to wait for the scheduler, or for a worker.
    timeout: float

    async def workers(self) -> dict[str, int]:
        """Threads by address. Raises Halt."""
        try:
            return dict(await asyncio.wait_for(self.client.nthreads(), self.timeout))
        except Exception:
            # A client that has lost its scheduler fails in many ways.
            raise self._no_scheduler() from None

    async def await_a_worker(self) -> None:
        clock = asyncio.get_running_loop().time
        deadline = clock() + self.timeout
        while not await self.workers():
            if clock() > deadline:
                raise self.no_workers()
            await asyncio.sleep(0.1)

    def no_workers(self) -> Halt:
        """Workers are reached through the scheduler, so they are all lost with it."""
        if self.client.status != "running":
            return self._no_scheduler()
        return Halt(
            f"The cluster at {self.address} has had no workers for {self.timeout:g} seconds.",
            f"Start one with `dask worker {self.address}`, then run again.",
        )

    def _no_scheduler(self) -> Halt:
        remedy = "Bring it back, then run again to resume."
        return Halt(f"The scheduler at {self.address} no longer answers.", remedy)


@asynccontextmanager
async def connected(address: str) -> AsyncIterator[Connection]:
    import dask.config
    from dask.utils import parse_timedelta
    from distributed import Client

    timeout = float(parse_timedelta(dask.config.get("distributed.comm.timeouts.connect")))
    client = await _started(Client, address)
    log = logging.getLogger("distributed.client")
    log.addFilter(_has_no_traceback)
    try:
        yield Connection(client, address, timeout)
    finally:
        with suppress(OSError):
            await asyncio.wait_for(client.close(), _SECONDS_TO_CLOSE)
        log.removeFilter(_has_no_traceback)


def _has_no_traceback(record: logging.LogRecord) -> bool:
    """Dask logs one when it gives up on a lost scheduler, which the run reports in its own words."""
    return not record.exc_info


async def _started(client_class: Any, address: str) -> Any:
    try:
        return await client_class(address, asynchronous=True, set_as_default=False, name="apex")
    except Exception as error:
        # Dask raises OSError, TypeError, RuntimeError or AssertionError, by what is wrong.
        reason = str(error.__cause__ or error).rpartition(">: ")[2].rstrip(".") or "it does not answer"
        raise Halt(
            f"Cannot reach a Dask scheduler at {address}: {reason}.",
            "Check the address, that `dask scheduler` runs there, and for tls:// Dask's certificates.",
        ) from None
