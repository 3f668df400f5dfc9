"""`apex widget adopt`: accept a widget's deployed instructions, as `apex record` accepts a skill."""

from contextlib import closing
from pathlib import Path

from apex_refinery.changes.authority import authorise, with_locks
from apex_refinery.changes.direct_edits import acceptances
from apex_refinery.changes.proposals.records import id_stem
from apex_refinery.changes.proposals.request import clean_text
from apex_refinery.checks.check import outcomes, require_sound_repository
from apex_refinery.common.errors import Refusal
from apex_refinery.common.files import content_hash, file_hash, require_writable, write_atomically
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.repository.changes import ChangeDraft, save_change, will_commit
from apex_refinery.repository.drift import Drift
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subject_change import SubjectChange
from apex_refinery.repository.sync import require_views_in_sync
from apex_refinery.repository.transaction import Rewrite
from apex_refinery.repository.workspace import Workspace
from apex_refinery.widgets.backends.files import FileBackend
from apex_refinery.widgets.patches import PatchLock
from apex_refinery.widgets.queries import FoundWidget, WidgetAddress, finding
from apex_refinery.widgets.tracked import Tracked, require_storable
from apex_refinery.widgets.widget import fingerprint

_DEFAULT_REASON = "Adopted as it is deployed."


class Adopted(Struct):
    subject: str
    hash: str
    id: str | None = None
    """The change record's id. None if the deployed instructions were already accepted."""
    commit: str | None = None
    branch: str | None = None


def adopt(
    folder: Path, address: WidgetAddress, reason: str | None, notify: Notify, *, commit: bool | None = None
) -> Adopted:
    """Accepts a widget's deployed instructions, as `apex record` accepts a skill."""
    with finding(folder, address, notify, to_write=True) as seen:
        repository = seen.workspace.repository
        commit = will_commit(repository, commit)
        require_sound_repository(seen.workspace, "change")
        # While another command holds the lock, the deployed text may be a variant.
        with closing(PatchLock.on(repository.worktree, seen.binding).take_if_recovered()):
            found = seen.replace(widget=seen.binding.read_from(seen.environment))
        adopted = Adopted(found.path, fingerprint(found.widget.instructions))
        if found.state == "accepted":
            return adopted
        require_views_in_sync(repository, found.workspace.views, notify, commit=commit, dry_run=False)
        draft = _adoption_draft(
            found, _write_tracked_file(found), redact(clean_text(reason or "")) or _DEFAULT_REASON
        )
        saved = save_change(repository, draft, notify, commit=commit)
        _mention_uncommitted(found, notify)
        return adopted.replace(id=saved.change, commit=saved.commit, branch=saved.branch)


def _write_tracked_file(found: FoundWidget) -> bytes:
    """The file is written before it is recorded, because a person can only approve a file that exists."""
    repository, path, widget = found.workspace.repository, found.path, found.widget
    tracked = found.accepted or Tracked.first(found.binding, widget)
    tracked = tracked.replace(instructions=widget.instructions)
    require_storable(found.environment, tracked.text)
    data, file = tracked.text.encode(), repository.root / path
    if found.state == "unrecorded" and file_hash(file) != content_hash(data):
        data = _require_same_instructions(found, file.read_bytes())
    if repository.worktree.ignored([path]):
        raise Refusal(f"git ignores {path}, so it cannot be governed.", "Take it out of .gitignore.")
    require_writable(repository.root, path.rpartition("/")[0])
    write_atomically(file, data, durable=True)
    return data


def _require_same_instructions(found: FoundWidget, data: bytes) -> bytes:
    if fingerprint(Tracked.parse(found.path, data).instructions) != fingerprint(found.widget.instructions):
        raise Refusal(
            f"{found.path} has edits that no record accepts, and they would be lost.",
            "Undo them, or propose them with `apex improve-skill --from-worktree`.",
        )
    return data


def _adoption_draft(found: FoundWidget, data: bytes, reason: str) -> ChangeDraft:
    workspace, path = Workspace(found.workspace.repository), found.path
    subject = workspace.inventory.single_file(path)
    name = workspace.inventory.name(subject)
    (accepted,), errors = acceptances(workspace, [Drift(path, name, subject)])
    change = SubjectChange(workspace, "record", accepted, workspace.repository.worktree.author() or "")
    try:
        authority = authorise(with_locks(change), f"apex approve {path}")
    except Refusal as refusal:
        refusal.remedy += (
            f" The deployed text waits in that file. Then run `{found.binding.command('adopt')}`."
        )
        raise
    return ChangeDraft(
        action="record",
        title=f"adopt {id_stem(name)}",
        summary=reason,
        subject=path,
        accepts=[authority.accepted],
        records=authority.records,
        edits={path: Rewrite(data, content_hash(data))},
        rests_on=list(filter(None, [authority.accepted.approval])),
        override=authority.is_override,
        checks=outcomes({"lint": errors}),
    )


def _mention_uncommitted(found: FoundWidget, notify: Notify) -> None:
    path, worktree = found.widget.entry.storage_id, found.workspace.repository.worktree
    is_file = isinstance(found.environment.backend, FileBackend)
    if is_file and worktree.status([path]):
        notify(f"Commit {path} too: CI sees only commits.")
