"""A refinement for an agent: runners from the settings only, and every play within the allowance."""

from functools import partial
from pathlib import Path
from typing import Any

from apex_refinery.common.errors import Refusal
from apex_refinery.common.layout import SETTINGS
from apex_refinery.common.node import Node
from apex_refinery.engine import run
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.projection import require_boundable
from apex_refinery.engine.scheduler.budget import Budget, OutOfBudget, Spend
from apex_refinery.engine.scheduler.history import Run
from apex_refinery.engine.spec import explained
from apex_refinery.experiments.definition import Definition, named_runners
from apex_refinery.experiments.refine import operations
from apex_refinery.experiments.refine.operations import RefineOptions, RefineStart
from apex_refinery.experiments.refine.setup import RefineRequest, definition_of, set_up
from apex_refinery.experiments.refine.trials import Engine
from apex_refinery.mcp.delegation import allowance, bounds, provenance, shared_files, trusted_code
from apex_refinery.mcp.delegation.experiments import stated_budget
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify, governed_checkout
from apex_refinery.repository.workspace import Workspace, open_workspace


def plan(
    folder: Path, request: RefineRequest, options: RefineOptions, notify: Notify
) -> tuple[RefineStart, Engine]:
    """An agent's refinement is kept apart from a person's, so it neither resumes nor discards theirs."""
    root = governed_checkout(folder, notify)
    provenance.require_inside(root, root / (request.experiment or ""))
    with open_workspace(root, notify) as workspace:
        provenance.require_committed_settings(workspace)
        definition = _bounded(workspace, definition_of(workspace, request, root))
        setup = set_up(workspace, definition, request, root)
        start = operations.start_of(workspace, setup, options, owner="agent")
        _require_harmless(workspace, definition, start)
        return start, partial(_run_within_allowance, workspace.repository)


def _bounded(workspace: Workspace, definition: Definition) -> Definition:
    own = {key: value for key, value in definition.own.items() if key != "variants"}
    with explained(definition.path, definition.text):
        bounds.require_bounded_fields(workspace, own, definition.folder)
        if not isinstance(Node(own).get("refine").get("proposer").value, str | None):
            raise Refusal(
                f"The file spells out its proposer, and an agent may only use one that {SETTINGS} names.",
                f"Use one of: {', '.join(['caller', 'checks', *named_runners(workspace)])}.",
            )
    budget = stated_budget(workspace.repository, own.get("budget"))
    return definition.replace(spec=definition.spec.replace(budget=budget))


def _require_harmless(workspace: Workspace, definition: Definition, start: RefineStart) -> None:
    target, sides = start.setup.target, start.setup.sides
    files = [definition.folder / it.text() for it in definition.fields.get("cases").one_or_more()]
    shared_files.require_shared_cases(workspace, target, files)
    provenance.require_committed_commands(workspace, target, [*sides.tuning, *sides.held_out], files)
    for experiment in start.experiments:
        bounds.require_confined(experiment)
        if target.subject:
            trusted_code.require_committed_for_keys(workspace, target.subject, experiment)


def _run_within_allowance(repository: Repository, experiment: Experiment, folder: Path, spent: Spend) -> Run:
    with allowance.sole_start(repository.worktree):
        granted = _granted(repository, experiment, folder)
        # The engine takes what was spent elsewhere off the budget, and the grant has already done so.
        used = (spent.trials, spent.total.tokens, spent.total.cost, spent.seconds)
        whole: list[Any] = [
            it if it is None else it + more for it, more in zip(granted.as_tuple(), used, strict=True)
        ]
        budget = allowance.tightest(Budget(*whole), experiment.spec.budget)
        require_boundable(budget, experiment.projection)
        allowance.enrol(folder)
        bounded = experiment.replace(spec=experiment.spec.replace(budget=budget))
        return run.run(bounded, folder, spent_elsewhere=spent)


def _granted(repository: Repository, experiment: Experiment, folder: Path) -> Budget:
    allowance.grant(repository, None, 0, Budget())  # Refuses only while another run is going.
    try:
        return allowance.grant(repository, folder, experiment.design.trials, Budget())
    except Refusal as refusal:
        fact = refusal.message.removesuffix(" Nothing was started.")
        raise OutOfBudget(f"{fact} A person can raise `agents.allowance` in {SETTINGS}.") from None
