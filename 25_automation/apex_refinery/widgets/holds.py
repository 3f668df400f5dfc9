"""The sole right to patch one deployed widget, and the note from which any command can put it right.

The note is written before each patch. The lock dies with its process, so a note without one is a leftover.
"""

import hashlib
import json
import time
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from apex_refinery.common import layout
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.files import write_atomically
from apex_refinery.repository.git import Worktree
from apex_refinery.widgets.environments import Environment
from apex_refinery.widgets.patches import NotAsSent, patch_and_read_back
from apex_refinery.widgets.tracked import Binding
from apex_refinery.widgets.widget import Unanswered, Widget, fingerprint


@dataclass
class PatchNote:
    widget: dict[str, Any]
    options: dict[str, Any]
    """The environment's, because another branch may be checked out by the time that the note is read."""
    original: str
    is_live: bool = True
    """False for a promotion or a rollback, whose own change record tells of its patch."""
    ours: list[str] = field(default_factory=list)
    """The fingerprints that our own patches can have left."""
    patches: list[dict[str, str]] = field(default_factory=list)
    """Those that no change record holds yet."""
    in_flight_until: float = 0
    is_settled: bool = False
    """It is kept only in case a patch that was never answered still arrives."""
    is_restoring: bool = False
    """The patch deploys the accepted instructions over drift, and is recorded once it is made."""

    @property
    def binding(self) -> Binding:
        return Binding(**self.widget)


class WidgetLocked(Refusal):
    """Another command has the widget."""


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

    def take_afresh(self) -> "PatchLock":
        self.take()
        if (note := self.note()) and not note.is_settled:
            self.close()
            raise Refusal(
                f"An interrupted command has left {note.binding.label} unsettled.",
                "Run `apex status`, which puts it right or says what stands in the way.",
            )
        return self

    def close(self) -> None:
        self._lock.release()

    def note(self) -> PatchNote | None:
        try:
            return PatchNote(**json.loads(self._file.read_bytes()))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError):
            raise ApexError(
                f"The note of an interrupted patch is damaged: {self._file}",
                "Delete it, then look for drift with `apex widget show`.",
            ) from None

    def write(self, note: PatchNote) -> None:
        data = json.dumps(asdict(note)).encode()
        write_atomically(self._file, data, durable=True, name=f".{self._file.name}")

    def forget(self) -> None:
        self._file.unlink(missing_ok=True)

    def put(self, note: PatchNote, environment: Environment, deployed: Widget, text: str) -> Widget:
        # A call that we have given up on gets as long again to arrive.
        earlier, note.in_flight_until = note.in_flight_until, time.time() + 2 * environment.backend.timeout
        note.ours = sorted({*note.ours, fingerprint(text)})
        note.patches.append(_patch_row(deployed.instructions, text))
        self.write(note)
        try:
            deployed = patch_and_read_back(environment.backend, deployed, text)
            note.in_flight_until = earlier
            return deployed
        except ApexError as error:
            note.in_flight_until = note.in_flight_until if isinstance(error, Unanswered) else earlier
            note.ours += [fingerprint(error.held.instructions)] if isinstance(error, NotAsSent) else []
            raise
        finally:
            self.write(note)


def notes_folder(worktree: Worktree) -> Path:
    return worktree.state_dir / layout.WIDGET_NOTES


def _patch_row(before: str, after: str) -> dict[str, str]:
    at = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return {"at": at, "before": fingerprint(before), "after": fingerprint(after)}
