"""`apex test` and `prove` for an agent: on named runners, within the allowance, and in the background."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

from apex_refinery.changes.proposals.targets import Target
from apex_refinery.common.background import BackgroundJob
from apex_refinery.common.errors import Refusal
from apex_refinery.common.layout import SETTINGS
from apex_refinery.common.text import one_line
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.scheduler.budget import Budget, Spend
from apex_refinery.engine.scheduler.shared_limits import tightest
from apex_refinery.engine.session import OnProgress, Progress
from apex_refinery.experiments.definition import named_runners
from apex_refinery.experiments.hooks import PlanExtras
from apex_refinery.experiments.proofs.plans import ProofRequest, plan_proofs_in
from apex_refinery.experiments.proofs.results import ProofReport
from apex_refinery.experiments.proofs.runs import run_proofs
from apex_refinery.experiments.suites.plans import SuitePlan, SuiteRequest, plan_in
from apex_refinery.experiments.suites.results import SuiteReport
from apex_refinery.experiments.suites.runs import run_suites
from apex_refinery.experiments.trial_options import TrialOptions
from apex_refinery.mcp.delegation import allowance, bounds, provenance
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify
from apex_refinery.repository.workspace import Workspace, open_workspace

_BY_A_PERSON = "A person can run it from the command line"


_Report = TypeVar("_Report")
Play = Callable[[TrialOptions, Notify, OnProgress], _Report]


class PlannedRuns(Protocol):
    @property
    def experiments(self) -> list[Experiment]: ...

    @property
    def fewest_trials(self) -> int: ...

    @property
    def budget(self) -> Budget: ...


class SuiteJob:
    """It lives as long as the server. If that ends first, the same request resumes it."""

    def __init__(self, repository: Repository, plan: PlannedRuns, play: Play[Any]) -> None:
        self.trials = 0
        self.report = BackgroundJob(self._run, repository, plan, play)

    def _run(self, repository: Repository, plan: PlannedRuns, play: Play[Any]) -> Any:
        budget = partial(_granted, repository, plan) if plan.experiments else None
        options = TrialOptions(owner="agent", budget=budget, on_start=allowance.enrol)
        with allowance.start_lock(repository.worktree):
            return play(options, lambda note: None, self._count)

    def _count(self, progress: Progress) -> None:
        self.trials = progress.done


_jobs: dict[str, SuiteJob] = {}
_starting = threading.Lock()


def start_or_follow(folder: Path, request: SuiteRequest, seconds: float, notify: Notify) -> SuiteReport | int:
    """The report, or else how many trials have finished. The same request follows the same run."""
    with open_workspace(folder, notify) as workspace:
        plan = _bounded_plan(workspace, folder, request)
    # After a further edit, an earlier run's result is no answer.
    key = repr((folder, request, [it.fingerprint for it in plan.experiments]))
    return followed(key, workspace.repository, plan, partial(run_suites, plan), seconds)


def prove_or_follow(folder: Path, request: ProofRequest, seconds: float, notify: Notify) -> ProofReport | int:
    """Like `start_or_follow`. The results are filed, and nothing is approved."""
    with open_workspace(folder, notify) as workspace:
        require_named(workspace, [request.runner, request.judge])
        plan = plan_proofs_in(workspace, folder, request, notify)
        for proof in plan.skills:
            own = proof.trials.plan if proof.trials else None
            _require_bounded(
                workspace, proof.target, own.experiment if own else None, own.extras if own else PlanExtras()
            )
    tried = [(it.after.digest, it.trials and it.trials.plan.experiment.fingerprint) for it in plan.skills]
    return followed(
        repr((folder, request, tried)), workspace.repository, plan, partial(run_proofs, plan), seconds
    )


def followed(
    key: str, repository: Repository, plan: PlannedRuns, play: Play[_Report], seconds: float
) -> _Report | int:
    with _starting:
        job = _jobs[key] = _jobs.get(key) or SuiteJob(repository, plan, play)
    if not job.report.ends_within(seconds):
        return job.trials
    _jobs.pop(key, None)
    report: _Report = job.report.result()
    return report


def _bounded_plan(workspace: Workspace, folder: Path, request: SuiteRequest) -> SuitePlan:
    require_named(workspace, [*request.runners, request.judge])
    plan = plan_in(workspace, folder, request)
    for skill in plan.skills:
        _require_bounded(workspace, skill.target, skill.experiment, skill.extras)
    return plan


def require_named(workspace: Workspace, runners: list[str | None]) -> None:
    provenance.require_committed_settings(workspace)
    named = named_runners(workspace)
    for name in (it for it in runners if it is not None and it not in named):
        raise Refusal(
            f"{SETTINGS} names no runner '{one_line(name, 80)}', and an agent may use no other.",
            f"Use one of: {', '.join(named)}." if named else f"{_BY_A_PERSON}, with --runner.",
        )
    if not named:
        raise Refusal(
            f"{SETTINGS} names no runner.", f"Ask the user to name one. {_BY_A_PERSON}, with --runner."
        )


def _require_bounded(
    workspace: Workspace, target: Target, experiment: Experiment | None, extras: PlanExtras
) -> None:
    provenance.require_shared_cases(workspace, target)
    if experiment and target.subject:
        provenance.require_committed_for_keys(workspace, target.subject, experiment)
        provenance.require_committed_commands(workspace, target, experiment.cases)
        bounds.require_confined(experiment)
        if extras.model_calls:
            bounds.require_bounded_calls(workspace, target.subject, extras)


def _granted(repository: Repository, plan: PlannedRuns, resumed: Spend) -> Budget:
    """What is left of the allowance already lacks what the resumed runs spent, and a budget includes it."""
    try:
        left = allowance.grant(repository, None, max(1, plan.fewest_trials - resumed.trials), Budget())
    except allowance.OverAllowance as refusal:
        refusal.remedy = f"Run fewer skills or cases. {_BY_A_PERSON}, or raise `agents.allowance`."
        raise
    return tightest(left.raised_by(resumed), plan.budget)
