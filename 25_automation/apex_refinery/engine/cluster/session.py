"""A sitting of a run whose trials are played by a cluster's workers."""

import asyncio
import re
from collections.abc import Callable
from contextlib import aclosing
from importlib.util import find_spec
from pathlib import Path

from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.engine.cluster.connection import connected
from apex_refinery.engine.cluster.dispatcher import Dispatcher
from apex_refinery.engine.cluster.link import WorkerLink
from apex_refinery.engine.cluster.package import RunPackage, pack
from apex_refinery.engine.cluster.worker_pool import WorkerPool
from apex_refinery.engine.preparation import Experiment, assemble, keys_of
from apex_refinery.engine.scheduler.budget import Spend
from apex_refinery.engine.scheduler.history import Replay
from apex_refinery.engine.scheduler.player import TrialRunners
from apex_refinery.engine.scheduler.secrets import Scrubber
from apex_refinery.engine.scheduler.session import OnProgress, Session

_ADDRESS = re.compile(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[0-9a-fA-F:]+\]):(\d{1,5})")


class Cluster(Struct):
    address: str
    parcel: RunPackage
    # Whether a person accepts workers that have no sandbox.
    unconfined: bool
    notify: Callable[[str], None]

    def sit(
        self, experiment: Experiment, folder: Path, log: Replay, on_progress: OnProgress | None, spent: Spend
    ) -> None:
        asyncio.run(self._sit(experiment, folder, log, on_progress, spent))

    async def _sit(
        self, experiment: Experiment, folder: Path, log: Replay, on_progress: OnProgress | None, spent: Spend
    ) -> None:
        """Nothing is logged before the workers have been found fit."""
        surroundings = experiment.surroundings
        async with (
            connected(self.address) as connection,
            aclosing(WorkerPool(connection, self.parcel, self.unconfined, self.notify)) as roster,
        ):
            await roster.open()
            cast = assemble(experiment.spec, experiment.variants, surroundings, experiment.design.grading)
            session = _ClusterSession(
                experiment.replace(sandbox=roster.sandbox), folder, log, on_progress, roster
            )
            await session.run(cast, Scrubber(keys_of(cast, surroundings)), spent)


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


class _ClusterSession(Session):
    def __init__(
        self,
        experiment: Experiment,
        folder: Path,
        log: Replay,
        on_progress: OnProgress | None,
        roster: WorkerPool,
    ) -> None:
        super().__init__(experiment, folder, log, on_progress)
        self._roster = roster

    def _new_player(self, cast: TrialRunners, scrubber: Scrubber) -> Dispatcher:
        is_live, refused = (
            self._experiment.spec.side_effects.mode == "live",
            cast.launcher.refused_destinations,
        )
        return Dispatcher(self._roster, self._ledger, is_live, self._note_sandbox, refused)

    def _note_sandbox(self, link: WorkerLink) -> None:
        """A worker with none may join later, and the result must say so."""
        if link.sandbox == "none" and self._experiment.sandbox != "none":
            self._experiment = self._experiment.replace(sandbox="none")
            self._write_start()
