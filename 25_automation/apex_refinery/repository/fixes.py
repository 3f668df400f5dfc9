"""The fixes that were promoted or proven, and those whose text a subject no longer holds."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from apex_refinery.common.errors import ApexError
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, listed, one_line
from apex_refinery.repository import cache
from apex_refinery.repository.record_types import Acceptance, Edit, ProposalRecord
from apex_refinery.repository.subject_change import SubjectChange
from apex_refinery.repository.subjects.candidate import as_it_stands
from apex_refinery.repository.subjects.edits import as_text
from apex_refinery.repository.subjects.past import PastVersions
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.subjects.words import Wording
from apex_refinery.repository.tombstones import TOMBSTONE
from apex_refinery.repository.workspace import Workspace

# Every later promotion raises it.
_VERSION = re.compile(r"""\s*["']?version["']?\s*:""")

Files = Mapping[str, bytes]


class FixLine(Struct):
    file: str
    text: str


class LostFix(Struct):
    proposal: str
    path: str
    """Where its subject is now."""
    failure: str
    cases: list[str]
    """The names of the cases that guard it."""
    lines: list[FixLine]
    """Those that it added and that are gone, or with `are_back`, those that it removed."""
    are_back: bool = False

    def describe(self) -> str:
        more = f" and {count(len(self.lines) - 1, 'more line')}" if self.lines[1:] else ""
        quoted = f'"{one_line(redact(self.lines[0].text), 80)}"{more}'
        what = f"it took out {quoted}, now back" if self.are_back else f"it added {quoted}, now gone"
        guard = f"Its case: {listed(self.cases, 3)}." if self.cases else "It has no case."
        failure = one_line(self.failure, 160)
        return f'The fix {self.proposal} is lost: {what}. Its failure: "{failure}". {guard}'


class Fixes:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._records = workspace, workspace.records

    @cached_property
    def standing(self) -> dict[str, dict[str, Acceptance]]:
        """By the subject's present path, then by proposal. Not those undone, retired or replaced."""
        records, decisions = self._records, self._records.decisions
        promoted = [it for it in decisions.standing.values() if it.proposal in records.proposals]
        replaced = {older for it in promoted for older in records.drafts_of(it.proposal)[1:]}
        retired = {(it.target, it.subject.path) for it in decisions.granted("retirement")}
        found: dict[str, dict[str, Acceptance]] = defaultdict(dict)
        for fix in promoted:
            paths = self._paths_since(fix.path)
            if fix.proposal not in replaced and all((fix.proposal, it) not in retired for it in paths):
                found[paths[-1]][fix.proposal] = fix
        return dict(found)

    def _paths_since(self, path: str) -> list[str]:
        paths = [path]
        while paths[-1] not in self._workspace.inventory.subjects:
            if self._moves.get(paths[-1], path) in paths:
                break
            paths.append(self._moves[paths[-1]])
        return paths

    @cached_property
    def _moves(self) -> dict[str, str]:
        """Recorded or not, the new path by the old."""
        recorded = (it for change in self._records.changes.values() for it in change.accepts)
        moves = {it.moved_from: it.path for it in recorded if it.moved_from}
        return moves | {it.moved_from: it.path for it in self._workspace.drifts if it.moved_from}

    def lost(self) -> Iterator[LostFix]:
        """In the working tree. A subject whose fixes were all there is not read again until it changes."""
        worktree, subjects = self._workspace.repository.worktree, self._workspace.inventory.subjects
        known, intact = cache.load(worktree, "intact-fixes", None) or set(), set()
        for path in sorted(self.standing.keys() & subjects.keys()):
            state = (subjects[path].digest, *self.standing[path])
            if state not in known and (lost := self.lost_in(subjects[path])):
                yield from lost
            else:
                intact.add(state)
        if intact - known:
            cache.save(worktree, "intact-fixes", None, intact)

    def lost_in(self, subject: Subject) -> list[LostFix]:
        fixes = self.standing.get(subject.path, {})
        if any(it.digest != subject.digest for it in fixes.values()):
            with suppress(ApexError):  # The drift gate names a file that cannot be read.
                return self.lost_from(subject.path, as_it_stands(self._workspace.inventory, subject).files)
        return []

    def lost_from(self, path: str, files: Files) -> list[LostFix]:
        """If the subject at `path` held these files."""
        fixes = self.standing.get(path, {})
        wording = _wording(files if fixes else {})
        losses = ((fix, self._loss(fix, path, wording)) for fix in fixes.values())
        found = ((fix, lost) for fix, lost in losses if lost and self._fixed_something(fix))
        return [lost for fix, lost in found if not self._was_tried_without(fix, path)]

    def _fixed_something(self, fix: Acceptance) -> bool:
        """`apex prove` also files harmless rewordings and new skills, and those are no fixes."""
        if not self._records.is_proven(fix.proposal):
            return True
        change = SubjectChange(self._workspace, "promote", fix)
        return bool(change.baseline and (fix.cases or any(it.supports for it in change.evidence())))

    def _loss(self, fix: Acceptance, path: str, wording: Wording) -> LostFix | None:
        record = self._workspace.repository.read_record(ProposalRecord, fix.proposal)
        added, removed = _changed_lines(record.edit) if record.edit else ([], [])
        lines = [it for it in added if not wording.says(it.text)]
        if not added and (back := [it for it in removed if wording.says(it.text)]):
            # Only history can tell a line that is back from a copy of it that the fix left alone.
            fixed = self._text_of(fix.path, fix.kind, fix.digest)
            lines = [it for it in back if fixed and not fixed.says(it.text)]
        cases = [self._records.cases[id].name for id in fix.cases if id in self._records.cases]
        return LostFix(fix.proposal, path, record.failure, cases, lines, not added) if lines else None

    def _was_tried_without(self, fix: Acceptance, path: str) -> bool:
        """Whether the change that took it out was tried, and did no harm."""
        for accepted in self._workspace.histories.get(path, {}).values():
            if accepted is fix or not (accepted.approval or accepted.verdict):
                continue
            change = SubjectChange(self._workspace, "record", accepted)
            valid = (it for it in change.evidence() if not (it.caveat or it.ineligible))
            if any(it.verdict not in ("worse", "invalid") for it in valid):
                old, new = (self._text_of(path, fix.kind, it) for it in (change.baseline, accepted.digest))
                if old and new and not self._loss(fix, path, old) and self._loss(fix, path, new):
                    return True
        return False

    def _text_of(self, path: str, kind: str, digest: str | None) -> Wording | None:
        with suppress(ApexError):  # A partial clone may lack it.
            if version := PastVersions(self._workspace.inventory, kind, path).find(digest):
                return _wording(version.content.files)
        return None


def _wording(files: Files) -> Wording:
    return Wording(as_text(data)[0] or "" for data in files.values())


def _changed_lines(edit: Edit) -> tuple[list[FixLine], list[FixLine]]:
    """Those that it added and those that it removed, without any that it only moved or rewrapped."""
    added = [
        FixLine(file.path, line)
        for file in edit.files
        for hunk in file.hunks or ()
        for line in hunk.inserts.splitlines()
    ]
    # Hunks do not repeat what they remove.
    rows = (it for it in edit.diff.splitlines() if it.startswith("-"))
    removed = [FixLine("", it[1:]) for it in rows if not it.startswith(("--- a/", "--- /dev/null"))]
    return _not_among(added, removed), _not_among(removed, added)


def _not_among(lines: list[FixLine], others: list[FixLine]) -> list[FixLine]:
    said = Wording(["\n".join(it.text for it in others)])
    kept = (it for it in lines if TOMBSTONE not in it.text and not _VERSION.match(it.text))
    return [it for it in kept if not said.says(it.text)]
