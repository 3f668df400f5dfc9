"""All that a person is shown before deciding."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from apex_refinery.changes.approval import targets
from apex_refinery.changes.approval.request import (
    ApprovalRequest,
    matter_of,
    opened,
    overrides_needed,
    proposal_in,
    require_fit_person,
    seal_of,
)
from apex_refinery.changes.approval.targets import ApprovalTarget
from apex_refinery.changes.lists import Row, rows_of
from apex_refinery.changes.promotion.candidates import find_proposal
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.repository.evidence import Evidence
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


class Given(Struct):
    id: str
    approver: str | None
    lapses: list[str]
    """Empty while the approval holds."""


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
    growth: tuple[str, ...] = ()
    manifests: tuple[ManifestVersion, ...] = ()
    cases: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    approvals: tuple[Given, ...] = ()
    needs_override: tuple[str, ...] = ()
    needs_signature: bool = False
    blocker: str | None = None
    """Why it cannot be approved by this person now."""
    remedy: str | None = None
    seal: str = ""
    """Passed back with a decision, it refuses one on anything but what was shown."""


def queue(folder: Path, notify: Notify) -> list[Row]:
    """Every proposal that Apex filed, with its status, newest first."""
    with open_workspace(folder, notify) as workspace:
        return [row for row in rows_of(workspace, "proposal") if row["id"] in workspace.records.proposals]


def dossier(folder: Path, ask: ApprovalRequest | str, notify: Notify) -> Dossier:
    ask = ApprovalRequest(ask) if isinstance(ask, str) else ask
    with opened(folder, ask, notify) as workspace:
        id = proposal_in(workspace, ask)
        return _of_proposal(workspace, id) if id else _of_matter(workspace, matter_of(workspace, ask, folder))


def proposal_dossier(folder: Path, typed: str, notify: Notify) -> Dossier:
    """Where only a proposal will do."""
    with open_workspace(folder, notify) as workspace:
        return _of_proposal(workspace, find_proposal(workspace, typed))


def _of_proposal(workspace: Workspace, id: str) -> Dossier:
    document = workspace.repository.read_document("proposal", id)
    record = ProposalRecord.from_document(document)
    try:
        shown = _of_matter(workspace, targets.of_proposal(workspace, id))
    except ApexError as error:
        policy = workspace.policies.of(record.subject.path).describe()
        shown = Dossier(id, record.subject, policy, blocker=error.message, remedy=error.remedy)
        shown = _as_it_was_filed(workspace, record, shown)
    rejections = (it for it in workspace.records.decisions.rejections if it.target == id)
    shown = shown.replace(
        notes=(*shown.notes, *(f"Rejected by {it.approver}: {it.reason}" for it in rejections))
    )
    return shown.replace(proposal=document, status=workspace.status_of(workspace.records.proposals[id]))


def _as_it_was_filed(workspace: Workspace, record: ProposalRecord, shown: Dossier) -> Dossier:
    """What cannot be approved can still be read, on the text that it was written for."""
    about = record.subject
    with suppress(ApexError):
        if (
            record.edit
            and about.path
            and (base := PastVersions(workspace.inventory, about.kind, about.path).find(about.digest))
        ):
            before, after = base.content, with_edit(base.subject, base.content, record.edit)
            return shown.replace(
                candidate=after.digest,
                files=_file_changes(before, after),
                evidence=tuple(workspace.proof.evidence(about.path, about.digest, after.digest)),
                growth=tuple(growth(base.subject.entry_name, before, after)),
            )
    return shown


def _of_matter(workspace: Workspace, matter: ApprovalTarget) -> Dossier:
    binding, steps = matter.bindings[-1], matter.steps
    shown = Dossier(
        title=matter.title,
        subject=binding.subject,
        policy=" and ".join(dict.fromkeys(it.describe() for it in matter.policies)),
        candidate=binding.candidate,
        files=_file_changes(matter.before, matter.after),
        evidence=tuple(it for step in steps for it in step.evidence()),
        growth=tuple(binding.growth),
        manifests=tuple(binding.manifests),
        cases=tuple(matter.cases),
        notes=(
            *matter.notes,
            *(f"The link {it} no longer leads to it." for it in matter.bindings[0].unlinks),
        ),
        approvals=tuple(
            Given(it.id, it.approver, step.lapses(it))
            for step in steps
            for it in step.approvals()
            if it.target or it.parents == step.parents
        ),
        needs_override=tuple(overrides_needed(matter)),
        needs_signature=any(it.allowed_signers for it in matter.policies),
        seal=seal_of(matter),
    )
    try:
        require_fit_person(workspace, matter)
    except Refusal as refusal:
        return shown.replace(blocker=refusal.message, remedy=refusal.remedy)
    return shown


def _file_changes(before: Candidate, after: Candidate) -> tuple[FileChange, ...]:
    return tuple(
        _file_change(it, before.files.get(it), after.files.get(it)) for it in changed_names(before, after)
    )


def _file_change(name: str, old: bytes | None, new: bytes | None) -> FileChange:
    before, after = (None if data is None else as_text(data)[0] for data in (old, new))
    return FileChange(
        name, before and redact(before), after and redact(after), "".join(unified_diff(name, old, new))
    )
