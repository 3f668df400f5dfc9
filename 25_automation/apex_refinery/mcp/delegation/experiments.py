"""Drafting, planning and starting an experiment for an agent."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from apex_refinery.common.errors import Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.engine.cases.source import BadCaseFile
from apex_refinery.engine.projection import require_boundable
from apex_refinery.engine.scheduler.budget import Budget
from apex_refinery.engine.spec import explained
from apex_refinery.experiments import answers, detached_run, drafts, reports, runs
from apex_refinery.experiments.definition import Definition, named_runners, read_definition
from apex_refinery.experiments.plans import ExperimentPlan, make_plan
from apex_refinery.mcp.delegation import allowance, bounds, provenance
from apex_refinery.mcp.delegation.draft_cases import write_cases
from apex_refinery.repository import run_folders
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify, governed_checkout, settled_worktree
from apex_refinery.repository.workspace import Workspace, open_workspace


class NamedRunner(Struct):
    name: str
    kind: str
    model: str | None


class Offer(Struct):
    runners: list[NamedRunner]
    allowance: allowance.Allowance


def offer(folder: Path, notify: Notify) -> Offer:
    with open_workspace(folder, notify) as workspace:
        named = named_runners(workspace).items()
        runners = [NamedRunner(name, str(it.get("kind")), it.get("model")) for name, it in named]
        return Offer(runners, allowance.allowance_of(workspace.repository))


def create(folder: Path, skill: str, fields: Mapping[str, Any], notify: Notify) -> drafts.Drafted:
    """`fields` are keys of an experiment file, with the variants as a list. Paths count from the git root."""
    root, fields = _bounded_draft(folder, fields, notify)
    design = {key: it for key, it in fields.items() if key not in ("hypothesis", "variants", "cases")}
    cases = Path(fields["cases"]) if "cases" in fields else None
    return drafts.new_draft(root, skill, fields["hypothesis"], fields["variants"], cases, notify, design)


def update(folder: Path, path: str, fields: Mapping[str, Any], notify: Notify) -> drafts.Drafted:
    root, fields = _bounded_draft(folder, fields, notify)
    return drafts.update_draft(root, path, fields, notify)


def plan(folder: Path, source: str, overrides: Mapping[str, Any], notify: Notify) -> ExperimentPlan:
    """Its budget is the one that a start would get. A design beyond the allowance gets a warning."""
    root = _root_if_shared(folder, source, notify)
    with open_workspace(root, notify) as workspace:
        planned = _bounded_plan(workspace, read_definition(workspace, source, root, overrides))
    try:
        return _with_budget(planned, _grant(workspace.repository, None, planned))
    except Refusal as refusal:
        return planned.replace(warnings=[*planned.warnings, f"{refusal.message} {refusal.remedy}"])


def start(folder: Path, source: str, overrides: Mapping[str, Any], key: str | None, notify: Notify) -> str:
    """Start or resume a run in the background, and return its id."""
    root, options = _root_if_shared(folder, source, notify), runs.RunOptions(idempotency_key=key)
    with allowance.start_lock(settled_worktree(root, notify)):
        prepared = runs.prepare_start(root, source, overrides, options, notify, _bounded_plan)
        if prepared.plan is None:
            notify(f"{prepared.id} has already been started. This is that run.")
        else:
            detached_run.detach(_enrolled(prepared), options, notify)
    return prepared.id


def relay_answers(folder: Path, id: str, submission: answers.Submission, notify: Notify) -> answers.Answered:
    """The run goes on through `start`, which refuses to resume one that a person started."""
    assert submission.relayed_by
    return answers.answer(folder, id, submission, notify, _resume)


def _resume(run_folder: Path, root: Path, notify: Notify) -> None:
    start(root, run_folder.name, {}, None, notify)


def stop(folder: Path, typed: str, notify: Notify) -> reports.RunStatus:
    with open_workspace(folder, notify) as workspace:
        id = reports.find_run(workspace, typed)
        run_folder = run_folders.folder_of(workspace.repository.worktree, id)
    if id not in workspace.records.experiments and not allowance.is_enrolled(run_folder):
        raise Refusal(
            f"A person started {id}, and it is theirs to stop.",
            f"They stop it with `apex experiment stop {id}`.",
        )
    return reports.stop(folder, id, notify)


def _bounded_draft(folder: Path, fields: Mapping[str, Any], notify: Notify) -> tuple[Path, dict[str, Any]]:
    """The git root, and the fields. Cases that are written out go into a file of their own."""
    written = fields["cases"] if isinstance(fields.get("cases"), list) else None
    own = {key: it for key, it in fields.items() if key != "cases" or written is None}
    with open_workspace(folder, notify) as workspace, explained():
        root, variants = workspace.repository.root, dict(enumerate(fields.get("variants", ())))
        bounds.require_bounded_fields(workspace, {**own, "variants": variants}, root)
        _require_within_allowance(workspace.repository, fields.get("budget", {}))
        if written is not None:
            own["cases"] = write_cases(workspace.repository, written, notify)
        return root, own


def _require_within_allowance(repository: Repository, budget: Mapping[str, float]) -> None:
    for name, most in allowance.allowance_of(repository).limits.as_dict().items():
        if most is not None and budget.get(name, 0) > most:
            raise Refusal(
                f"The budget's `{name}` is above the agents' allowance of {most:,}.",
                "Lower it. Only a person raises the allowance.",
            )


def _root_if_shared(folder: Path, source: str, notify: Notify) -> Path:
    root = governed_checkout(folder, notify)
    provenance.require_shared(Worktree.containing(root), [root / source])
    return root


def _bounded_plan(workspace: Workspace, definition: Definition) -> ExperimentPlan:
    provenance.require_committed_settings(workspace)
    with explained(definition.path, definition.text):
        bounds.require_bounded_fields(workspace, definition.own, definition.folder)
    try:
        planned = make_plan(workspace, definition)
    except BadCaseFile as error:
        provenance.require_shared(workspace.repository.worktree, [error.path])  # The error may quote it.
        raise
    target, files = planned.target, definition.case_files
    proposals = [it.proposal for it in planned.variants.values() if it.proposal]
    provenance.require_shared_cases(workspace, target, files, proposals)
    assert target.subject
    provenance.require_committed_for_keys(workspace, target.subject, planned.experiment)
    provenance.require_committed_commands(workspace, target, planned.experiment.cases, files)
    bounds.require_confined(planned.experiment)
    if planned.extras.model_calls:
        bounds.require_bounded_calls(workspace, target.subject, planned.extras)
    # A resumed run carries its earlier grant as its budget, so go back to the stated one.
    return _with_budget(planned, allowance.stated_budget(workspace.repository, definition.own.get("budget")))


def _with_budget(planned: ExperimentPlan, budget: Budget) -> ExperimentPlan:
    return planned.replace(experiment=planned.experiment.with_budget(budget))


def _grant(repository: Repository, run_folder: Path | None, planned: ExperimentPlan) -> Budget:
    experiment = planned.experiment
    budget = allowance.grant(repository, run_folder, experiment.design.trials, experiment.spec.budget)
    require_boundable(budget, experiment.projection)
    return budget


def _enrolled(prepared: runs.RunStart) -> runs.RunStart:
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
    overrides = {**prepared.note.overrides, "budget": budget.as_dict()}
    return prepared.replace(note=prepared.note.replace(overrides=overrides))
