"""`apex why`: the failure, the trials and the person behind a subject's text."""

import re
from collections.abc import Iterator
from pathlib import Path

from apex_refinery.changes.lookup import deleted_target
from apex_refinery.changes.proposals.targets import Target, keys_of, resolve_skill
from apex_refinery.changes.provenance.history import HistoryEntry, history_entry, reverted_entries
from apex_refinery.common.diff import lines_of
from apex_refinery.common.errors import ApexError
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, one_line
from apex_refinery.repository.acceptance import lineage, starts_of
from apex_refinery.repository.record_types import Acceptance
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.candidate import Candidate, as_it_stands
from apex_refinery.repository.subjects.edits import as_text
from apex_refinery.repository.subjects.lines import line_before, replaced_runs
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
    origin = _origin_of(workspace, subject, content, name, line)
    changes = workspace.records.changes
    chain = [history_entry(workspace, changes[origin.change], origin.accepted)] if origin.accepted else []
    note = origin.gap and f"This line has no chain of proof: {origin.gap}."
    return Why(target.name, subject.path, chain, note, file, line, redact(lines[line - 1].rstrip()))


class _LineOrigin(Struct):
    change: str = ""
    accepted: Acceptance | None = None
    gap: str | None = None
    """Why the line has no chain of proof. None where a promotion added it."""


class _LinePosition(Struct):
    """A line in the text that one change accepted."""

    path: str
    change: str
    line: int


_NO_HISTORY = _LineOrigin(
    gap="it lies behind a direct edit, and this clone lacks the history to trace it further"
)
_UNRECORDED = _LineOrigin(gap="it is in an edit that no change record accepts")


def _origin_of(
    workspace: Workspace, subject: Subject, content: Candidate, name: str, line: int
) -> _LineOrigin:
    tracer, accepted = _Tracer(workspace, subject, name), workspace.accepted.get(subject.path)
    heads = [(subject.path, id) for id in accepted.heads] if accepted else []
    places = list(tracer.across(heads, subject.digest, content.files.get(name), line))
    origins, seen = [_NO_HISTORY] if tracer.lacks_history else [], set[_LinePosition]()
    while places:
        if (place := places.pop()) not in seen:
            seen.add(place)
            found = tracer.back_from(place)
            if isinstance(found, _LineOrigin):
                origins.append(found)
            else:
                places += found
    return min(origins, key=lambda it: it.gap is not None, default=_UNRECORDED)


class _Tracer:
    """A promotion's record lists the lines that it replaced. For a direct edit, git has both texts."""

    def __init__(self, workspace: Workspace, subject: Subject, name: str) -> None:
        self._workspace, self._kind, self._name = workspace, subject.kind, name
        self._pasts: dict[str, PastVersions] = {}
        self.lacks_history = False

    def back_from(self, place: _LinePosition) -> _LineOrigin | list[_LinePosition]:
        """The line's origin, or its places in the changes before this one."""
        history = self._workspace.histories[place.path]
        id = next(iter(lineage(history, place.change)), place.change)
        accepted = history[id]
        parents = self._parents(id, accepted)
        if accepted.lines is not None:
            line = line_before(accepted.lines.get(self._name, ()), place.line)
            if line is None:
                return _LineOrigin(id, accepted)
            return [_LinePosition(*it, line) for it in parents] or _NO_HISTORY
        if not parents:
            is_first = self._workspace.records.changes[id].action == "init"
            event = "Apex was set up" if is_first else "the skill was added"
            return _LineOrigin(id, accepted, f"it was there when {event}")
        text = self._text(place.path, accepted.digest)
        self.lacks_history = text is None
        earlier = [] if text is None else list(self.across(parents, accepted.digest, text, place.line))
        if earlier or self.lacks_history:
            return earlier or _NO_HISTORY
        return _LineOrigin(id, accepted, "it came with a direct edit")

    def across(
        self, parents: list[tuple[str, str]], digest: str | None, text: bytes | None, line: int
    ) -> Iterator[_LinePosition]:
        for path, id in parents:
            before = self._workspace.histories[path][id].digest
            old = text if before == digest else self._text(path, before)
            if old is None:
                self.lacks_history = self.lacks_history or before is not None
            elif (found := line_before(replaced_runs(old, text), line)) is not None:
                yield _LinePosition(path, id, found)

    def _parents(self, id: str, accepted: Acceptance) -> list[tuple[str, str]]:
        path = accepted.moved_from or accepted.path
        history = self._workspace.histories.get(path, {})
        ids = starts_of(history[id]) if id in history else []
        return [(path, it) for it in ids if it in history and history[it].digest]

    def _text(self, path: str, digest: str | None) -> bytes | None:
        if path not in self._pasts:
            self._pasts[path] = PastVersions(self._workspace.inventory, self._kind, path)
        version = self._pasts[path].find(digest)
        return version.content.files.get(self._name, b"") if version else None
