"""Patching a deployed widget, and bringing it back into agreement with git after a failure or a kill.

A lock admits one command at a time. A note, written before each patch, lets any command undo it. The lock
ends with its process, so an unlocked note means that a command was interrupted.
"""

import hashlib
import json
import time
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout

from apex_refinery.common import layout
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.files import write_atomically
from apex_refinery.common.text import count
from apex_refinery.repository.changes import ChangeDraft, SavedChange, save_change, will_commit
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.record_types import WidgetPatch
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify, locked
from apex_refinery.repository.sync import require_views_in_sync
from apex_refinery.repository.views.stamp import present_views
from apex_refinery.widgets.environments import Environment, UnknownWidget
from apex_refinery.widgets.tracked import Binding, accepted_at
from apex_refinery.widgets.widget import OutcomeUnknown, Widget, fingerprint, short_hash


def require_unchanged(binding: Binding, deployed: Widget, *expected: str) -> None:
    """`expected` are fingerprints."""
    if (found := fingerprint(deployed.instructions)) not in expected:
        raise Refusal(
            f"The instructions of {binding.label} changed since they were read: "
            f"they are {short_hash(found)}, not {short_hash(expected[0])}.",
            drift_remedy(binding),
        )


def drift_remedy(binding: Binding) -> str:
    return (
        f"`{binding.command('show')}` shows the difference. `apex widget adopt` with the same options "
        "accepts the deployed text, and `apex widget restore` deploys the accepted one."
    )


def with_line_ends_of(deployed: str, text: str) -> str:
    is_crlf = 0 < deployed.count("\r\n") == deployed.count("\n")
    return text.replace("\r\n", "\n").replace("\n", "\r\n") if is_crlf else text


def _mismatch(before: Widget, after: Widget, text: str) -> str | None:
    """How the widget, read back after a patch, differs from what was sent."""
    found, wanted = fingerprint(after.instructions), fingerprint(text)
    if found != wanted:
        return f"its instructions read back as {short_hash(found)}, not {short_hash(wanted)}"
    names = (before.config.keys() | after.config.keys()) - {"instructions"}
    changed = sorted(str(it) for it in names if repr(before.config.get(it)) != repr(after.config.get(it)))
    return f"it also changed config.{', config.'.join(changed)}" if changed else None


class PatchNote(msgspec.Struct, forbid_unknown_fields=True):
    binding: Binding = msgspec.field(name="widget")
    options: dict[str, Any]
    """The environment's options, because another branch may be checked out when the note is read."""
    original: str
    is_live: bool = True
    """False for a promotion or a rollback, whose own change record describes its patch."""
    ours: list[str] = []
    """The fingerprints that our own patches may have left deployed."""
    patches: list[WidgetPatch] = []
    """The patches that are in no change record yet."""
    in_flight_until: int | float = 0
    is_settled: bool = False
    """Recovery is done. The note is kept only in case an unanswered patch still arrives."""
    is_restoring: bool = False
    """The patch deploys the accepted instructions over drift, and is recorded once it is made."""


class _WidgetLocked(Refusal):
    """Another command holds the widget's lock."""


class PatchLock:
    def __init__(self, worktree: Worktree, name: str) -> None:
        self.worktree = worktree
        self._file = _notes_folder(worktree) / name
        self._lock = FileLock(worktree.state_dir / f"widget-{name}.lock", thread_local=False)

    @classmethod
    def on(cls, worktree: Worktree, binding: Binding) -> "PatchLock":
        named = json.dumps([binding.env, binding.owner, binding.id]).encode()
        return cls(worktree, hashlib.sha256(named).hexdigest()[:16])

    def take(self) -> "PatchLock":
        self.worktree.state_dir.mkdir(exist_ok=True)
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise _WidgetLocked(
                "Another apex command is patching this widget, or playing variants on it.",
                "Let it finish, or stop it, then rerun.",
            ) from None
        return self

    def take_if_recovered(self) -> "PatchLock":
        self.take()
        if (note := self.note()) and not note.is_settled:
            self.close()
            raise Refusal(
                f"An interrupted command may have left {note.binding.label} patched.",
                "Run `apex status`, which restores it or says why it cannot.",
            )
        return self

    def close(self) -> None:
        self._lock.release()

    def note(self) -> PatchNote | None:
        try:
            return msgspec.convert(json.loads(self._file.read_bytes()), PatchNote)
        except FileNotFoundError:
            return None
        except (ValueError, msgspec.ValidationError):
            raise ApexError(
                f"The note of an interrupted patch is damaged: {self._file}",
                "Delete it, then look for drift with `apex widget show`.",
            ) from None

    def write(self, note: PatchNote) -> None:
        data = json.dumps(msgspec.to_builtins(note)).encode()
        write_atomically(self._file, data, durable=True, name=f".{self._file.name}")

    def delete_note(self) -> None:
        self._file.unlink(missing_ok=True)

    def patch(self, note: PatchNote, environment: Environment, deployed: Widget, text: str) -> Widget:
        # A call that timed out may still arrive, so allow it one more timeout.
        earlier, note.in_flight_until = note.in_flight_until, time.time() + 2 * environment.backend.timeout
        note.ours = sorted({*note.ours, fingerprint(text)})
        at = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        note.patches.append(WidgetPatch(at, fingerprint(deployed.instructions), fingerprint(text)))
        self.write(note)
        try:
            environment.backend.patch(deployed, text)
            stored = environment.backend.read(deployed.entry)
            note.in_flight_until = earlier
            if problem := _mismatch(deployed, stored, text):
                note.ours.append(fingerprint(stored.instructions))
                remedy = "Look for a limit on length, a filter, or another writer there."
                raise ApexError(f"The back end took the patch, but {problem}.", remedy)
            return stored
        except ApexError as error:
            note.in_flight_until = note.in_flight_until if isinstance(error, OutcomeUnknown) else earlier
            raise
        finally:
            self.write(note)


def _notes_folder(worktree: Worktree) -> Path:
    return worktree.state_dir / layout.WIDGET_NOTES


class _ChangedMeanwhile(Refusal):
    """Somebody else has changed the widget meanwhile, and their work is left alone."""


def recover_all(worktree: Worktree, notify: Notify) -> None:
    """Recovers from every interrupted patch. A failure is reported, and does not stop the command."""
    for file in sorted(_notes_folder(worktree).glob("[!.]*")):
        try:
            with suppress(_WidgetLocked), closing(PatchLock(worktree, file.name).take()) as lock:
                if (note := lock.note()) and recover(lock, note, notify):
                    label = note.binding.label
                    notify(f"An interrupted patch of {label} is mended: it agrees with git again.")
        except ApexError as error:
            notify(f"{error.message} {error.remedy}")


def recover(lock: PatchLock, note: PatchNote, notify: Notify) -> bool:
    """Returns whether the widget had to be patched."""
    try:
        patched = _deploy_wanted_text(lock, note)
    except _ChangedMeanwhile:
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
        raise _ChangedMeanwhile(error.message, error.remedy) from None
    except ApexError as error:
        raise ApexError(
            f"{binding.label} may still hold {_last_sent(note)}, while git accepts "
            f"{short_hash(fingerprint(wanted))}. It could not be put right: {error.message}",
            f"{error.remedy} Every apex command tries again until it is.",
        ) from None
    if found != fingerprint(wanted):
        raise _ChangedMeanwhile(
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
