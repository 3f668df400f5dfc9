"""Drafting, planning and starting an experiment for an agent."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from apex_refinery.base.errors import Refusal
from apex_refinery.checks.inspection import Inspection, inspecting
from apex_refinery.delegation import allowance, bounds, processes, provenance, sharing, trusted_code
from apex_refinery.experiments import detaching, drafts, reporting, run_folders, running
from apex_refinery.experiments.definition import Definition, named_runners, read_definition
from apex_refinery.experiments.planning import Plan, make_plan
from apex_refinery.governance.linking import governed_checkout
from apex_refinery.store.git import Worktree
from apex_refinery.store.repository import Repository
from apex_refinery.store.session import Notify, settled_worktree
from apex_refinery.trials.cases.source import BadCaseFile
from apex_refinery.trials.node import Node
from apex_refinery.trials.projection import require_boundable
from apex_refinery.trials.scheduling.budget import Budget
from apex_refinery.trials.spec import explained, parse_spec


class Runner(NamedTuple):
    name: str
    kind: str
    model: str | None


class Offer(NamedTuple):
    runners: list[Runner]
    allowance: allowance.Allowance


def offer(folder: Path, notify: Notify) -> Offer:
    with inspecting(folder, notify) as inspection:
        named = named_runners(inspection).items()
        runners = [Runner(name, str(it.get("kind")), it.get("model")) for name, it in named]
        return Offer(runners, allowance.allowance_of(inspection.repository))


def create(folder: Path, skill: str, fields: Mapping[str, Any], notify: Notify) -> drafts.Drafted:
    """`fields` are keys of an experiment file, with the variants as a list. Paths count from the git root."""
    root = _vetted(folder, fields, notify)
    design = {key: it for key, it in fields.items() if key not in ("hypothesis", "variants", "cases")}
    cases = Path(fields["cases"]) if "cases" in fields else None
    return drafts.new_draft(root, skill, fields["hypothesis"], fields["variants"], cases, notify, design)


def update(folder: Path, path: str, fields: Mapping[str, Any], notify: Notify) -> drafts.Drafted:
    return drafts.update_draft(_vetted(folder, fields, notify), path, fields, notify)


def plan(folder: Path, source: str, overrides: Mapping[str, Any], notify: Notify) -> Plan:
    """Its budget is the one that a start would get. A design beyond the allowance gets a warning."""
    root = _root_holding(folder, source, notify)
    with inspecting(root, notify) as inspection:
        planned = _bounded_plan(inspection, read_definition(inspection, source, root, overrides))
    try:
        return _with_budget(planned, _grant(inspection.repository, None, planned))
    except Refusal as refusal:
        return planned._replace(warnings=[*planned.warnings, f"{refusal.message} {refusal.remedy}"])


def start(folder: Path, source: str, overrides: Mapping[str, Any], key: str | None, notify: Notify) -> str:
    """Start or resume a run in the background, and return its id."""
    root, options = _root_holding(folder, source, notify), running.RunOptions(idempotency_key=key)
    with allowance.sole_start(settled_worktree(root, notify)):
        prepared = running.prepare_start(root, source, overrides, options, notify, _bounded_plan)
        if prepared.plan is None:
            notify(f"{prepared.id} has already been started. This is that run.")
        else:
            detaching.detach(_enrolled(prepared), options, notify)
    return prepared.id


def stop(folder: Path, typed: str, notify: Notify) -> reporting.RunStatus:
    with inspecting(folder, notify) as inspection:
        id = reporting.find_run(inspection, typed)
        run_folder = run_folders.folder_of(inspection.repository.worktree, id)
    if id not in inspection.records.experiments and not allowance.is_enrolled(run_folder):
        raise Refusal(
            f"A person started {id}, and it is theirs to stop.",
            f"They stop it with `apex experiment stop {id}`.",
        )
    return reporting.stop(folder, id, notify)


def stated_budget(repository: Repository, own: object = None) -> Budget:
    """The tighter of a file's own and the default, where a person's run takes the file's."""
    stated = (own, repository.settings.experiments.get("budget"))
    return allowance.tightest(
        *(parse_spec({"runner": {"kind": "any"}, "budget": it}).budget for it in stated)
    )


def _vetted(folder: Path, fields: Mapping[str, Any], notify: Notify) -> Path:
    with inspecting(folder, notify) as inspection, explained():
        root, variants = inspection.repository.root, dict(enumerate(fields.get("variants", ())))
        bounds.require_bounded_fields(inspection, {**fields, "variants": variants}, root)
        return root


def _root_holding(folder: Path, source: str, notify: Notify) -> Path:
    root = governed_checkout(folder, notify)
    sharing.require_shared(Worktree.containing(root), [root / source])
    return root


def _bounded_plan(inspection: Inspection, definition: Definition) -> Plan:
    provenance.require_committed_settings(inspection)
    with explained(definition.path, definition.text):
        bounds.require_bounded_fields(inspection, definition.own, definition.folder)
        files = [definition.folder / it.text() for it in Node(definition.own).get("cases").one_or_more()]
    try:
        planned = make_plan(inspection, definition)
    except BadCaseFile as error:
        sharing.require_shared(inspection.repository.worktree, [error.path])  # The error may quote it.
        raise
    proposals = [it.proposal for it in planned.variants.values() if it.proposal]
    sharing.require_shared_cases(inspection, planned.target, files, proposals)
    assert planned.target.subject
    trusted_code.require_committed_for_keys(inspection, planned.target.subject, planned.experiment)
    provenance.require_committed_commands(inspection, planned.target, planned.experiment.cases, files)
    bounds.require_confined(planned.experiment)
    if planned.staged and planned.target.subject:
        processes.require_bounded_process(inspection, planned.target.subject, planned.staged)
    # A resumed run carries its earlier grant, which is not what anybody asked for.
    return _with_budget(planned, stated_budget(inspection.repository, definition.own.get("budget")))


def _with_budget(planned: Plan, budget: Budget) -> Plan:
    spec = planned.experiment.spec._replace(budget=budget)
    return planned._replace(experiment=planned.experiment._replace(spec=spec))


def _grant(repository: Repository, run_folder: Path | None, planned: Plan) -> Budget:
    experiment = planned.experiment
    budget = allowance.grant(repository, run_folder, experiment.design.trials, experiment.spec.budget)
    require_boundable(budget, experiment.projection)
    return budget


def _enrolled(prepared: running.Start) -> running.Start:
    """The background process plans again, and goes on only with this fingerprint and this budget."""
    assert prepared.plan and prepared.note
    run_folder = run_folders.folder_of(prepared.worktree, prepared.id)
    if prepared.resumes and not allowance.is_enrolled(run_folder):
        raise Refusal(
            f"A person started {prepared.id}, and its budget is theirs to set.",
            f"They resume it with `apex experiment run {prepared.id}`.",
        )
    budget = _grant(Repository(prepared.worktree), run_folder, prepared.plan)
    allowance.enrol(run_folder)
    overrides = {**prepared.note.overrides, "budget": budget._asdict()}
    return prepared._replace(note=prepared.note._replace(overrides=overrides))
