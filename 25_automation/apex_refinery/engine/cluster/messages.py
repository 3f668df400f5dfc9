"""What a worker tells the run. It spends nothing until the run has granted a reservation."""

import asyncio
from typing import Any, Literal

from apex_refinery.common.structs import Struct
from apex_refinery.engine.graders.judge import KnownAnswer
from apex_refinery.engine.sandbox.policy import SandboxName
from apex_refinery.engine.scheduler.budget import Charge, Reservation
from apex_refinery.engine.scheduler.executor import Slot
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


WorkerMessage = RunOpened | Reserve | Settle | JobDone | JobFailed | RunClosed


class RelayedLedger:
    """Passes one job's reservations on to the run's ledger. A job makes one call at a time."""

    def __init__(self) -> None:
        self._unsent: list[WorkerMessage] = []
        self._has_unsent, self._granted = asyncio.Event(), asyncio.Event()

    async def reserve(self, role: str, ceiling: Usage, headroom: Usage = NOTHING_USED) -> Reservation:
        self._granted.clear()
        self.send(Reserve(role, ceiling, headroom))
        await self._granted.wait()
        # The real reservation stays with the run.
        return Reservation(0, role, Charge())

    def settle(self, reservation: Reservation, used: Usage) -> None:
        self.send(Settle(used))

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
