"""Directives that did not help. Each is noted locally at once, and put on record when its run ends."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from apex_refinery.changes.proposals.targets import Target, keys_of
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, one_line
from apex_refinery.engine.values import digest
from apex_refinery.experiments.refine.state import RefineState
from apex_refinery.failures.memory.local import LocalMemory, MemoryNote, notes_of, remember
from apex_refinery.repository.changes import ChangeDraft, save_change, will_commit
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.record_types import RejectedDirective
from apex_refinery.repository.session import Notify
from apex_refinery.repository.sync import require_views_in_sync
from apex_refinery.repository.views.memory import memory_key
from apex_refinery.repository.workspace import Workspace, open_workspace

_DIRECTIVE, _UNPLAYED, _REASON = "Rejected directive", "Refused directive", "Why"


class Rejected(Struct):
    text: str
    reason: str
    binds: bool
    """It failed on this very text, model and cases, so it may not be tried again."""
    is_summary: bool = False
    """The text is a proposal's summary, which may hold several directives."""


def was_tried(text: str, rejected: Sequence[Rejected]) -> bool:
    wanted, binding = text.casefold(), (it for it in rejected if it.binds)
    return any(
        wanted in it.text.casefold() if it.is_summary else wanted == it.text.casefold() for it in binding
    )


def note_rejection(worktree: Worktree, target: Target, tried: RejectedDirective, was_played: bool) -> None:
    key, at = memory_key(target.about), datetime.now(UTC).isoformat(timespec="seconds")
    said = {_DIRECTIVE if was_played else _UNPLAYED: one_line(tried.text, 600), _REASON: tried.reason}
    id = f"LOCAL-{digest([key, tried.basis, tried.text])[:8]}"
    remember(_place(worktree), MemoryNote(id, "lesson", at, target.name, said, tried.basis, key))


def tried_here(
    worktree: Worktree, target: Target, labels: Sequence[str] = (_DIRECTIVE, _UNPLAYED)
) -> list[RejectedDirective]:
    """Oldest first."""
    own = (it for it in notes_of(_place(worktree)) if it.pattern == memory_key(target.about))
    return [
        RejectedDirective(it.notes[label], it.notes.get(_REASON, ""), it.task)
        for it in own
        for label in labels
        if label in it.notes
    ]


def tried_on_record(workspace: Workspace, target: Target) -> list[RejectedDirective]:
    keys = keys_of(workspace, target)
    own = (it for it in workspace.records.changes.values() if it.subject in keys)
    changes = sorted(own, key=lambda it: it.at)
    return [it for change in changes for it in change.rejected_directives]


def file_rejections(
    worktree: Worktree, target: Target, state: RefineState, commit: bool | None, notify: Notify
) -> None:
    """Only what this run played. A refusal may quote a case, and an older note may have been redacted."""
    own = {
        one_line(str(it.directive), 600) for it in state.rounds if it.directive and it.outcome == "rejected"
    }
    if not (played := [it for it in tried_here(worktree, target, [_DIRECTIVE]) if it.text in own]):
        return
    with open_workspace(worktree.root, notify, to_write=True) as workspace:
        repository = workspace.repository
        known = {it.basis + it.text for it in tried_on_record(workspace, target)}
        if new := [it for it in played if it.basis + it.text not in known]:
            commit = will_commit(repository, commit)
            require_views_in_sync(repository, workspace.views, notify, commit=commit, dry_run=False)
            summary = f"Refining rejected {count(len(new), 'directive')}."
            draft = ChangeDraft(
                "refine", "record rejected directives", summary, target.about.path, rejected_directives=new
            )
            save_change(repository, draft, notify, commit=commit)


def rejected_by_people(workspace: Workspace, target: Target) -> Iterator[Rejected]:
    keys, records = keys_of(workspace, target), workspace.records
    for rejection in records.decisions.rejections:
        proposal = records.proposals.get(rejection.target or "")
        if proposal and proposal.patch_summary and memory_key(proposal.subject) in keys:
            binds = proposal.subject.digest == target.about.digest
            reason = f"A person rejected it: {rejection.reason}"
            yield Rejected(proposal.patch_summary, reason, binds, is_summary=True)


def _place(worktree: Worktree) -> LocalMemory:
    return LocalMemory(worktree.root, worktree.state_dir, worktree)
