"""Patching a deployed widget: compare with what was read, change the instructions, and read them back.

A lock admits one command at a time. A note, written before each patch, lets any command undo it. The lock
ends with its process, so an unlocked note means that a command was interrupted.
"""

import hashlib
import json
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout

from apex_refinery.common import layout
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.files import write_atomically
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.record_types import WidgetPatch
from apex_refinery.widgets.environments import Environment
from apex_refinery.widgets.tracked import Binding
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


def notes_folder(worktree: Worktree) -> Path:
    return worktree.state_dir / layout.WIDGET_NOTES
