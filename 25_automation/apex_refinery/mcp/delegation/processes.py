"""The bounds on a process's experiment when an agent drafts or starts it, and promoting its winner."""

from pathlib import Path

from apex_refinery.changes.promotion.promotion import Promoted, PromoteOptions
from apex_refinery.common.errors import Refusal
from apex_refinery.common.node import Node
from apex_refinery.experiments.reports import ExperimentResult, find_run, result_of
from apex_refinery.experiments.selection import selected_proposal
from apex_refinery.mcp.delegation import bounds, changes, provenance
from apex_refinery.processes.experiment.plan import Staged
from apex_refinery.repository.evidence import experiment_digest
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace, open_workspace


def require_bounded_process(workspace: Workspace, subject: Subject, staged: Staged) -> None:
    """A variant's tasks may use what a person committed, and beyond that only what any variant may."""
    repository = workspace.repository
    files = [repository.root / subject.prefix / name for name in subject.hashes]
    for path in provenance.uncommitted(repository.worktree, files):
        raise Refusal(
            f"{path} is not committed, and it sets the ceiling.", "Ask the user to review and commit it."
        )
    baseline, *others = (it.bindings.tasks.values() for it in staged.processes.values())
    models, settings = (
        {it.model for it in baseline},
        [pair for it in baseline for pair in it.settings.items()],
    )
    for task in (task for tasks in others for task in tasks):
        bounds.require_named_model(workspace, "" if task.model in models else task.model or "")
        new = {key: it for key, it in task.settings.items() if (key, it) not in settings}
        if task.ceiling.max_tokens:  # Then that has bounded it.
            new.pop("max_tokens", None)
        bounds.require_sampling_only(Node(new))


def promote_winner(folder: Path, typed: str, options: PromoteOptions, notify: Notify) -> Promoted:
    with open_workspace(folder, notify) as workspace:
        result = result_of(workspace, find_run(workspace, typed))
        winner, proposal = _selected(workspace, result)
        options = options.replace(expect_candidate=result.record.variants[winner].digest)
        _require_fresh(workspace, result, proposal, options)
    return changes.promote(folder, proposal, options, notify)


def _selected(workspace: Workspace, result: ExperimentResult) -> tuple[str, str]:
    """The variant that was last selected, and the newest draft of its proposal."""
    id, winner = result.record.id, result.selections[-1] if result.selections else None
    proposal = winner and selected_proposal(workspace, id, winner)
    if not (winner and proposal):
        raise Refusal(f"No new variant of {id} is selected.", "Select its winner first.")
    return winner, proposal


def _require_fresh(
    workspace: Workspace, result: ExperimentResult, proposal: str, options: PromoteOptions
) -> None:
    record = result.record
    if experiment_digest(workspace.repository, record.id) not in options.expect_evidence:
        raise Refusal(f"That is not the hash of {record.id}.", "Read the experiment again.")
    if any(it.proposal == proposal for it in workspace.records.decisions.promotions.values()):
        return  # The promotion itself answers a repeated call.
    about = record.subject
    found = workspace.proof.evidence(str(about.path), about.digest, options.expect_candidate)
    caveats = (workspace.proof.as_of_now(it).caveat for it in found if it.id == record.id)
    for caveat in filter(None, caveats):
        raise Refusal(f"{record.id} says nothing about this change now: {caveat}.", "Run a new experiment.")
