"""How the trials of `test`, `prove`, `ablate` and `cases draft` are run, once they are planned."""

from collections.abc import Callable
from pathlib import Path

from apex_refinery.common.structs import Struct
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.run import RemoteWorkers
from apex_refinery.engine.scheduler.budget import Budget, Spend
from apex_refinery.repository.session import Notify

# After that, the model behind a name may well be another.
RESUMABLE_FOR_SECONDS = 7 * 24 * 3600


class TrialOptions(Struct, kw_only=True):
    allow_live: bool = False
    scheduler: str | None = None
    unconfined: bool = False
    """Accepts workers that have no sandbox."""
    owner: str = ""
    """Only the same owner resumes a run."""
    budget: Callable[[Spend], Budget] | None = None
    """Replaces the plan's. It is given what the runs to resume have spent."""
    on_start: Callable[[Path], None] | None = None
    """Called with each run's folder before anything is spent there."""

    def budget_for(self, planned: Budget, resumed: Spend) -> Budget:
        return self.budget(resumed) if self.budget else planned

    def workers_for(self, experiment: Experiment, notify: Notify) -> RemoteWorkers | None:
        """None if the trials run on this machine."""
        if self.scheduler is None:
            return None
        from apex_refinery.engine.cluster.session import cluster_for

        return cluster_for(experiment, self.scheduler, self.unconfined, notify)
