"""One change in a subject's history, with its proposal, trials and approval."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from apex_refinery.changes.provenance.evidence_summary import (
    EvidenceSummary,
    summarise_evidence,
    verdict_text,
)
from apex_refinery.checks.gates import chain
from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.repository.assessment import Assessment
from apex_refinery.repository.evidence import Evidence
from apex_refinery.repository.policy import approvers, signatures
from apex_refinery.repository.record_types import Acceptance, Approval, ChangeRecord, ProposalRecord
from apex_refinery.repository.subject_change import SubjectChange
from apex_refinery.repository.subjects.past import PastVersions
from apex_refinery.repository.views.entries import entry_of_reverted
from apex_refinery.repository.workspace import Workspace

NOT_STATED = "not stated"


class HistoryEntry(Struct):
    change: str
    action: str
    at: str
    author: str | None
    undone: str | None
    """`rolled back` or `reverted`, if it was."""
    facts: dict[str, str]
    """By label, in reading order."""
    proposal: str | None = None
    evidence: tuple[Evidence, ...] = ()
    approval: str | None = None
    is_override: bool = False
    problems: tuple[str, ...] = ()
    summary: EvidenceSummary | None = None
    """`facts` has it in words."""


def history_entry(
    workspace: Workspace, change: ChangeRecord, accepted: Acceptance, past: PastVersions | None = None
) -> HistoryEntry:
    """Pass the same `past` for several changes of one subject, so that git is read once."""
    records, subject_change = workspace.records, SubjectChange(workspace, change.action, accepted)
    approval, history = records.approvals.get(accepted.approval), subject_change.history
    is_new = bool(workspace.branch_changes and workspace.branch_changes.is_new("change", change.id))
    assessment = subject_change.assessment(is_new=is_new)
    tried = assessment.applied_to(subject_change.evidence())
    evidence = [it for it in tried if approval and it.cited in approval.evidence]
    summary = _summary(subject_change, assessment, past) if change.action in ("promote", "record") else None
    facts = {
        **(_of_proposal(workspace, accepted) if change.action == "promote" else {"reason": change.summary}),
        "undoes": ", ".join(history[id].proposal or id for id in accepted.undoes or () if id in history),
        **(evidence_facts(summary, tried) if summary else {}),
        "guarded by": ", ".join(
            records.cases[id].name + " (retired)" * (id in records.decisions.retired_cases)
            for id in accepted.cases
            if id in records.cases
        ),
        **(_of_approval(subject_change, approval) if approval else {}),
    }
    return HistoryEntry(
        *(change.id, change.action, change.at, change.author),
        undone="rolled back" if change.id in records.decisions.undone_by else None,
        facts={label: text for label, text in facts.items() if text},
        proposal=accepted.proposal or None,
        evidence=tuple(evidence),
        approval=accepted.approval or None,
        is_override=change.override,
        problems=tuple(it.message for it in chain.of_step(change, subject_change)),
        summary=summary,
    )


def _summary(change: SubjectChange, assessment: Assessment, past: PastVersions | None) -> EvidenceSummary:
    workspace, accepted = change.workspace, change.accepted
    past = past or PastVersions(workspace.inventory, accepted.kind, accepted.path)
    before = after = None
    with suppress(ApexError):  # A partial clone may lack the earlier text.
        before = past.find(change.baseline) if change.baseline and accepted.digest else None
        after = before and past.find(accepted.digest)
    old, new = (it.content if it else None for it in (before, after))
    return summarise_evidence(workspace, assessment, old, new)


def reverted_entries(workspace: Workspace, paths: set[str]) -> Iterator[HistoryEntry]:
    """Promotions that `git revert` took away."""
    records, ledger = workspace.records, workspace.views.ledger.replace(reverted=workspace.reverted_rows)
    for row in ledger.reverted.values():
        if row["action"] == "promote" and row.get("subject") in paths:
            notes = {label.lower(): it for label, it in entry_of_reverted(row, records, ledger).notes.items()}
            at, author = str(row.get("date")), row.get("author")
            yield HistoryEntry(row["id"], "promote", at, author, "reverted", notes)


def evidence_facts(
    summary: EvidenceSummary, evidence: Iterable[Evidence], none: str = "none"
) -> dict[str, str]:
    """The whole summary as text, by label. `none` stands for the trials where there were none."""
    run = summary.run
    reasons = (reason for it in evidence if run and it.id == run.id for reason in it.ineligible)
    trials = [verdict_text(run), *(f"INELIGIBLE. {it}" for it in reasons)] if run else [none]
    return {label: "\n".join(lines) for label, lines in {"trials": trials, **summary.facts()}.items()}


def _of_proposal(workspace: Workspace, accepted: Acceptance) -> dict[str, str]:
    records, id = workspace.records, accepted.proposal
    if id not in records.proposals:
        return {"proposal": f"{id}, which is gone"}
    record = workspace.repository.read_record(ProposalRecord, id)
    filed = records.added_by.get(workspace.repository.path_of("proposal", id), [])
    is_proven = records.is_proven(id)
    return {
        "reason" if is_proven else "failure": record.failure,
        "seen as": "" if is_proven else "\n".join(record.evidence),
        "mistakes": ", ".join(record.mistakes),
        "cause": record.root_cause or NOT_STATED * is_proven,
        "proposal": id + "".join(f", by {it.author}" for it in filed[:1] if it.author),
        "patch": record.patch_summary or "",
    }


def _of_approval(change: SubjectChange, approval: Approval) -> dict[str, str]:
    if approval.method == "host":
        return {"approval": "left to the git host's required review. This cannot be verified offline."}
    return {
        "approval": f"{approval.id}, by {approval.approver}",
        "signature": _signature(change, approval),
        "because": approval.reason or "",
        "OVERRIDE": f"of {', '.join(approval.waives)}: {approval.override_reason}" * bool(approval.waives),
    }


def _signature(change: SubjectChange, approval: Approval) -> str:
    if not approval.signature:
        return "none, so the approval guards against accidents only"
    if approvers.is_listed_signer(change.workspace.repository, change.policy, approval):
        return f"verified against {change.policy.allowed_signers}"
    if signatures.is_intact(approval):
        return "intact, but its key is not among today's allowed signers"
    return "INVALID: the record was altered after it was signed"
