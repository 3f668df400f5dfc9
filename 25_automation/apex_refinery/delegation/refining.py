"""A refinement for an agent: runners from the settings only, and every play within the allowance."""

from functools import partial
from pathlib import Path
from typing import Any

from apex_refinery.base.errors import Refusal
from apex_refinery.checks.inspection import Inspection, inspecting
from apex_refinery.delegation import allowance, bounds, provenance, sharing, trusted_code
from apex_refinery.delegation.experiments import stated_budget
from apex_refinery.experiments.definition import Definition, named_runners
from apex_refinery.governance.linking import governed_checkout
from apex_refinery.refine import operations
from apex_refinery.refine.bench import Engine
from apex_refinery.refine.operations import Options, Start
from apex_refinery.refine.setup import Request, definition_of, set_up
from apex_refinery.store.layout import SETTINGS
from apex_refinery.store.repository import Repository
from apex_refinery.store.session import Notify
from apex_refinery.trials import engine
from apex_refinery.trials.node import Node
from apex_refinery.trials.preparation import Experiment
from apex_refinery.trials.projection import require_boundable
from apex_refinery.trials.scheduling.budget import Budget, OutOfBudget, Spend
from apex_refinery.trials.scheduling.history import Run
from apex_refinery.trials.spec import explained


def plan(folder: Path, request: Request, options: Options, notify: Notify) -> tuple[Start, Engine]:
    """An agent's refinement is kept apart from a person's, so it neither resumes nor discards theirs."""
    root = governed_checkout(folder, notify)
    provenance.require_inside(root, root / (request.experiment or ""))
    with inspecting(root, notify) as inspection:
        provenance.require_committed_settings(inspection)
        definition = _bounded(inspection, definition_of(inspection, request, root))
        setup = set_up(inspection, definition, request, root)
        start = operations.start_of(inspection, setup, options, owner="agent")
        _require_harmless(inspection, definition, start)
        return start, partial(_run_within_allowance, inspection.repository)


def _bounded(inspection: Inspection, definition: Definition) -> Definition:
    own = {key: value for key, value in definition.own.items() if key != "variants"}
    with explained(definition.path, definition.text):
        bounds.require_bounded_fields(inspection, own, definition.folder)
        if not isinstance(Node(own).get("refine").get("proposer").value, str | None):
            raise Refusal(
                f"The file spells out its proposer, and an agent may only use one that {SETTINGS} names.",
                f"Use one of: {', '.join(['caller', 'checks', *named_runners(inspection)])}.",
            )
    budget = stated_budget(inspection.repository, own.get("budget"))
    return definition._replace(spec=definition.spec._replace(budget=budget))


def _require_harmless(inspection: Inspection, definition: Definition, start: Start) -> None:
    target, sides = start.setup.target, start.setup.sides
    files = [definition.folder / it.text() for it in definition.fields.get("cases").one_or_more()]
    sharing.require_shared_cases(inspection, target, files)
    provenance.require_committed_commands(inspection, target, [*sides.tuning, *sides.held_out], files)
    for experiment in start.experiments:
        bounds.require_confined(experiment)
        if target.subject:
            trusted_code.require_committed_for_keys(inspection, target.subject, experiment)


def _run_within_allowance(repository: Repository, experiment: Experiment, folder: Path, spent: Spend) -> Run:
    with allowance.sole_start(repository.worktree):
        granted = _granted(repository, experiment, folder)
        # The engine takes what was spent elsewhere off the budget, and the grant has already done so.
        used = (spent.trials, spent.total.tokens, spent.total.cost, spent.seconds)
        whole: list[Any] = [it if it is None else it + more for it, more in zip(granted, used, strict=True)]
        budget = allowance.tightest(Budget(*whole), experiment.spec.budget)
        require_boundable(budget, experiment.projection)
        allowance.enrol(folder)
        bounded = experiment._replace(spec=experiment.spec._replace(budget=budget))
        return engine.run(bounded, folder, spent_elsewhere=spent)


def _granted(repository: Repository, experiment: Experiment, folder: Path) -> Budget:
    allowance.grant(repository, None, 0, Budget())  # Refuses only while another run is going.
    try:
        return allowance.grant(repository, folder, experiment.design.trials, Budget())
    except Refusal as refusal:
        fact = refusal.message.removesuffix(" Nothing was started.")
        raise OutOfBudget(f"{fact} A person can raise `agents.allowance` in {SETTINGS}.") from None
