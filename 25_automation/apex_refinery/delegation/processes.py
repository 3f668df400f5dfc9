"""The bounds on a process's experiment when an agent drafts or starts it, and promoting its winner."""

from pathlib import Path

from apex_refinery.base.errors import Refusal
from apex_refinery.checks.inspection import Inspection, inspecting
from apex_refinery.delegation import bounds, filing, provenance
from apex_refinery.experiments.processes.staging import Staged
from apex_refinery.experiments.reporting import Result, find_run, result_of
from apex_refinery.experiments.selecting import selected_proposal
from apex_refinery.promotion.promoting import Promoted, PromoteOptions
from apex_refinery.store.session import Notify
from apex_refinery.store.tombstones import substance
from apex_refinery.subjects.subject import Subject
from apex_refinery.trials.node import Node


def require_bounded_process(inspection: Inspection, subject: Subject, staged: Staged) -> None:
    """A variant's tasks may use what a person committed, and beyond that only what any variant may."""
    repository = inspection.repository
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
        bounds.require_named_model(inspection, "" if task.model in models else task.model or "")
        new = {key: it for key, it in task.settings.items() if (key, it) not in settings}
        if task.ceiling.max_tokens:  # Then that has bounded it.
            new.pop("max_tokens", None)
        bounds.require_sampling_only(Node(new))


def promote_winner(folder: Path, typed: str, options: PromoteOptions, notify: Notify) -> Promoted:
    with inspecting(folder, notify) as inspection:
        result = result_of(inspection, find_run(inspection, typed))
        winner, proposal = _selected(inspection, result)
        options = options._replace(expect_candidate=result.record["variants"][winner]["digest"])
        _require_fresh(inspection, result, proposal, options)
    return filing.promote(folder, proposal, options, notify)


def _selected(inspection: Inspection, result: Result) -> tuple[str, str]:
    """The variant that was last selected, and the newest draft of its proposal."""
    id, winner = result.record["id"], result.selections[-1] if result.selections else None
    proposal = winner and selected_proposal(inspection, id, winner)
    if not (winner and proposal):
        raise Refusal(f"No new variant of {id} is selected.", "Select its winner first.")
    return winner, proposal


def _require_fresh(inspection: Inspection, result: Result, proposal: str, options: PromoteOptions) -> None:
    record = result.record
    if substance("experiment", record) not in options.expect_evidence:
        raise Refusal(f"That is not the hash of {record['id']}.", "Read the experiment again.")
    if any(it["proposal"] == proposal for it in inspection.records.decisions.promotions.values()):
        return  # The promotion itself answers a repeated call.
    about = record["subject"]
    found = inspection.proof.evidence(about["path"], about["digest"], options.expect_candidate)
    caveats = (inspection.proof.as_of_now(it).caveat for it in found if it.id == record["id"])
    for caveat in filter(None, caveats):
        raise Refusal(
            f"{record['id']} says nothing about this change now: {caveat}.", "Run a new experiment."
        )
