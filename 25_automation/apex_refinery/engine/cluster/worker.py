"""On a worker: the functions that a run calls through Dask. Each answers with messages, as JSON."""

import asyncio
import json
import threading
from collections.abc import Awaitable, Callable
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from apex_refinery.engine.cluster.messages import LEASE_SECONDS, Job, RunClosed, RunOpened, WorkerMessage
from apex_refinery.engine.cluster.package import RunPackage
from apex_refinery.engine.cluster.worker_run import WorkerRun

Action = Callable[[WorkerRun], Awaitable[list[WorkerMessage]]]
_runs: dict[str, WorkerRun] = {}
_leases: dict[str, asyncio.TimerHandle] = {}


async def open_run(id: str, package: RunPackage, unconfined: bool, dask_worker: Any) -> str:
    # A command that read these files could join the cluster. Dask also takes a key's text in their place.
    keys = (getattr(dask_worker.security, f"tls_{role}_key") for role in ("worker", "client", "scheduler"))
    hidden = [Path(key) for key in keys if key and "\n" not in key]

    async def opened(run: WorkerRun) -> list[WorkerMessage]:
        return [RunOpened(run.open(unconfined, hidden))]

    _runs[id] = WorkerRun(package)
    return await _call(id, opened)


async def begin(id: str, number: int, job: Job) -> str:
    return await _call(id, lambda run: run.begin(number, job))


async def listen(id: str, number: int, grants: bool) -> str:
    return await _call(id, lambda run: run.listen(number, grants))


async def renew(id: str) -> str:
    return await _call(id, lambda _: asyncio.sleep(0, []))


async def close_run(id: str) -> str:
    return await _call(id, lambda _: _close(id))


@cache
def _own_loop() -> asyncio.AbstractEventLoop:
    """Grading can take a while, and Dask's loop must go on sending heartbeats."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="apex-trials", daemon=True).start()
    return loop


async def _call(id: str, action: Action) -> str:
    messages = await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(_leased(id, action), _own_loop()))
    return json.dumps(msgspec.to_builtins(messages))


async def _leased(id: str, action: Action) -> list[WorkerMessage]:
    run = _runs.get(id)
    if run is None:
        return [RunClosed()]
    if id in _leases:
        _leases[id].cancel()
    _leases[id] = asyncio.get_running_loop().call_later(LEASE_SECONDS, _expire, id)
    try:
        return await action(run)
    except Exception as error:
        return [run.failure(error)]


def _expire(id: str) -> None:
    asyncio.run_coroutine_threadsafe(_close(id), _own_loop())


async def _close(id: str) -> list[WorkerMessage]:
    if run := _runs.pop(id, None):
        _leases.pop(id).cancel()
        await run.close()
    return []
