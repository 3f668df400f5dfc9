"""`apex widget restore`: deploy the accepted instructions again, over drift."""

from contextlib import closing
from pathlib import Path

from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.repository.changes import will_commit
from apex_refinery.repository.session import Notify
from apex_refinery.widgets.backends.files import FileBackend
from apex_refinery.widgets.patch_lock import PatchLock, PatchNote
from apex_refinery.widgets.patches import require_unchanged, with_line_ends_of
from apex_refinery.widgets.queries import FoundWidget, WidgetAddress, finding, shown
from apex_refinery.widgets.recovery import record_restoration
from apex_refinery.widgets.tracked import Tracked
from apex_refinery.widgets.widget import fingerprint


class Restored(Struct):
    subject: str
    hash: str
    id: str | None = None
    """Of the change record. None where there was no drift."""
    commit: str | None = None


def restore(folder: Path, address: WidgetAddress, seen: str, notify: Notify) -> Restored:
    """`seen` is the hash of the deployed instructions that a person agreed to replace."""
    with finding(folder, address, notify) as found:
        accepted, worktree = _require_accepted(found), found.workspace.repository.worktree
        restored = Restored(found.path, fingerprint(accepted.instructions))
        will_commit(found.workspace.repository, None)
        with closing(PatchLock.on(worktree, found.binding).take_afresh()) as hold:
            deployed = found.binding.read_from(found.environment)
            if fingerprint(deployed.instructions) == restored.hash:
                return restored
            require_unchanged(found.binding, deployed, seen)
            text = with_line_ends_of(deployed.instructions, accepted.instructions)
            given = (found.binding.as_dict(), found.environment.options, deployed.instructions)
            note = PatchNote(*given, is_live=False, is_restoring=True)
            try:
                hold.put(note, found.environment, deployed, text)
            except ApexError:
                hold.forget()
                raise
            saved = record_restoration(worktree, note, notify)
            hold.forget()
        return restored.replace(id=saved.change, commit=saved.commit)


def _require_accepted(found: FoundWidget) -> Tracked:
    accepted, repository = found.accepted, found.workspace.repository
    if accepted is None:
        raise Refusal(f"No instructions are accepted for {found.binding.label}.", str(shown(found).remedy))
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
