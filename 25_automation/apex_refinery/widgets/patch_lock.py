"""The lock on patching one deployed widget, and the note from which any command can undo a patch.

The note is written before each patch. The lock ends with its process, so an unlocked note was interrupted.
"""

import hashlib
import json
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from filelock import FileLock, Timeout

from apex_refinery.common import layout
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.files import write_atomically
from apex_refinery.repository.git import Worktree
from apex_refinery.widgets.environments import Environment
from apex_refinery.widgets.patches import ReadBackMismatch, patch_and_read_back
from apex_refinery.widgets.tracked import Binding
from apex_refinery.widgets.widget import OutcomeUnknown, Widget, fingerprint


class PatchNote(msgspec.Struct, forbid_unknown_fields=True):
    binding: Binding = msgspec.field(name="widget")
    options: dict[str, Any]
    """The environment's options, because another branch may be checked out when the note is read."""
    original: str
    is_live: bool = True
    """False for a promotion or a rollback, whose own change record describes its patch."""
    ours: list[str] = []
    """The fingerprints that our own patches may have left deployed."""
    patches: list[dict[str, str]] = []
    """The patches that are in no change record yet."""
    in_flight_until: int | float = 0
    is_settled: bool = False
    """Recovery is done. The note is kept only in case an unanswered patch still arrives."""
    is_restoring: bool = False
    """The patch deploys the accepted instructions over drift, and is recorded once it is made."""

    if TYPE_CHECKING:  # TRANSITIONAL

        def __init__(self, *given: Any, **named: Any) -> None: ...

    def __post_init__(self) -> None:  # TRANSITIONAL
        self.binding = msgspec.convert(self.binding, Binding)


class WidgetLocked(Refusal):
    """Another command holds the widget's lock."""


class PatchLock:
    def __init__(self, worktree: Worktree, name: str) -> None:
        self.worktree = worktree
        self._file = notes_folder(worktree) / name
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
            raise WidgetLocked(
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
        note.patches.append(_patch_row(deployed.instructions, text))
        self.write(note)
        try:
            deployed = patch_and_read_back(environment.backend, deployed, text)
            note.in_flight_until = earlier
            return deployed
        except ApexError as error:
            note.in_flight_until = note.in_flight_until if isinstance(error, OutcomeUnknown) else earlier
            if isinstance(error, ReadBackMismatch):
                note.ours.append(fingerprint(error.stored.instructions))
            raise
        finally:
            self.write(note)

    take_afresh, forget, put = take_if_recovered, delete_note, patch  # TRANSITIONAL


def notes_folder(worktree: Worktree) -> Path:
    return worktree.state_dir / layout.WIDGET_NOTES


def _patch_row(before: str, after: str) -> dict[str, str]:
    at = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return {"at": at, "before": fingerprint(before), "after": fingerprint(after)}
