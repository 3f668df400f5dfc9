"""A refinement for an agent: its runners come from the settings, and its trials from the allowance."""

from pathlib import Path

from apex_refinery.common.background import BackgroundJob
from apex_refinery.common.errors import Refusal
from apex_refinery.common.layout import SETTINGS
from apex_refinery.engine.cases.fields import as_mapping
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.scheduler import journal
from apex_refinery.engine.scheduler.batches import NextBatch
from apex_refinery.engine.scheduler.budget import Budget, OutOfBudget, Spend
from apex_refinery.engine.scheduler.history import Run
from apex_refinery.engine.scheduler.shared_limits import tightest
from apex_refinery.engine.spec import explained
from apex_refinery.experiments.definition import Definition, named_runners
from apex_refinery.experiments.refine import operations
from apex_refinery.experiments.refine.operations import RefineOptions, RefineStart
from apex_refinery.experiments.refine.report import Refined
from apex_refinery.experiments.refine.setup import RefineRequest, definition_of, set_up
from apex_refinery.experiments.refine.state import Round
from apex_refinery.mcp.delegation import allowance, bounds, provenance
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify, governed_checkout
from apex_refinery.repository.workspace import Workspace, open_workspace


class RefineJob:
    """Goes on between an agent's calls. If the server ends, the same call resumes it."""

    def __init__(self, folder: Path, request: RefineRequest, options: RefineOptions, notify: Notify) -> None:
        root = governed_checkout(folder, notify)
        provenance.require_inside(root, root / (request.experiment or ""))
        with open_workspace(root, notify) as workspace:
            provenance.require_committed_settings(workspace)
            definition = _bounded(workspace, definition_of(workspace, request, root))
            setup = set_up(workspace, definition, request, root)
            # With an owner of its own, it neither resumes nor discards a person's refinement.
            start = operations.start_of(workspace, setup, options, owner="agent")
            _require_harmless(workspace, definition, start)
        self.rounds: list[Round] = list(start.earlier.rounds) if start.earlier else []
        self._notes: list[str] = []
        self._repository, self._run_folder, self._is_stopping = workspace.repository, start.folder, False
        self._job = BackgroundJob(
            operations.refine, start, options, self._notes.append, self.rounds.append, self._run
        )

    @property
    def is_running(self) -> bool:
        return not self._job.done()

    def wait(self, seconds: float, notify: Notify) -> Refined | None:
        """None while it is running. Raises whatever ended it."""
        result = self._job.result() if self._job.ends_within(seconds) else None
        while self._notes:
            notify(self._notes.pop(0))
        return result

    def stop(self) -> None:
        self._is_stopping = True
        while self.is_running:
            journal.request_stop(self._run_folder)
            self._job.ends_within(allowance.SECONDS_BETWEEN_STOP_REQUESTS)

    def _run(self, experiment: Experiment, folder: Path, spent: Spend, batches: NextBatch | None) -> Run:
        if self._is_stopping:
            raise Refusal("It was asked to stop.", "Run again to resume.")
        self._run_folder = folder
        with allowance.start_lock(self._repository.worktree):
            granted = _granted(self._repository, experiment, folder)
            # The engine subtracts `spent` from the budget. So did the grant, so add it back.
            budget = tightest(granted.raised_by(spent), experiment.spec.budget)
            return allowance.run_within(budget, experiment, folder, spent, batches)


def _bounded(workspace: Workspace, definition: Definition) -> Definition:
    own = {key: value for key, value in definition.own.items() if key != "variants"}
    with explained(definition.path, definition.text):
        bounds.require_bounded_fields(workspace, own, definition.folder)
        if not isinstance(as_mapping(own.get("refine"), "refine").get("proposer"), str | None):
            raise Refusal(
                f"The file spells out its proposer, and an agent may only use one that {SETTINGS} names.",
                f"Use one of: {', '.join(['caller', 'checks', *named_runners(workspace)])}.",
            )
    budget = allowance.stated_budget(workspace.repository, own.get("budget"))
    return definition.replace(spec=definition.spec.replace(budget=budget))


def _require_harmless(workspace: Workspace, definition: Definition, start: RefineStart) -> None:
    target, sides, files = start.setup.target, start.setup.sides, definition.case_files
    provenance.require_shared_cases(workspace, target, files)
    provenance.require_committed_commands(workspace, target, [*sides.tuning, *sides.held_out], files)
    for experiment in start.experiments:
        bounds.require_confined(experiment)
        if target.subject:
            provenance.require_committed_for_keys(workspace, target.subject, experiment)


def _granted(repository: Repository, experiment: Experiment, folder: Path) -> Budget:
    try:
        return allowance.grant(repository, folder, experiment.design.trials, Budget())
    except allowance.OverAllowance as refusal:
        raise OutOfBudget(f"{refusal.fact} A person can raise `agents.allowance` in {SETTINGS}.") from None
