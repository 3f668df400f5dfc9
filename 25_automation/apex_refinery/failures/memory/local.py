"""The untracked notes of a working tree or plain folder: lessons, and failures that `apex retry` saw."""

import json
from contextlib import suppress
from pathlib import Path

import msgspec

from apex_refinery.common import layout, limits
from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import file_lock, unique_temporary_name, write_atomically
from apex_refinery.common.formats import readable_state
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.repository.git import Worktree

STATE_OUTSIDE_GIT = ".apex"
_NOTES = "memory/notes.jsonl"


class LocalMemory(Struct):
    """A project and its state folder. The project is a git working tree, or else a plain folder."""

    root: Path
    state: Path
    worktree: Worktree | None

    @classmethod
    def of(cls, folder: Path) -> "LocalMemory":
        try:
            worktree = Worktree.containing(folder)
        except ApexError:
            return cls(folder.resolve(), readable_state(folder.resolve() / STATE_OUTSIDE_GIT), None)
        return cls(worktree.root, worktree.state_dir, worktree)

    @property
    def is_governed(self) -> bool:
        return self.worktree is not None and (self.root / layout.SETTINGS).is_file()

    def folder(self, name: str) -> Path:
        """A folder of the state, made on demand. It stays untracked after a later `git init`."""
        (self.state / name).mkdir(parents=True, exist_ok=True)
        if self.worktree is None and not (self.state / ".gitignore").exists():
            write_atomically(self.state / ".gitignore", b"*\n", name=unique_temporary_name())
        return self.state / name


class MemoryNote(Struct, forbid_unknown_fields=True):
    id: str
    kind: str
    """`lesson` or `failure`."""
    at: str
    skill: str | None
    notes: dict[str, str]
    task: str = ""
    """The fingerprint of the task that it came from."""
    pattern: str = ""
    """The error without its numbers, by which a repeat is recognised."""


def notes_of(place: LocalMemory) -> list[MemoryNote]:
    """Oldest first. A damaged line is skipped."""
    notes = []
    with suppress(FileNotFoundError, NotADirectoryError):
        for line in (place.state / _NOTES).read_bytes().splitlines():
            with suppress(ValueError, msgspec.ValidationError, RecursionError):
                notes.append(msgspec.convert(json.loads(line), MemoryNote))
    return notes


def remember(place: LocalMemory, note: MemoryNote) -> None:
    """Keeps every lesson, but only the newest failures."""
    note = note.replace(notes={label: redact(text) for label, text in note.notes.items() if text})
    with file_lock(place.folder("memory") / "lock"):
        kept = [*(it for it in notes_of(place) if it.id != note.id), note]
        old = {it.id for it in [it for it in kept if it.kind == "failure"][: -limits.REMEMBERED_FAILURES]}
        text = "".join(json.dumps(it.as_dict()) + "\n" for it in kept if it.id not in old)
        write_atomically(place.state / _NOTES, text.encode())
