"""Bringing a deployed widget back into agreement with git, after a live run, a failure or a kill."""

import time
from contextlib import closing, suppress

from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.text import count
from apex_refinery.repository.changes import ChangeDraft, SavedChange, save_change, will_commit
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.record_types import WidgetPatch
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify, locked
from apex_refinery.repository.sync import require_views_in_sync
from apex_refinery.repository.views.stamp import present_views
from apex_refinery.widgets.environments import Environment, UnknownWidget
from apex_refinery.widgets.patches import (
    PatchLock,
    PatchNote,
    WidgetLocked,
    drift_remedy,
    notes_folder,
    with_line_ends_of,
)
from apex_refinery.widgets.tracked import Binding, accepted_at
from apex_refinery.widgets.widget import fingerprint, short_hash


class ChangedMeanwhile(Refusal):
    """Somebody else has changed the widget meanwhile, and their work is left alone."""


def recover_all(worktree: Worktree, notify: Notify) -> None:
    """Recovers from every interrupted patch. A failure is reported, and does not stop the command."""
    for file in sorted(notes_folder(worktree).glob("[!.]*")):
        try:
            with suppress(WidgetLocked), closing(PatchLock(worktree, file.name).take()) as lock:
                if (note := lock.note()) and recover(lock, note, notify):
                    label = note.binding.label
                    notify(f"An interrupted patch of {label} is mended: it agrees with git again.")
        except ApexError as error:
            notify(f"{error.message} {error.remedy}")


def recover(lock: PatchLock, note: PatchNote, notify: Notify) -> bool:
    """Returns whether the widget had to be patched."""
    try:
        patched = _deploy_wanted_text(lock, note)
    except ChangedMeanwhile:
        _finish(lock, note, notify, "Somebody else changed it meanwhile, so it was left as it is.")
        lock.delete_note()
        raise
    _finish(lock, note, notify, "The original is restored.")
    return patched


def record_restoration(worktree: Worktree, note: PatchNote, notify: Notify) -> SavedChange:
    summary = "Deployed the accepted instructions over drift."
    return _record_patches(worktree, note.binding, summary, note.patches[-1:], notify)


def _record_patches(
    worktree: Worktree, binding: Binding, summary: str, patches: list[WidgetPatch], notify: Notify
) -> SavedChange:
    with locked(worktree, notify):
        repository = Repository(worktree)
        commit, path = will_commit(repository, None), binding.path_in(repository)
        if earlier := _existing_record(repository, path, patches[-1]):
            return SavedChange(earlier, None, None, {}, [])
        require_views_in_sync(repository, present_views(repository), notify, commit=commit, dry_run=False)
        draft = ChangeDraft("patch", "record the patches of a widget", summary, path, patches=patches)
        return save_change(repository, draft, notify, commit=commit)


def _existing_record(repository: Repository, path: str, patch: WidgetPatch) -> str | None:
    """A command may have been killed after it saved the record, and before it deleted the note."""
    for id, change in repository.records.changes.items():
        is_alike = change.action == "patch" and change.subject == path
        if is_alike and patch.at in (repository.text(repository.path_of("change", id)) or ""):
            return id
    return None


def _deploy_wanted_text(lock: PatchLock, note: PatchNote) -> bool:
    binding, wanted = note.binding, _wanted_text(lock.worktree, note)
    environment = Environment(binding.env, note.options, lock.worktree.root)
    try:
        deployed = binding.read_from(environment)
        found = fingerprint(deployed.instructions)
        if found != fingerprint(wanted) and found in (*note.ours, fingerprint(note.original)):
            lock.patch(note, environment, deployed, wanted)
            return True
    except UnknownWidget as error:
        raise ChangedMeanwhile(error.message, error.remedy) from None
    except ApexError as error:
        raise ApexError(
            f"{binding.label} may still hold {_last_sent(note)}, while git accepts "
            f"{short_hash(fingerprint(wanted))}. It could not be put right: {error.message}",
            f"{error.remedy} Every apex command tries again until it is.",
        ) from None
    if found != fingerprint(wanted):
        raise ChangedMeanwhile(
            f"Somebody else changed {binding.label} meanwhile, to {short_hash(found)}. It is left as it is, "
            f"and git accepts {short_hash(fingerprint(wanted))}.",
            drift_remedy(binding),
        )
    return False


def _wanted_text(worktree: Worktree, note: PatchNote) -> str:
    """The original, unless the records now accept one of our patches."""
    repository = Repository(worktree)
    accepted = accepted_at(repository, note.binding.path_in(repository))
    if accepted and fingerprint(accepted.instructions) in set(note.ours) - {fingerprint(note.original)}:
        return with_line_ends_of(note.original, accepted.instructions)
    return note.original


def _last_sent(note: PatchNote) -> str:
    sent = [it.after for it in note.patches if it.after != fingerprint(note.original)]
    return short_hash(sent[-1]) if sent else "other instructions"


def _finish(lock: PatchLock, note: PatchNote, notify: Notify, outcome: str) -> None:
    if note.patches and note.is_live:
        summary = f"Played variants live, with {count(len(note.patches), 'patch', 'patches')}. {outcome}"
        _record_patches(lock.worktree, note.binding, summary, note.patches, notify)
    elif note.patches and note.is_restoring:
        record_restoration(lock.worktree, note, notify)
    note.patches, note.is_settled = [], True
    if time.time() < note.in_flight_until:
        lock.write(note)
    else:
        lock.delete_note()
