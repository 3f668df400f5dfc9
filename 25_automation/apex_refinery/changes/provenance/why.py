"""`apex why`: the failure, the trials and the person behind a subject's text."""

import re
from pathlib import Path

from apex_refinery.changes.lookup import deleted_target
from apex_refinery.changes.proposals.targets import Target, keys_of, resolve_skill
from apex_refinery.changes.provenance.history import HistoryEntry, history_entry, reverted_entries
from apex_refinery.changes.provenance.line_labels import LineLabel, line_labels
from apex_refinery.changes.provenance.line_origins import origins_of
from apex_refinery.common.diff import lines_of
from apex_refinery.common.errors import ApexError
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, one_line
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.candidate import as_it_stands
from apex_refinery.repository.subjects.edits import as_text
from apex_refinery.repository.subjects.names import find_subject
from apex_refinery.repository.subjects.past import PastVersions
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace, open_workspace


class Why(Struct):
    skill: str
    path: str
    chain: list[HistoryEntry]
    """Newest first. For a line, the one change that brought it."""
    note: str | None = None
    """Why there is no chain of proof, where there is none."""
    file: str | None = None
    line: int | None = None
    text: str | None = None
    label: LineLabel | None = None
    """What `apex ablate` last found of the line."""


def why(folder: Path, typed: str, notify: Notify) -> Why:
    """`typed` is a skill or one of its files, with `:LINE` if one line is meant."""
    numbered = re.fullmatch(r"(.+):(\d{1,9})", typed)
    with open_workspace(folder, notify) as workspace:
        workspace.records.require_readable()
        if gone := deleted_target(workspace, typed):
            return _of_subject(workspace, gone)
        target = _target(workspace, numbered[1] if numbered else typed, folder)
        assert target.subject
        if numbered:
            return _of_line(workspace, target, target.subject, folder / numbered[1], int(numbered[2]))
        return _of_subject(workspace, target)


def _target(workspace: Workspace, typed: str, folder: Path) -> Target:
    try:
        return resolve_skill(workspace, typed, folder)
    except ApexError:
        skill, _, line = typed.rpartition(":")
        if skill and find_subject(workspace.inventory, skill, folder):
            remedy = f"Give one number, as in {one_line(skill, 80)}:12."
            raise ApexError(f"'{one_line(line, 40)}' is no line number.", remedy) from None
        parent, _, name = typed.rpartition("/")
        if parent and (owner := find_subject(workspace.inventory, parent, folder)):
            message = f"{owner.path} has no file '{one_line(name, 80)}' there."
            raise ApexError(message, "Give the path of one of its files.") from None
        raise


def _of_subject(workspace: Workspace, target: Target) -> Why:
    keys, subject, path = keys_of(workspace, target), target.subject, str(target.about.path)
    past = PastVersions(workspace.inventory, target.about.kind, path)
    chain = [
        history_entry(workspace, change, it, past if it.path == path else None)
        for change in workspace.records.changes.values()
        for it in change.accepts
        if it.path in keys and (it.digest or it.path == path)
    ]
    chain = sorted([*chain, *reverted_entries(workspace, keys)], key=lambda it: it.at, reverse=True)
    accepted, note = workspace.accepted.get(path), None
    if subject is None:
        note = "It is no longer there."
    elif not (accepted and accepted.settles_on(subject.digest)):
        note = "No change record accepts it as it stands, so its newest edits have no chain."
    elif not any(it.action == "promote" and not it.undone for it in chain):
        note = "No line of it has a chain of proof: no promotion stands."
    return Why(target.name, path, chain, note)


def _of_line(workspace: Workspace, target: Target, subject: Subject, typed: Path, line: int) -> Why:
    root = workspace.repository.root
    named = (name for name in subject.hashes if typed.resolve() == (root / subject.prefix / name).resolve())
    name = next(named, None) or workspace.inventory.instructions(subject)[len(subject.prefix) :]
    content, file = as_it_stands(workspace.inventory, subject), subject.prefix + name
    lines = lines_of(as_text(content.files.get(name, b""))[0] or "")
    if not 1 <= line <= len(lines):
        raise ApexError(f"{file} has {count(len(lines), 'line')} of text.", "Give the number of one of them.")
    origin = origins_of(workspace, subject, content, name, [line])[line]
    changes = workspace.records.changes
    chain = [history_entry(workspace, changes[origin.change], origin.accepted)] if origin.accepted else []
    note = origin.gap and f"This line has no chain of proof: {origin.gap}."
    text, label = redact(lines[line - 1].rstrip()), line_labels(workspace, subject, name).get(line)
    return Why(target.name, subject.path, chain, note, file, line, text, label)
