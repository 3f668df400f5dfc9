"""The dossier: everything that a person is shown before approving or rejecting."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from apex_refinery.changes.approval.request import (
    ApprovalRequest,
    ApprovalTarget,
    approval_target,
    open_for,
    proposal_in,
    proposal_target,
)
from apex_refinery.changes.promotion.candidates import find_proposal
from apex_refinery.changes.provenance.decision_log import decisions_on
from apex_refinery.changes.provenance.evidence_summary import EvidenceSummary, summarise_evidence
from apex_refinery.checks.gates.lost_fixes import remedy_for
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.repository.assessment import Assessment, assess
from apex_refinery.repository.evidence import Evidence
from apex_refinery.repository.fixes import Fixes
from apex_refinery.repository.policy.capabilities import growth
from apex_refinery.repository.record_types import ManifestVersion, ProposalRecord, SubjectRef
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.candidate import Candidate, changed_names, with_edit
from apex_refinery.repository.subjects.edits import as_text, unified_diff
from apex_refinery.repository.subjects.past import PastVersions
from apex_refinery.repository.workspace import Workspace, open_workspace


class FileChange(Struct):
    name: str
    before: str | None
    """None where the file is absent or binary. Secrets are redacted."""
    after: str | None
    diff: str


class EarlierApproval(Struct):
    id: str
    approver: str | None
    lapses: list[str]
    """Why it is no longer valid. Empty while it is."""


class Dossier(Struct):
    title: str
    subject: SubjectRef
    """Its digest is the baseline's."""
    policy: str
    proposal: dict[str, Any] | None = None
    """The whole record, as it is stored."""
    status: str | None = None
    candidate: str | None = None
    files: tuple[FileChange, ...] = ()
    """Empty where no candidate can be built. The proposal's `edit.diff` still shows its edit."""
    evidence: tuple[Evidence, ...] = ()
    summary: EvidenceSummary = EvidenceSummary()
    growth: tuple[str, ...] = ()
    manifests: tuple[ManifestVersion, ...] = ()
    cases: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    approvals: tuple[EarlierApproval, ...] = ()
    needs_override: tuple[str, ...] = ()
    needs_signature: bool = False
    blocker: str | None = None
    """Why it cannot be approved by this person now."""
    remedy: str | None = None
    seal: str = ""
    """A hash of what is shown. Pass it back with the decision, to approve only that."""
    is_proven: bool = False
    """`apex prove` filed it, so approving also accepts it."""
    undoes_later: bool = False
    """It is a rollback that takes later changes with it."""


def dossier(folder: Path, wanted: ApprovalRequest | str, notify: Notify) -> Dossier:
    request = ApprovalRequest(wanted) if isinstance(wanted, str) else wanted
    with open_for(folder, request, notify) as workspace:
        if id := proposal_in(workspace, request, folder):
            return _of_proposal(workspace, id)
        return _of_target(workspace, approval_target(workspace, request, folder))


def proposal_dossier(folder: Path, typed: str, notify: Notify) -> Dossier:
    """Like `dossier`, but `typed` can only name a proposal."""
    with open_workspace(folder, notify) as workspace:
        return _of_proposal(workspace, find_proposal(workspace, typed))


def _of_proposal(workspace: Workspace, id: str) -> Dossier:
    document = workspace.repository.read_document("proposal", id)
    record = ProposalRecord.from_document(document)
    try:
        shown = _of_target(workspace, proposal_target(workspace, id))
    except ApexError as error:
        policy = workspace.policies.of(record.subject.path).describe()
        shown = Dossier(id, record.subject, policy, blocker=error.message, remedy=error.remedy)
        shown = _as_it_was_filed(workspace, record, shown)
    warnings = (it.warning for it in decisions_on(workspace, id, shown.candidate))
    notes = (*shown.notes, *filter(None, warnings))
    status = workspace.status_of(workspace.records.proposals[id])
    return shown.replace(
        notes=notes, proposal=document, status=status, is_proven=workspace.records.is_proven(id)
    )


def _as_it_was_filed(workspace: Workspace, record: ProposalRecord, shown: Dossier) -> Dossier:
    """A proposal that cannot be approved is still shown, against the text that it was filed on."""
    about = record.subject
    if not (record.edit and about.path and about.digest):
        return shown
    with suppress(ApexError):
        if base := PastVersions(workspace.inventory, about.kind, about.path).find(about.digest):
            before, after = base.content, with_edit(base.subject, base.content, record.edit)
            edit = (about.path, about.digest, after.digest)
            evidence = workspace.proof.evidence(*edit)
            assessment = assess(workspace, *edit, evidence, is_new=False)
            return shown.replace(
                candidate=after.digest,
                files=tuple(_file_changes(before, after)),
                evidence=tuple(evidence),
                summary=summarise_evidence(workspace, assessment, before, after),
                growth=tuple(growth(base.subject.entry_name, before, after)),
            )
    return shown


def _of_target(workspace: Workspace, target: ApprovalTarget) -> Dossier:
    approval, changes = target.unsigned[-1], target.changes
    lost_links = (f"The link {it} no longer leads to it." for each in target.unsigned for it in each.unlinks)
    assessment = changes[-1].assessment() if changes else Assessment()
    shown = Dossier(
        title=target.title,
        subject=approval.subject,
        policy=" and ".join(dict.fromkeys(it.describe() for it in target.policies)),
        candidate=approval.candidate,
        files=tuple(_file_changes(target.before, target.after)),
        evidence=tuple(assessment.applied_to(it for change in changes for it in change.evidence())),
        summary=summarise_evidence(workspace, assessment, target.before, target.after),
        growth=tuple(dict.fromkeys(it for each in target.unsigned for it in each.growth)),
        manifests=tuple(approval.manifests),
        cases=tuple(target.cases),
        notes=(*target.notes, *lost_links, *_lost_fixes(workspace, target)),
        undoes_later=bool(target.also_undoes),
        approvals=tuple(
            EarlierApproval(it.id, it.approver, change.lapses(it))
            for change in changes
            for it in change.approvals()
            if it.target or it.parents == change.parents
        ),
        needs_override=tuple(target.overrides_needed()),
        needs_signature=any(it.allowed_signers for it in target.policies),
        seal=target.seal(),
        is_proven=bool(target.proven_reason),
    )
    try:
        target.require_eligible(workspace.repository.worktree.author())
    except Refusal as refusal:
        return shown.replace(blocker=refusal.message, remedy=refusal.remedy)
    return shown


def _lost_fixes(workspace: Workspace, target: ApprovalTarget) -> Iterator[str]:
    """Those that the subject would lack after this change. Not one that the change undoes or replaces."""
    for accepted in (it.accepted for it in target.changes if it.accepted.digest and it.action != "rollback"):
        drafts = workspace.records.drafts_of(accepted.proposal)
        for lost in Fixes(workspace).lost_from(accepted.path, target.after.files):
            if lost.proposal not in drafts:
                yield f"{lost.describe()} Afterwards: {remedy_for(workspace, lost)}"


def _file_changes(before: Candidate, after: Candidate) -> Iterator[FileChange]:
    for name in changed_names(before, after):
        old, new = before.files.get(name), after.files.get(name)
        texts = (None if data is None else as_text(data)[0] for data in (old, new))
        old_text, new_text = (text and redact(text) for text in texts)
        yield FileChange(name, old_text, new_text, "".join(unified_diff(name, old, new)))
