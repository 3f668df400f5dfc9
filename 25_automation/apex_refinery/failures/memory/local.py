"""The untracked memory of one working tree or plain folder: lessons and failures that `retry` met."""

import json
from contextlib import suppress
from pathlib import Path

from apex_refinery.common import layout, limits
from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import file_lock, unique_temporary_name, write_atomically
from apex_refinery.common.formats import readable_state
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.repository.git import Worktree

STATE_OUTSIDE_GIT = ".apex"


class LocalMemory(Struct):
    """A project: a git working tree, governed or not, or else just a folder."""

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


class MemoryNote(Struct):
    id: str
    kind: str
    """`lesson` or `failure`."""
    at: str
    skill: str | None
    notes: dict[str, str]
    task: str = ""
    """The fingerprint of the task that it came from."""
    pattern: str = ""
    """What like failures share."""


def notes_of(place: LocalMemory) -> list[MemoryNote]:
    """Oldest first. A damaged line costs only itself."""
    try:
        lines = _file(place).read_bytes().splitlines()
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [note for note in map(_parsed, lines) if note]


def remember(place: LocalMemory, note: MemoryNote) -> None:
    """Lessons stay. Only the newest failures do."""
    note = note.replace(notes={label: redact(text) for label, text in note.notes.items() if text})
    with file_lock(place.folder("memory") / "lock"):
        kept = [*(it for it in notes_of(place) if it.id != note.id), note]
        old = {it.id for it in [it for it in kept if it.kind == "failure"][: -limits.REMEMBERED_FAILURES]}
        text = "".join(json.dumps(it.as_dict()) + "\n" for it in kept if it.id not in old)
        write_atomically(_file(place), text.encode())


def _file(place: LocalMemory) -> Path:
    return place.state / "memory" / "notes.jsonl"


def _parsed(line: bytes) -> MemoryNote | None:
    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        note = MemoryNote(**json.loads(line))
        texts = (note.id, note.kind, note.at, note.skill or "", note.task, note.pattern, *note.notes.values())
        if all(isinstance(text, str) for text in texts):
            return note
    return None
