"""`apex cases draft` for an agent: it writes the cases, and the pilot runs within the allowance."""

from functools import partial
from pathlib import Path

from apex_refinery.common.structs import Struct
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.scheduler.budget import Budget
from apex_refinery.experiments.case_drafts.operations import (
    CaseDraftPlan,
    CaseDraftRequest,
    DraftReport,
    draft_cases,
)
from apex_refinery.mcp.delegation import bounds, provenance
from apex_refinery.mcp.delegation.suites import followed, require_named
from apex_refinery.repository.session import Notify
from apex_refinery.repository.workspace import open_workspace


class _PilotPlan(Struct):
    experiments: list[Experiment]
    fewest_trials: int
    budget: Budget


def pilot_or_follow(
    folder: Path, request: CaseDraftRequest, seconds: float, notify: Notify
) -> DraftReport | int:
    """The report, or else how many trials have finished. `request` holds the agent's cases."""
    with open_workspace(folder, notify) as workspace:
        if request.pilot:
            require_named(workspace, [request.runner, request.judge])
        plan = CaseDraftPlan(workspace, folder, request)
        experiments, _ = plan.pilot_of([it.case for it in plan.screened(request.rows or ())[0]])
        for experiment in experiments:
            provenance.require_committed_for_keys(workspace, plan.subject, experiment)
            bounds.require_confined(experiment)

    pilot = _PilotPlan(experiments, sum(it.design.trials for it in experiments), plan.budget)
    key = repr((folder, request, [it.fingerprint for it in experiments]))
    return followed(key, workspace.repository, pilot, partial(draft_cases, plan), seconds)
