"""What `apex ablate` last found of each line. It is untracked, and kept for each working tree."""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec

from apex_refinery.common.diff import LineMatcher, lines_of
from apex_refinery.common.files import temporary_name, write_atomically
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import listed
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.subjects.candidate import as_it_stands
from apex_refinery.repository.subjects.edits import as_text
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace

PartStatus = Literal["needed", "harmful", "obsolete", "untested"]

_MEANINGS: Mapping[PartStatus, str] = {
    "needed": "cases fail without it",
    "harmful": "cases do better without it",
    "obsolete": "the failure that it was added for no longer happens without it",
    "untested": "no case notices its removal, which does not show that it is useless",
}


def meaning_of(status: PartStatus, cases: Sequence[str]) -> str:
    return _MEANINGS[status] + (f" ({listed(cases, 5)})" if cases else "")


class LineLabel(Struct):
    status: PartStatus
    cases: tuple[str, ...]
    model: str
    """The runner's name, if it names no model."""
    date: str
    is_stale: bool
    """The subject has changed since, though this line has not."""

    def __str__(self) -> str:
        stale = " The skill has changed since." * self.is_stale
        meaning = meaning_of(self.status, self.cases)
        return f"{self.status.capitalize()} on {self.model}, {self.date}: {meaning}.{stale}"


class LabelledLines(Struct):
    file: str
    first: int
    last: int
    status: PartStatus
    cases: tuple[str, ...]


class PastAblation(Struct):
    at: datetime
    model: str
    digest: str
    line_hashes: dict[str, list[str]]
    """By file. They let a label follow its line through later edits."""
    parts: list[LabelledLines]


def line_labels(workspace: Workspace, subject: Subject, name: str | None = None) -> dict[int, LineLabel]:
    """By today's line numbers, for the subject's file `name`, which is its instructions by default.

    A line that was edited or added since has no label.
    """
    try:
        data = _file(workspace.repository.worktree, subject.path).read_bytes()
        past = msgspec.json.decode(data, type=PastAblation)
    except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
        return {}
    name = name or workspace.inventory.instructions(subject)[len(subject.prefix) :]
    now = hashes_of_lines(as_it_stands(workspace.inventory, subject).files.get(name, b""))
    blocks = LineMatcher(past.line_hashes.get(name, []), now).get_matching_blocks()
    moved = {old + step: new + step for old, new, size in blocks for step in range(1, size + 1)}
    date, is_stale = past.at.date().isoformat(), past.digest != subject.digest
    return {
        moved[line]: LineLabel(part.status, part.cases, past.model, date, is_stale)
        for part in past.parts
        for line in range(part.first, part.last + 1)
        if part.file == name and line in moved
    }


def hashes_of_lines(data: bytes) -> list[str]:
    lines = lines_of(as_text(data)[0] or "")
    return [hashlib.sha256(it.rstrip().encode(errors="replace")).hexdigest()[:8] for it in lines]


def keep_ablation(worktree: Worktree, path: str, past: PastAblation) -> None:
    file = _file(worktree, path)
    write_atomically(file, msgspec.json.encode(past), name=temporary_name(file))


def _file(worktree: Worktree, path: str) -> Path:
    return worktree.state_dir / "ablations" / f"{hashlib.sha256(path.encode()).hexdigest()[:20]}.json"
