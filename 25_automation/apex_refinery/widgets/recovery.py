"""Bringing a deployed widget back into agreement with git, after a live run, a failure or a kill."""

import time
from collections.abc import Mapping, Sequence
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
from apex_refinery.widgets.patch_lock import PatchLock, PatchNote, WidgetLocked, notes_folder
from apex_refinery.widgets.patches import drift_remedy, with_line_ends_of
from apex_refinery.widgets.tracked import Binding, accepted_at
from apex_refinery.widgets.widget import fingerprint, short_hash


class Overtaken(Refusal):
    """Somebody else has changed the widget meanwhile, and their work is left alone."""


def settle_leftovers(worktree: Worktree, notify: Notify) -> None:
    """What cannot be put right is said, and never stops the command that came across it."""
    for file in sorted(notes_folder(worktree).glob("[!.]*")):
        try:
            with suppress(WidgetLocked), closing(PatchLock(worktree, file.name).take()) as hold:
                if (note := hold.note()) and settle(hold, note, notify):
                    notify(
                        f"An interrupted patch of {note.binding.label} is mended: it agrees with git again."
                    )
        except ApexError as error:
            notify(f"{error.message} {error.remedy}")


def settle(hold: PatchLock, note: PatchNote, notify: Notify) -> bool:
    """Whether it took a patch."""
    try:
        patched = _deploy_what_stands(hold, note)
    except Overtaken:
        _finish(hold, note, notify, "Somebody else changed it meanwhile, so it was left as it is.")
        hold.forget()
        raise
    _finish(hold, note, notify, "The original is restored.")
    return patched


def record_restoration(worktree: Worktree, note: PatchNote, notify: Notify) -> SavedChange:
    summary = "Deployed the accepted instructions over drift."
    return _record_patches(worktree, note.binding, summary, note.patches[-1:], notify)


def _record_patches(
    worktree: Worktree, binding: Binding, summary: str, rows: Sequence[Mapping[str, str]], notify: Notify
) -> SavedChange:
    patches = [WidgetPatch(**row) for row in rows]
    with locked(worktree, notify):
        repository = Repository(worktree)
        commit, path = will_commit(repository, None), binding.path_in(repository)
        if earlier := _change_holding(repository, path, patches[-1]):
            return SavedChange(earlier, None, None, {}, [])
        require_views_in_sync(repository, present_views(repository), notify, commit=commit, dry_run=False)
        draft = ChangeDraft("patch", "record the patches of a widget", summary, path, patches=patches)
        return save_change(repository, draft, notify, commit=commit)


def _change_holding(repository: Repository, path: str, patch: WidgetPatch) -> str | None:
    """A note outlives its record where a command is killed between the two."""
    for id, change in repository.records.changes.items():
        is_alike = change.action == "patch" and change.subject == path
        if is_alike and patch.at in (repository.text(repository.path_of("change", id)) or ""):
            return id
    return None


def _deploy_what_stands(hold: PatchLock, note: PatchNote) -> bool:
    binding, wanted = note.binding, _standing_text(hold.worktree, note)
    environment = Environment(binding.env, note.options, hold.worktree.root)
    try:
        deployed = binding.read_from(environment)
        found = fingerprint(deployed.instructions)
        if found != fingerprint(wanted) and found in (*note.ours, fingerprint(note.original)):
            hold.put(note, environment, deployed, wanted)
            return True
    except UnknownWidget as error:
        raise Overtaken(error.message, error.remedy) from None
    except ApexError as error:
        raise ApexError(
            f"{binding.label} may still hold {_last_sent(note)}, while git accepts "
            f"{short_hash(fingerprint(wanted))}. It could not be put right: {error.message}",
            f"{error.remedy} Every apex command tries again until it is.",
        ) from None
    if found != fingerprint(wanted):
        raise Overtaken(
            f"Somebody else changed {binding.label} meanwhile, to {short_hash(found)}. It is left as it is, "
            f"and git accepts {short_hash(fingerprint(wanted))}.",
            drift_remedy(binding),
        )
    return False


def _standing_text(worktree: Worktree, note: PatchNote) -> str:
    """The original, unless the records have come to accept one of our patches."""
    repository = Repository(worktree)
    accepted = accepted_at(repository, note.binding.path_in(repository))
    if accepted and fingerprint(accepted.instructions) in set(note.ours) - {fingerprint(note.original)}:
        return with_line_ends_of(note.original, accepted.instructions)
    return note.original


def _last_sent(note: PatchNote) -> str:
    sent = [it["after"] for it in note.patches if it["after"] != fingerprint(note.original)]
    return short_hash(sent[-1]) if sent else "other instructions"


def _finish(hold: PatchLock, note: PatchNote, notify: Notify, outcome: str) -> None:
    if note.patches and note.is_live:
        summary = f"Played variants live, with {count(len(note.patches), 'patch', 'patches')}. {outcome}"
        _record_patches(hold.worktree, note.binding, summary, note.patches, notify)
    elif note.patches and note.is_restoring:
        record_restoration(hold.worktree, note, notify)
    note.patches, note.is_settled = [], True
    if time.time() < note.in_flight_until:
        hold.write(note)
    else:
        hold.forget()
