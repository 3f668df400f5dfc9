"""Accepting what `apex prove` filed, in the same change as its approval."""

from collections.abc import Sequence

from apex_refinery.changes.approval.request import ApprovalTarget
from apex_refinery.changes.authority import Authority, approval_record
from apex_refinery.changes.direct_edits import with_verdict
from apex_refinery.changes.promotion import candidates, proven
from apex_refinery.changes.promotion.promotion import PromoteOptions, apply_promotion
from apex_refinery.changes.proposals.records import id_stem
from apex_refinery.common.errors import Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.repository.changes import ChangeDraft, save_change
from apex_refinery.repository.record_types import Acceptance, Approval, ProposalRecord
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify
from apex_refinery.repository.sync import require_views_in_sync
from apex_refinery.repository.workspace import Workspace


class Landing(Struct):
    """Where the last change went. Empty if an earlier target had accepted everything."""

    change: str | None = None
    commit: str | None = None
    branch: str | None = None


class ProvenEdits:
    """The caller holds the lock. Skills can share attached files, and each of those is accepted once."""

    def __init__(self, repository: Repository, base: str | None, notify: Notify, *, commit: bool) -> None:
        self._worktree, self._base, self._notify, self._commit = repository.worktree, base, notify, commit
        self._accepted = set[str]()

    def accept(self, target: ApprovalTarget, approvals: Sequence[Approval]) -> Landing:
        pairs = [(it.accepted, approval) for it, approval in zip(target.changes, approvals, strict=True)]
        pairs = [it for it in pairs if it[0].path not in self._accepted]
        self._accepted.update(accepted.path for accepted, _ in pairs)
        # These go first: a plugin's edited manifest must be committed before its version is raised.
        others = [it for it in pairs if not it[0].proposal]
        landing = self._record(others, str(target.proven_reason)) if others else Landing()
        for accepted, approval in pairs:
            if accepted.proposal:
                last = self._promote(accepted.proposal, approval)
                landing = last.replace(branch=last.branch or landing.branch)
        return landing

    def fresh_workspace(self) -> Workspace:
        """Each change alters what the next one builds on."""
        workspace = Workspace(Repository(self._worktree))
        workspace.presume_base(self._base)
        return workspace

    def _promote(self, proposal: str, approval: Approval) -> Landing:
        workspace = self.fresh_workspace()
        prepared = candidates.prepare(workspace, workspace.repository.read_record(ProposalRecord, proposal))
        for reason in prepared.change.mismatches(approval):
            raise Refusal(f"The approval no longer fits {proposal}: {reason}.", "Look again, then decide.")
        record = approval_record(workspace.repository, approval)
        new = [] if record.id in workspace.records.approvals else [record]
        authority = Authority(
            prepared.change.accepted.replace(approval=record.id), new, bool(approval.override_reason)
        )
        promoted = apply_promotion(prepared, authority, PromoteOptions(commit=self._commit), self._notify)
        return Landing(promoted.id, promoted.commit, promoted.branch)

    def _record(self, pairs: list[tuple[Acceptance, Approval]], reason: str) -> Landing:
        workspace, commit = self.fresh_workspace(), self._commit
        repository, last = workspace.repository, pairs[-1][0]
        records = [approval_record(repository, approval) for _, approval in pairs]
        accepts = [
            with_verdict(workspace, accepted).replace(approval=record.id)
            for (accepted, _), record in zip(pairs, records, strict=True)
        ]
        require_views_in_sync(repository, workspace.views, self._notify, commit=commit, dry_run=False)
        places = [it.path for it in accepts if it.path != "."]
        draft = ChangeDraft(
            action="record",
            title=f"record {id_stem(last.name)}",
            summary=reason,
            subject=last.path,
            accepts=accepts,
            records=[it for it in records if it.id not in workspace.records.approvals],
            rests_on=[it.id for it in records],
            override=any(approval.override_reason for _, approval in pairs),
            edits=proven.uncommitted_files(workspace, places) if commit else {},
        )
        saved = save_change(repository, draft, self._notify, commit=commit)
        return Landing(saved.change, saved.commit, saved.branch)
