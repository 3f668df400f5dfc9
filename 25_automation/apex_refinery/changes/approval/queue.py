"""The proposals and edits that are there to decide on."""

from collections.abc import Iterator

from apex_refinery.changes.authority import with_locks
from apex_refinery.changes.direct_edits import acceptances
from apex_refinery.changes.promotion.proven import filed_reason
from apex_refinery.changes.proposals.staleness import WAITING, stale_reason
from apex_refinery.common.structs import Struct
from apex_refinery.repository.drift import Drift
from apex_refinery.repository.subject_change import SubjectChange
from apex_refinery.repository.workspace import Workspace


class QueuedProposal(Struct):
    id: str
    skill: str
    path: str | None
    title: str
    status: str
    """Its state, or `stale` where the skill has changed under a waiting proposal."""
    at: str
    objection: str | None
    """Why it was rejected or rolled back."""
    is_proven: bool

    @property
    def is_waiting(self) -> bool:
        return self.status in WAITING

    @property
    def group(self) -> str:
        return "waiting" if self.is_waiting else "stale" if self.status == "stale" else "settled"


class QueuedEdit(Struct):
    """An edit in the working tree that has no proposal, and waits for approval."""

    path: str
    name: str
    kind: str
    """`edit`, `move` or `deletion`."""
    reason: str | None
    """What `apex prove` filed it with."""
    status: str

    @property
    def title(self) -> str:
        what = "Direct edit" if self.kind == "edit" else self.kind.capitalize()
        return self.reason or f"{what} of {self.name}"


def queued_proposals(workspace: Workspace) -> list[QueuedProposal]:
    """Newest first."""
    queued = (queued_proposal(workspace, id) for id in workspace.records.proposals)
    return sorted(queued, key=lambda it: it.at, reverse=True)


def queued_proposal(workspace: Workspace, id: str) -> QueuedProposal:
    records = workspace.records
    facts = records.proposals[id]
    status = "stale" if stale_reason(workspace, facts) else workspace.status_of(facts)
    # A proven edit's summary only counts lines, and its `failure` holds the reason for it.
    is_proven, about = records.is_proven(id), facts.subject
    title = facts.failure if is_proven else facts.patch_summary or facts.failure
    at, objection = records.filed_at.get(id, ""), next(_objections(workspace, id, status), None)
    return QueuedProposal(id, about.name, about.path, title, status, at, objection, is_proven)


def queued_edits(workspace: Workspace) -> Iterator[QueuedEdit]:
    for drift in _without_proposal(workspace):
        kind = "deletion" if not drift.subject else "move" if drift.moved_from else "edit"
        if reason := filed_reason(workspace, drift):
            yield QueuedEdit(drift.path, drift.name, kind, reason, "open")
        elif needy := _needing_approval(workspace, drift):
            status = "approved" if all(it.approval() for it in needy) else "open"
            yield QueuedEdit(drift.path, drift.name, kind, None, status)


def _without_proposal(workspace: Workspace) -> list[Drift]:
    """The approval of a proven proposal also covers the changed files that its skill loads."""
    records = workspace.records
    proposed = {(it.subject.path, it.edited_digest): it.id for it in records.open_proposals}
    covered = set[str]()
    for drift in workspace.pending:
        if id := drift.subject and proposed.get((drift.path, drift.subject.digest)):
            loaded = workspace.attachments.graph.loaded(drift.path) if records.is_proven(id) else ()
            covered |= {
                drift.path,
                *(it.path for it in workspace.pending if it.is_attached and it.path in loaded),
            }
    return [it for it in workspace.pending if it.path not in covered]


def _needing_approval(workspace: Workspace, drift: Drift) -> list[SubjectChange]:
    policy = workspace.policies.of(drift.path)
    if not (policy.needs_approval or policy.frozen or policy.locked_sections):
        return []
    accepts, _ = acceptances(workspace, [drift])
    changes = (with_locks(SubjectChange(workspace, "record", it)) for it in accepts)
    return [it for it in changes if it.needs_approval()]


def _objections(workspace: Workspace, id: str, status: str) -> Iterator[str | None]:
    changes, decisions = workspace.records.changes, workspace.records.decisions
    if status == "rejected":
        yield from (it.reason for it in decisions.rejections if it.target == id)
    if status == "rolled back":
        promotions = (key for key, it in reversed(decisions.promotions.items()) if it.proposal == id)
        yield from (changes[decisions.undone_by[it]].summary for it in promotions)
