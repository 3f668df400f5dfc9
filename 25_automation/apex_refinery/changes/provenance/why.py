"""`apex why`: the failure, the trials and the person behind a subject's text."""

import re
from pathlib import Path

from apex_refinery.changes.lookup import once_known
from apex_refinery.changes.proposals.targets import Target, keys_of, resolve_skill
from apex_refinery.changes.provenance.blame import origin_of
from apex_refinery.changes.provenance.history import HistoryEntry, link_of, reverted_links
from apex_refinery.common.errors import ApexError
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, one_line
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.candidate import as_it_stands
from apex_refinery.repository.subjects.edits import as_text, lines_of
from apex_refinery.repository.subjects.names import find_subject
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


def why(folder: Path, typed: str, notify: Notify) -> Why:
    """`typed` is a skill or one of its files, with `:LINE` if one line is meant."""
    numbered = re.fullmatch(r"(.+):(\d{1,9})", typed)
    with open_workspace(folder, notify) as workspace:
        workspace.records.require_readable()
        if gone := once_known(workspace, typed):
            return _of_subject(workspace, gone)
        target = _target(workspace, numbered[1] if numbered else typed, folder)
        assert target.subject
        if numbered:
            name = _file_named(workspace, target.subject, folder / numbered[1])
            return _of_line(workspace, target, target.subject, name, int(numbered[2]))
        return _of_subject(workspace, target)


def _target(workspace: Workspace, typed: str, folder: Path) -> Target:
    try:
        return resolve_skill(workspace, typed, folder)
    except ApexError:
        skill, _, line = typed.rpartition(":")
        if skill and find_subject(workspace.inventory, skill, folder):
            raise ApexError(
                f"'{one_line(line, 40)}' is no line number.",
                f"Give one number, as in {one_line(skill, 80)}:12.",
            ) from None
        parent, _, name = typed.rpartition("/")
        if parent and (owner := find_subject(workspace.inventory, parent, folder)):
            raise ApexError(
                f"{owner.path} has no file '{one_line(name, 80)}' there.",
                "Give the path of one of its files.",
            ) from None
        raise


def _of_subject(workspace: Workspace, target: Target) -> Why:
    keys, subject, path = keys_of(workspace, target), target.subject, str(target.about.path)
    steps = ((it, step) for it in workspace.records.changes.values() for step in it.accepts)
    chain = [
        link_of(workspace, it, step)
        for it, step in steps
        if step.path in keys and (step.digest or step.path == path)
    ]
    chain = sorted([*chain, *reverted_links(workspace, keys)], key=lambda link: link.at, reverse=True)
    accepted, note = workspace.accepted.get(path), None
    if subject is None:
        note = "It is no longer there."
    elif not (accepted and accepted.settles_on(subject.digest)):
        note = "No change record accepts it as it stands, so its newest edits have no chain."
    elif not any(link.action == "promote" and not link.undone for link in chain):
        note = "No line of it has a chain of proof: no promotion stands."
    return Why(target.name, path, chain, note)


def _of_line(workspace: Workspace, target: Target, subject: Subject, name: str, line: int) -> Why:
    content, file = as_it_stands(workspace.inventory, subject), subject.prefix + name
    lines = lines_of(as_text(content.files.get(name, b""))[0] or "")
    if not 1 <= line <= len(lines):
        raise ApexError(f"{file} has {count(len(lines), 'line')} of text.", "Give the number of one of them.")
    origin = origin_of(workspace, subject, content, name, line)
    chain = [link_of(workspace, workspace.records.changes[origin.change], origin.step)] if origin.step else []
    note = origin.gap and f"This line has no chain of proof: {origin.gap}."
    return Why(target.name, subject.path, chain, note, file, line, redact(lines[line - 1].rstrip()))


def _file_named(workspace: Workspace, subject: Subject, typed: Path) -> str:
    root = workspace.repository.root
    named = (name for name in subject.hashes if typed.resolve() == (root / subject.prefix / name).resolve())
    return next(named, None) or workspace.inventory.instructions(subject)[len(subject.prefix) :]
