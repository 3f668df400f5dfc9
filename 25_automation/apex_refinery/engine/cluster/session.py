"""Running an experiment's trials on a cluster's workers."""

import re
from collections.abc import Callable
from contextlib import aclosing
from importlib.util import find_spec
from itertools import count
from typing import Any, cast

from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.engine.cases.case import Case
from apex_refinery.engine.cluster import worker
from apex_refinery.engine.cluster.package import RunPackage, pack
from apex_refinery.engine.cluster.worker import Job, JobDone, Reserve, Settle, WorkerMessage
from apex_refinery.engine.cluster.worker_pool import WorkerLink, WorkerLost, WorkerPool, connected
from apex_refinery.engine.errors import Halt
from apex_refinery.engine.graders.judge import KnownAnswer
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.scheduler.budget import BudgetLedger, Reservation
from apex_refinery.engine.scheduler.executor import Slot, TrialRunners
from apex_refinery.engine.scheduler.secrets import Scrubber
from apex_refinery.engine.session import RunRequest, RunSession
from apex_refinery.engine.trial import NOT_REPORTED, Control, Trial, Usage

_ADDRESS = re.compile(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[0-9a-fA-F:]+\]):(\d{1,5})")
# A trial that kills its worker would otherwise go on to kill them all.
_MOST_LOSSES = 3
_numbers = count()


class _Abandoned(Exception):
    """Its argument says why the job is not tried again."""


class _Dispatcher(Struct):
    """Sends each job to a worker under the run's budget, and tries again if the worker is lost."""

    pool: WorkerPool
    ledger: BudgetLedger
    is_live: bool
    on_use: Callable[[WorkerLink], None]
    # Collects the destinations that the workers' sandboxes refused.
    refused: set[str]

    async def play(self, slot: Slot, case: Case, variant: Variant) -> tuple[Trial, dict[str, Any]]:
        try:
            return cast(tuple[Trial, dict[str, Any]], await self._result(slot))
        except _Abandoned as why:
            lost = Trial(*slot, status="error", error=str(why), usage={"subject": NOT_REPORTED})
            return lost, {**slot._asdict(), "turns": [], "output": "", "error": lost.error}

    async def try_judge(self, known: KnownAnswer) -> Control:
        try:
            return cast(Control, await self._result(known))
        except _Abandoned as why:
            raise Halt(f"The judge cannot be asked: {why}.", "Run again to resume.") from None

    async def _result(self, job: Job) -> object:
        losses = 0
        while losses < _MOST_LOSSES:
            link = await self.pool.least_busy()
            self.on_use(link)
            attempt = _RemoteTrial(link, self.ledger)
            try:
                last = await attempt.run(job)
            except WorkerLost:
                if attempt.has_begun and self.is_live and isinstance(job, Slot):
                    why = "its live side effects may have happened"
                    raise _Abandoned(f"its worker was lost, and it was not run again: {why}") from None
                losses += attempt.has_begun
            else:
                self.refused.update(last.refused_destinations)
                return last.result
        raise _Abandoned(f"its worker was lost {losses} times")


class _RemoteTrial:
    def __init__(self, link: WorkerLink, ledger: BudgetLedger) -> None:
        self._link, self._ledger, self._number = link, ledger, next(_numbers)
        self._reservation: Reservation | None = None
        # A job does nothing before its first reservation is granted.
        self.has_begun = False

    async def run(self, job: Job) -> JobDone:
        self._link.jobs += 1
        try:
            messages = await self._link.ask(worker.begin, self._number, job)
            while not isinstance(last := await self._handle(messages), JobDone):
                asks = any(isinstance(it, Reserve | worker.Admit) for it in messages)
                messages = await self._link.ask(worker.listen, self._number, asks)
            return last
        finally:
            self._link.jobs -= 1
            # A call that never reported counts at its ceiling.
            self._settle(NOT_REPORTED)

    async def _handle(self, messages: list[WorkerMessage]) -> WorkerMessage:
        for message in messages:
            self._link.raise_failure(message)
            if isinstance(message, Settle):
                self._settle(message.used)
            elif isinstance(message, worker.Metered) and self._reservation:
                self._ledger.record(self._reservation, message.used)
            elif isinstance(message, worker.Admit) and self._reservation:
                await self._ledger.admit(self._reservation)
            elif isinstance(message, Reserve):
                self._reservation = await self._ledger.reserve(
                    message.role, message.ceiling, message.headroom
                )
                self.has_begun = True
        return messages[-1]

    def _settle(self, used: Usage) -> None:
        if self._reservation:
            reservation, self._reservation = self._reservation, None
            self._ledger.settle(reservation, used)


class Cluster(Struct):
    address: str
    package: RunPackage
    # Whether a person accepts workers that have no sandbox.
    unconfined: bool
    notify: Callable[[str], None]

    async def run_session(self, request: RunRequest) -> None:
        """Nothing is logged until every worker is known to be able to run the trials."""
        async with (
            connected(self.address) as client,
            aclosing(WorkerPool(client, self.address, self.package, self.unconfined, self.notify)) as pool,
        ):
            await pool.open()
            experiment = request.experiment.replace(sandbox=pool.sandbox)
            await _ClusterSession(request.replace(experiment=experiment), pool).run(experiment.make_runners())


def cluster_for(
    experiment: Experiment, address: str, unconfined: bool, notify: Callable[[str], None]
) -> Cluster:
    """Connects to nothing yet. Raises ApexError for what could not run there."""
    if find_spec("distributed") is None:
        raise ApexError(
            "--scheduler needs Dask, which is not installed.",
            "From a clone of Apex, run `pip install '.[cluster]'`.",
        )
    if not (parts := _ADDRESS.fullmatch(address)) or not 0 < int(parts[1]) < 65536:
        raise ApexError("--scheduler is not an address.", "Write tcp://HOST:PORT or tls://HOST:PORT.")
    return Cluster(address, pack(experiment), unconfined, notify)


class _ClusterSession(RunSession):
    def __init__(self, request: RunRequest, pool: WorkerPool) -> None:
        super().__init__(request)
        self._pool = pool

    def _new_executor(self, runners: TrialRunners, scrubber: Scrubber) -> _Dispatcher:
        is_live = self._experiment.spec.side_effects.mode == "live"
        refused = runners.launcher.refused_destinations
        return _Dispatcher(self._pool, self._ledger, is_live, self._note_sandbox, refused)

    def _note_sandbox(self, link: WorkerLink) -> None:
        """A worker with no sandbox may join later, and the result must say so."""
        if link.sandbox == "none" and self._experiment.sandbox != "none":
            self._experiment = self._experiment.replace(sandbox="none")
            self._write_start()
