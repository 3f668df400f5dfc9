"""`apex test` for an agent: on named runners, within the allowance, and in the background."""

import threading
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path

from apex_refinery.common.errors import Refusal
from apex_refinery.common.layout import SETTINGS
from apex_refinery.common.text import one_line
from apex_refinery.engine.scheduler.budget import Budget, Spend
from apex_refinery.engine.scheduler.shared_limits import tightest
from apex_refinery.engine.session import Progress
from apex_refinery.experiments.definition import named_runners
from apex_refinery.experiments.suites.plans import SuitePlan, SuiteRequest, plan_in
from apex_refinery.experiments.suites.results import SuiteReport
from apex_refinery.experiments.suites.runs import SuiteOptions, run_suites
from apex_refinery.mcp.delegation import allowance, bounds, provenance
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify
from apex_refinery.repository.workspace import Workspace, open_workspace

_BY_A_PERSON = "A person can run it with `apex test`"


class SuiteJob:
    """It lives as long as the server. If that ends first, the same request resumes it."""

    def __init__(self, repository: Repository, plan: SuitePlan) -> None:
        self.trials, self.report = 0, Future[SuiteReport]()
        threading.Thread(target=self._run, args=(repository, plan), daemon=True).start()

    def _run(self, repository: Repository, plan: SuitePlan) -> None:
        budget = partial(_granted, repository, plan) if plan.experiments else None
        options = SuiteOptions(owner="agent", budget=budget, on_start=allowance.enrol)
        try:
            with allowance.start_lock(repository.worktree):
                self.report.set_result(run_suites(plan, options, lambda note: None, self._count))
        except Exception as error:
            self.report.set_exception(error)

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
    with _starting:
        job = _jobs[key] = _jobs.get(key) or SuiteJob(workspace.repository, plan)
    with suppress(TimeoutError):
        job.report.exception(seconds)
    if not job.report.done():
        return job.trials
    _jobs.pop(key, None)
    return job.report.result()


def _bounded_plan(workspace: Workspace, folder: Path, request: SuiteRequest) -> SuitePlan:
    provenance.require_committed_settings(workspace)
    named = named_runners(workspace)
    for name in (it for it in (*request.runners, request.judge) if it is not None and it not in named):
        raise Refusal(
            f"{SETTINGS} names no runner '{one_line(name, 80)}', and an agent may use no other.",
            f"Use one of: {', '.join(named)}." if named else f"{_BY_A_PERSON} --runner.",
        )
    if not named:
        raise Refusal(f"{SETTINGS} names no runner.", f"Ask the user to name one. {_BY_A_PERSON} --runner.")
    plan = plan_in(workspace, folder, request)
    for skill in plan.skills:
        provenance.require_shared_cases(workspace, skill.target)
        if skill.experiment and skill.target.subject:
            provenance.require_committed_for_keys(workspace, skill.target.subject, skill.experiment)
            provenance.require_committed_commands(workspace, skill.target, skill.experiment.cases)
            bounds.require_confined(skill.experiment)
            if skill.extras.model_calls:
                bounds.require_bounded_calls(workspace, skill.target.subject, skill.extras)
    return plan


def _granted(repository: Repository, plan: SuitePlan, resumed: Spend) -> Budget:
    """What is left of the allowance already lacks what the resumed runs spent, and a budget includes it."""
    try:
        left = allowance.grant(repository, None, max(1, plan.fewest_trials - resumed.trials), Budget())
    except Refusal as refusal:
        if "allowance" in refusal.message:
            refusal.remedy = f"Test fewer skills or cases. {_BY_A_PERSON}, or raise `agents.allowance`."
        raise
    spent = (resumed.trials, resumed.total.tokens, resumed.total.cost, resumed.seconds)
    whole = (None if it is None else it + own for it, own in zip(left.as_tuple(), spent, strict=True))
    return tightest(Budget(*whole), plan.budget)
