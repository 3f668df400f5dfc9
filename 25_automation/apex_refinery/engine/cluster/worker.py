"""On a worker: the functions that a run calls through Dask. Each answers with messages, as JSON."""

import asyncio
import json
import threading
from collections.abc import Awaitable, Callable
from functools import cache
from pathlib import Path
from typing import Any

from apex_refinery.engine.cluster.messages import GONE, LEASE_SECONDS, Job, Message
from apex_refinery.engine.cluster.package import RunPackage
from apex_refinery.engine.cluster.worker_run import WorkerRun

Action = Callable[[WorkerRun], Awaitable[list[Message]]]
_stations: dict[str, WorkerRun] = {}
_leases: dict[str, asyncio.TimerHandle] = {}


async def open_station(id: str, parcel: RunPackage, unconfined: bool, dask_worker: Any) -> str:
    # With these a command could join the cluster. They can also be the keys themselves, as text.
    keys = (getattr(dask_worker.security, f"tls_{role}_key") for role in ("worker", "client", "scheduler"))
    hidden = [Path(key) for key in keys if key and "\n" not in key]

    async def opened(station: WorkerRun) -> list[Message]:
        return [{"result": station.open(unconfined, hidden)}]

    _stations[id] = WorkerRun(parcel)
    return await _at(id, opened)


async def begin(id: str, number: int, job: Job) -> str:
    return await _at(id, lambda station: station.begin(number, job))


async def listen(id: str, number: int, grants: bool) -> str:
    return await _at(id, lambda station: station.listen(number, grants))


async def renew(id: str) -> str:
    return await _at(id, lambda _: asyncio.sleep(0, []))


async def close_station(id: str) -> str:
    return await _at(id, lambda _: _close(id))


@cache
def _own_loop() -> asyncio.AbstractEventLoop:
    """Grading can take a while, and Dask's loop must go on sending heartbeats."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="apex-trials", daemon=True).start()
    return loop


async def _at(id: str, action: Action) -> str:
    return json.dumps(
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(_leased(id, action), _own_loop()))
    )


async def _leased(id: str, action: Action) -> list[Message]:
    station = _stations.get(id)
    if station is None:
        return [GONE]
    if id in _leases:
        _leases[id].cancel()
    _leases[id] = asyncio.get_running_loop().call_later(LEASE_SECONDS, _expire, id)
    try:
        return await action(station)
    except Exception as error:
        return [station.failure(error)]


def _expire(id: str) -> None:
    asyncio.run_coroutine_threadsafe(_close(id), _own_loop())


async def _close(id: str) -> list[Message]:
    if station := _stations.pop(id, None):
        _leases.pop(id).cancel()
        await station.close()
    return []
