"""The proposals and edits that are there to decide on."""

from collections.abc import Iterator

from apex_refinery.changes.authority import with_locks
from apex_refinery.changes.direct_edits import acceptances
from apex_refinery.common.structs import Struct
from apex_refinery.repository.facts import ProposalFacts
from apex_refinery.repository.subject_change import SubjectChange
from apex_refinery.repository.workspace import Workspace

_WAITING = ("open", "approved", "draft")


class QueuedProposal(Struct):
    id: str
    skill: str
    path: str | None
    title: str
    status: str
    """As `apex list` has it, or `stale` where the skill has changed under a waiting proposal."""
    at: str
    objection: str | None
    """Why it was rejected or rolled back."""

    @property
    def is_waiting(self) -> bool:
        return self.status in _WAITING


class QueuedEdit(Struct):
    """An edit in the working tree that has no proposal, and that the policy wants approved."""

    path: str
    name: str
    title: str
    status: str


def queued_proposals(workspace: Workspace) -> list[QueuedProposal]:
    """Newest first."""
    queued = (queued_proposal(workspace, id) for id in workspace.records.proposals)
    return sorted(queued, key=lambda it: it.at, reverse=True)


def queued_proposal(workspace: Workspace, id: str) -> QueuedProposal:
    records = workspace.records
    facts = records.proposals[id]
    status = workspace.status_of(facts)
    if status in _WAITING and _is_stale(workspace, facts):
        status = "stale"
    title, at = facts.patch_summary or facts.failure, records.filed_at.get(id, "")
    objection = next(_objections(workspace, id, status), None)
    return QueuedProposal(id, facts.subject.name, facts.subject.path, title, status, at, objection)


def queued_edits(workspace: Workspace) -> Iterator[QueuedEdit]:
    proposed = {(it.subject.path, it.edited_digest) for it in workspace.records.open_proposals}
    for drift in workspace.pending:
        if drift.subject and (drift.path, drift.subject.digest) in proposed:
            continue
        policy = workspace.policies.of(drift.path)
        if not (policy.needs_approval or policy.frozen or policy.locked_sections):
            continue
        accepts, _ = acceptances(workspace, [drift])
        changes = [with_locks(SubjectChange(workspace, "record", it)) for it in accepts]
        if needy := [it for it in changes if it.needs_approval()]:
            what = "Deletion" if not drift.subject else "Move" if drift.moved_from else "Direct edit"
            status = "approved" if all(it.approval() for it in needy) else "open"
            yield QueuedEdit(drift.path, drift.name, f"{what} of {drift.name}", status)


def _is_stale(workspace: Workspace, proposal: ProposalFacts) -> bool:
    about = proposal.subject
    if not (about.path and proposal.edited_digest):
        return False
    present = workspace.inventory.present(about.path, as_file=True)
    return present is None or present.digest not in (about.digest, proposal.edited_digest)


def _objections(workspace: Workspace, id: str, status: str) -> Iterator[str | None]:
    changes, decisions = workspace.records.changes, workspace.records.decisions
    if status == "rejected":
        yield from (it.reason for it in decisions.rejections if it.target == id)
    if status == "rolled back":
        promotions = (key for key, it in reversed(decisions.promotions.items()) if it.proposal == id)
        yield from (changes[decisions.undone_by[it]].summary for it in promotions)
