"""On a worker: the functions that a run calls through Dask, and the messages that they answer with.

A worker spends nothing until the run has granted a reservation.
"""

import asyncio
import json
import os
import tempfile
import threading
import traceback
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from functools import cache
from pathlib import Path
from typing import Any, Literal

import msgspec

from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.engine.cluster.package import RunPackage, identities_of
from apex_refinery.engine.graders.judge import KnownAnswer
from apex_refinery.engine.preparation import ExperimentContext, keys_of, make_runners
from apex_refinery.engine.run import NoSandbox, require_keys
from apex_refinery.engine.sandbox.policy import SandboxName, no_sandbox_accepted, probe
from apex_refinery.engine.scheduler.budget import Charge, Reservation
from apex_refinery.engine.scheduler.executor import LocalExecutor, Slot
from apex_refinery.engine.scheduler.secrets import Scrubber
from apex_refinery.engine.trial import NOTHING_USED, Control, Trial, Usage

Job = Slot | KnownAnswer
# A worker that hears nothing for this long ends the run's trials: the run may have been killed.
LEASE_SECONDS = 30.0


class RunOpened(Struct, tag=True):
    sandbox: SandboxName | None


class Reserve(Struct, tag=True):
    role: str
    ceiling: Usage
    headroom: Usage


class Admit(Struct, tag=True):
    """Asks whether a metered call may start."""


class Metered(Struct, tag=True):
    used: Usage


class Settle(Struct, tag=True):
    used: Usage


class JobDone(Struct, tag=True):
    result: Control | tuple[Trial, dict[str, Any]]
    refused_destinations: list[str]


class JobFailed(Struct, tag=True):
    kind: Literal["halt", "refusal", "bug"]
    message: str
    remedy: str = ""


class RunClosed(Struct, tag=True):
    """The worker no longer has this run."""


WorkerMessage = RunOpened | Reserve | Admit | Metered | Settle | JobDone | JobFailed | RunClosed


class RelayedLedger:
    """Passes one job's reservations on to the run's ledger. A job makes one call at a time."""

    def __init__(self) -> None:
        self._unsent: list[WorkerMessage] = []
        self._has_unsent, self._granted = asyncio.Event(), asyncio.Event()
        # An agent's subagents call side by side.
        self._asking = asyncio.Lock()

    async def reserve(self, role: str, ceiling: Usage, headroom: Usage = NOTHING_USED) -> Reservation:
        await self._ask(Reserve(role, ceiling, headroom))
        # The real reservation stays with the run.
        return Reservation(0, role, Charge())

    async def admit(self, reservation: Reservation) -> None:
        await self._ask(Admit())

    def record(self, reservation: Reservation, used: Usage) -> None:
        self.send(Metered(used))

    def settle(self, reservation: Reservation, used: Usage) -> None:
        self.send(Settle(used))

    async def _ask(self, message: Reserve | Admit) -> None:
        async with self._asking:
            self._granted.clear()
            self.send(message)
            await self._granted.wait()

    def send(self, message: WorkerMessage) -> None:
        self._unsent.append(message)
        self._has_unsent.set()

    async def exchange(self, grants: bool) -> list[WorkerMessage]:
        if grants:
            self._granted.set()
        await self._has_unsent.wait()
        self._has_unsent.clear()
        messages, self._unsent = self._unsent, []
        return messages


class WorkerRun:
    def __init__(self, package: RunPackage) -> None:
        self._package, self._cases = package, {case.id: case for case in package.cases}
        self._scrubber = Scrubber(())
        self._jobs: dict[int, tuple[asyncio.Task[None], RelayedLedger]] = {}
        self._cleanup = AsyncExitStack()

    def open(self, unconfined: bool, hidden: Sequence[Path]) -> SandboxName | None:
        """Raises ApexError where this machine cannot play the run."""
        package = self._package
        folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="apex-run-"))).resolve()
        shared = map(Path, filter(os.path.isabs, package.hidden))
        context = ExperimentContext(
            folder / "empty", [folder, *hidden, *shared], plugin_context=package.plugin_context
        )
        self._runners = make_runners(
            package.unpacked(folder), package.variants, context, package.design.grading
        )
        self._scrubber = Scrubber(keys_of(self._runners, context))
        self._cleanup.push_async_callback(self._runners.launcher.close)
        for runner in self._runners.all:
            self._cleanup.push_async_callback(runner.close)
            require_keys(runner.traits, os.environ)
        self._require_same_files()
        return _accepted_sandbox(unconfined) if package.starts_processes else None

    async def begin(self, number: int, job: Job) -> list[WorkerMessage]:
        ledger = RelayedLedger()
        self._jobs[number] = asyncio.create_task(self._perform(job, ledger)), ledger
        return await self.listen(number, False)

    async def listen(self, number: int, grants: bool) -> list[WorkerMessage]:
        """The job's next messages. `grants` grants the reservation that it asked for."""
        task, ledger = self._jobs[number]
        messages = await ledger.exchange(grants)
        if task.done():
            self._jobs.pop(number, None)
        return messages

    async def close(self) -> None:
        for task, ledger in self._jobs.values():
            task.cancel()
            ledger.send(RunClosed())
        await asyncio.gather(*(task for task, _ in self._jobs.values()), return_exceptions=True)
        await self._cleanup.aclose()

    def failure(self, error: Exception) -> JobFailed:
        """Errors travel as messages, because Dask would log an exception with any key that it holds."""
        if isinstance(error, ApexError):
            message, remedy = map(self._scrubber.text, (error.message, error.remedy))
            return JobFailed("refusal" if isinstance(error, NoSandbox) else "halt", message, remedy)
        return JobFailed("bug", self._scrubber.text("".join(traceback.format_exception(error))))

    async def _perform(self, job: Job, ledger: RelayedLedger) -> None:
        spec, design = self._package.spec, self._package.design
        executor = LocalExecutor(self._runners, ledger, self._scrubber, spec.selector, design.claims_quality)
        result: Control | tuple[Trial, dict[str, Any]]
        try:
            if isinstance(job, KnownAnswer):
                result = await executor.try_judge(job)
            else:
                result = await executor.play(job, self._cases[job.case], self._package.variants[job.variant])
        except Exception as error:
            ledger.send(self.failure(error))
        else:
            refused = sorted(map(self._scrubber.text, self._runners.launcher.refused_destinations))
            ledger.send(JobDone(result, refused))

    def _require_same_files(self) -> None:
        for name, identity in identities_of(self._runners, self._package.cases).items():
            if identity != self._package.identities[name]:
                raise ApexError(
                    f"{name.capitalize()} is missing there, or differs.",
                    "Put the same file on every worker. Name an installed program without its folder.",
                )


def _accepted_sandbox(unconfined: bool) -> SandboxName:
    if probe().sandbox == "none" and not (unconfined or no_sandbox_accepted(os.environ)):
        raise NoSandbox(
            f"Commands cannot be confined there, because {probe().why_not}.",
            f"{probe().remedy} Then restart the worker. Or pass --accept-no-sandbox to let commands "
            "run with the worker's own access.",
        )
    return probe().sandbox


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
    """The action's messages, as JSON."""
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
