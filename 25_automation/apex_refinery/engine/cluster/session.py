"""Running an experiment's trials on a cluster's workers."""

import re
from collections.abc import Callable
from contextlib import aclosing
from importlib.util import find_spec

from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.engine.cluster.connection import connected
from apex_refinery.engine.cluster.dispatcher import Dispatcher
from apex_refinery.engine.cluster.link import WorkerLink
from apex_refinery.engine.cluster.package import RunPackage, pack
from apex_refinery.engine.cluster.worker_pool import WorkerPool
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.scheduler.executor import TrialRunners
from apex_refinery.engine.scheduler.secrets import Scrubber
from apex_refinery.engine.session import RunRequest, RunSession

_ADDRESS = re.compile(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[0-9a-fA-F:]+\]):(\d{1,5})")


class Cluster(Struct):
    address: str
    package: RunPackage
    # Whether a person accepts workers that have no sandbox.
    unconfined: bool
    notify: Callable[[str], None]

    async def run_session(self, request: RunRequest) -> None:
        """Nothing is logged until every worker is known to be able to run the trials."""
        async with (
            connected(self.address) as connection,
            aclosing(WorkerPool(connection, self.package, self.unconfined, self.notify)) as pool,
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

    def _new_executor(self, runners: TrialRunners, scrubber: Scrubber) -> Dispatcher:
        is_live = self._experiment.spec.side_effects.mode == "live"
        refused = runners.launcher.refused_destinations
        return Dispatcher(self._pool, self._ledger, is_live, self._note_sandbox, refused)

    def _note_sandbox(self, link: WorkerLink) -> None:
        """A worker with no sandbox may join later, and the result must say so."""
        if link.sandbox == "none" and self._experiment.sandbox != "none":
            self._experiment = self._experiment.replace(sandbox="none")
            self._write_start()
