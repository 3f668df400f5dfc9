"""`apex widget restore`: deploy the accepted instructions again, over drift."""

from contextlib import closing
from pathlib import Path

from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.repository.changes import will_commit
from apex_refinery.repository.session import Notify
from apex_refinery.widgets.backends.files import FileBackend
from apex_refinery.widgets.patches import (
    PatchLock,
    PatchNote,
    record_restoration,
    require_unchanged,
    with_line_ends_of,
)
from apex_refinery.widgets.queries import FoundWidget, WidgetAddress, finding
from apex_refinery.widgets.tracked import Tracked
from apex_refinery.widgets.widget import fingerprint


class Restored(Struct):
    subject: str
    hash: str
    id: str | None = None
    """The change record's id. None if there was no drift."""
    commit: str | None = None


def restore(folder: Path, address: WidgetAddress, seen: str, notify: Notify) -> Restored:
    """Deploys the accepted instructions over drift. `seen` hashes those that a person agreed to replace."""
    with finding(folder, address, notify) as found:
        accepted, worktree = _require_accepted_on_this_branch(found), found.workspace.repository.worktree
        restored = Restored(found.path, fingerprint(accepted.instructions))
        will_commit(found.workspace.repository, None)
        with closing(PatchLock.on(worktree, found.binding).take_if_recovered()) as lock:
            deployed = found.binding.read_from(found.environment)
            if fingerprint(deployed.instructions) == restored.hash:
                return restored
            require_unchanged(found.binding, deployed, seen)
            text = with_line_ends_of(deployed.instructions, accepted.instructions)
            options = found.environment.options
            note = PatchNote(found.binding, options, deployed.instructions, is_live=False, is_restoring=True)
            try:
                lock.patch(note, found.environment, deployed, text)
            except ApexError:
                lock.delete_note()
                raise
            saved = record_restoration(worktree, note, notify)
            lock.delete_note()
        return restored.replace(id=saved.change, commit=saved.commit)


def _require_accepted_on_this_branch(found: FoundWidget) -> Tracked:
    accepted, repository = found.require_accepted(), found.workspace.repository
    awaits_review = (
        found.workspace.policies.of(found.path).approved_by == "host"
        and repository.worktree.branch() != repository.settings.default_branch
    )
    if awaits_review and not isinstance(found.environment.backend, FileBackend):
        raise Refusal(
            "Approval is left to the git host, so only the default branch's instructions count as accepted.",
            f"Run this on {repository.settings.default_branch}.",
        )
    return accepted
