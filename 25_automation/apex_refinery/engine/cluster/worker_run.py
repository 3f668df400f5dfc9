"""On a worker: one run's runners, sandbox and trials in flight."""

import asyncio
import os
import tempfile
import traceback
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from apex_refinery.common.errors import ApexError
from apex_refinery.engine.cluster.messages import GONE, Job, Message, RelayedLedger
from apex_refinery.engine.cluster.package import RunPackage, identities_of
from apex_refinery.engine.graders.judge import KnownAnswer
from apex_refinery.engine.preparation import Surroundings, assemble, keys_of
from apex_refinery.engine.run import NoSandbox, require_keys
from apex_refinery.engine.sandbox.policy import SandboxName, no_sandbox_accepted, probe
from apex_refinery.engine.scheduler.player import Player
from apex_refinery.engine.scheduler.secrets import Scrubber
from apex_refinery.engine.values import to_json


class WorkerRun:
    def __init__(self, parcel: RunPackage) -> None:
        self._parcel, self._cases = parcel, {case.id: case for case in parcel.cases}
        self._scrubber = Scrubber(())
        self._jobs: dict[int, tuple[asyncio.Task[None], RelayedLedger]] = {}
        self._cleanup = AsyncExitStack()

    def open(self, unconfined: bool, hidden: Sequence[Path]) -> SandboxName | None:
        """Raises ApexError where this machine cannot play the run."""
        parcel = self._parcel
        folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="apex-run-"))).resolve()
        shared = map(Path, filter(os.path.isabs, parcel.hidden))
        surroundings = Surroundings(folder / "empty", [folder, *hidden, *shared], habitat=parcel.habitat)
        self._cast = assemble(parcel.unpacked(folder), parcel.variants, surroundings, parcel.design.grading)
        self._scrubber = Scrubber(keys_of(self._cast, surroundings))
        self._cleanup.push_async_callback(self._cast.launcher.close)
        for runner in self._cast.runners:
            self._cleanup.push_async_callback(runner.close)
            require_keys(runner.traits, os.environ)
        self._require_same_files()
        return _accepted_sandbox(unconfined) if parcel.starts_processes else None

    async def begin(self, number: int, job: Job) -> list[Message]:
        ledger = RelayedLedger()
        self._jobs[number] = asyncio.create_task(self._perform(job, ledger)), ledger
        return await self.listen(number, False)

    async def listen(self, number: int, grants: bool) -> list[Message]:
        """What the job has to say next. `grants` answers its request to spend."""
        task, ledger = self._jobs[number]
        messages = await ledger.exchange(grants)
        if task.done():
            self._jobs.pop(number, None)
        return messages

    async def close(self) -> None:
        for task, ledger in self._jobs.values():
            task.cancel()
            ledger.say(GONE)
        await asyncio.gather(*(task for task, _ in self._jobs.values()), return_exceptions=True)
        await self._cleanup.aclose()

    def failure(self, error: Exception) -> Message:
        """Never raised to Dask, which would log it and send it on with no key removed."""
        if isinstance(error, ApexError):
            texts = map(self._scrubber.text, (error.message, error.remedy))
            return {"refusal" if isinstance(error, NoSandbox) else "halt": list(texts)}
        return {"bug": self._scrubber.text("".join(traceback.format_exception(error)))}

    async def _perform(self, job: Job, ledger: RelayedLedger) -> None:
        spec, design = self._parcel.spec, self._parcel.design
        player = Player(self._cast, ledger, self._scrubber, spec.selector, design.claims_quality)
        try:
            result = await self._result(job, player)
        except Exception as error:
            ledger.say(self.failure(error))
        else:
            refused = sorted(map(self._scrubber.text, self._cast.launcher.refused_destinations))
            ledger.say({"result": to_json(result), "refused": refused})

    async def _result(self, job: Job, player: Player) -> Any:
        if isinstance(job, KnownAnswer):
            return await player.try_judge(job)
        return await player.play(job, self._cases[job.case], self._parcel.variants[job.variant])

    def _require_same_files(self) -> None:
        for name, identity in identities_of(self._cast, self._parcel.cases).items():
            if identity != self._parcel.identities[name]:
                raise ApexError(
                    f"{name.capitalize()} is missing there, or differs.",
                    "Put the same file on every worker. Name an installed program without its folder.",
                )


def _accepted_sandbox(unconfined: bool) -> SandboxName:
    if probe().sandbox == "none" and not (unconfined or no_sandbox_accepted(os.environ)):
        raise NoSandbox(
            f"Commands cannot be confined there, because {probe().why_not}.",
            "Install bubblewrap and restart the worker, or pass --accept-no-sandbox to let commands "
            "run with the worker's own access.",
        )
    return probe().sandbox
