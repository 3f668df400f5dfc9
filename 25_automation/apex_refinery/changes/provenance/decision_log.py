"""Everything that was ever decided about one proposal, with each reason."""

from collections.abc import Iterator

from apex_refinery.common.structs import Struct
from apex_refinery.repository.record_types import Approval, ChangeRecord
from apex_refinery.repository.workspace import Workspace


class LoggedDecision(Struct):
    action: str
    """`approved`, `rejected`, `promoted`, `rolled back` or `reverted`."""
    at: str
    by: str | None
    reason: str | None = None
    override_reason: str | None = None
    waives: tuple[str, ...] = ()
    is_signed: bool = False
    is_overruled: bool = False
    other_proposal: str | None = None
    """Where it was about the same bytes under another id."""

    @property
    def warning(self) -> str | None:
        """For one that speaks against the proposal."""
        if self.action in ("approved", "promoted") or self.is_overruled:
            return None
        where = f" as {self.other_proposal}" if self.other_proposal else ""
        who, why = f" by {self.by}" * bool(self.by), f": {self.reason}" * bool(self.reason)
        return f"{self.action.capitalize()}{where}{who}{why}"


def decisions_on(workspace: Workspace, proposal: str, candidate: str | None) -> list[LoggedDecision]:
    """Oldest first. Rejections and rollbacks of the same `candidate` under another id are among them."""
    found = [*_approvals(workspace, proposal, candidate), *_changes(workspace, proposal, candidate)]
    return sorted(found, key=lambda it: it.at)


def _approvals(workspace: Workspace, proposal: str, candidate: str | None) -> Iterator[LoggedDecision]:
    records = workspace.records
    path, standing = records.proposals[proposal].subject.path, {it.id for it in workspace.rejections}

    def is_about(it: Approval) -> bool:
        is_same_edit = candidate is not None and (it.subject.path, it.candidate) == (path, candidate)
        return it.covers == "proposal" and (
            it.target == proposal or (is_same_edit and it.decision == "rejected")
        )

    for facts in filter(is_about, records.approvals.values()):
        it = workspace.repository.read_record(Approval, facts.id)  # The facts cut long reasons short.
        yield LoggedDecision(
            *(it.decision, records.filed_at.get(it.id, ""), it.approver, it.reason, it.override_reason),
            waives=tuple(it.waives),
            is_signed=bool(it.signature),
            is_overruled=it.decision == "rejected" and it.id not in standing,
            other_proposal=None if it.target == proposal else it.target,
        )


def _changes(workspace: Workspace, proposal: str, candidate: str | None) -> Iterator[LoggedDecision]:
    changes, decisions = workspace.records.changes, workspace.records.decisions
    path = workspace.records.proposals[proposal].subject.path
    for id, it in decisions.promotions.items():
        other = None if it.proposal == proposal else it.proposal
        if not other:
            yield LoggedDecision("promoted", changes[id].at, changes[id].author)
        if id in decisions.undone_by and (not other or (it.path, it.digest) == (path, candidate)):
            undo = workspace.repository.read_record(ChangeRecord, decisions.undone_by[id])
            yield LoggedDecision("rolled back", undo.at, undo.author, undo.summary, other_proposal=other)
    for id in workspace.reverted_promotions(proposal):
        at = str(workspace.reverted_rows[id].get("date"))
        yield LoggedDecision("reverted", at, None, "Its promotion was taken back with git.")
