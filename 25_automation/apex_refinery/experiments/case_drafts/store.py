"""Drafts wait outside the working tree until a person accepts them. A draft's id is the hash of its text."""

import hashlib
import re
from pathlib import Path

from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import temporary_name, write_atomically
from apex_refinery.common.text import one_line
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.names import require_subject
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.ungoverned import open_skills


def keep_draft(worktree: Worktree, subject: Subject, text: str) -> str:
    """Returns its id."""
    id = _id_of(subject, text.encode())
    file = _file(worktree, id)
    write_atomically(file, text.encode(), name=temporary_name(file))
    return id


def accept_draft(folder: Path, skill: str, id: str, notify: Notify) -> str:
    """Writes it into the skill's `evals/`, and returns that file's path from the root."""
    with open_skills(folder, notify, [skill]) as workspace:
        worktree, subject = workspace.repository.worktree, require_subject(workspace.inventory, skill, folder)
    is_there = re.fullmatch(r"DRAFT-[0-9a-f]{8}", id) and _file(worktree, id).is_file()
    if not is_there or _id_of(subject, data := _file(worktree, id).read_bytes()) != id:
        message = f"{skill} has no draft '{one_line(id, 40)}' in this working tree."
        raise ApexError(message, f"Make one with `apex cases draft {skill}`, which prints its id.")
    # A file of this name is read even beside another tool's configuration.
    path = f"{subject.prefix}evals/drafted-{id[-8:]}.eval.yaml"
    file = worktree.root / path
    if not file.parent.resolve().is_relative_to(worktree.root.resolve()):
        raise ApexError(f"{subject.prefix}evals leads outside {worktree.root}.", "Make it a plain folder.")
    if file.exists() and file.read_bytes() != data:
        raise ApexError(f"{path} exists, and has been edited.", "To get the draft back, delete it first.")
    write_atomically(file, data, name=temporary_name(file))
    return path


def _id_of(subject: Subject, data: bytes) -> str:
    return "DRAFT-" + hashlib.sha256(subject.path.encode() + b"\0" + data).hexdigest()[:8]


def _file(worktree: Worktree, id: str) -> Path:
    return worktree.state_dir / "case-drafts" / f"{id}.yaml"
