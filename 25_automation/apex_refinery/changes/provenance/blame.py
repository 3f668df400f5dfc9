"""Tracing one line back to the change that brought it.

A promotion's record says which lines it replaced, so it is crossed with no history. A direct edit is
crossed by comparing the two texts in git.
"""

from collections.abc import Iterator

from apex_refinery.common.structs import Struct
from apex_refinery.repository.acceptance import lineage
from apex_refinery.repository.record_types import Acceptance
from apex_refinery.repository.subjects.candidate import Candidate
from apex_refinery.repository.subjects.lines import line_before, replaced_runs
from apex_refinery.repository.subjects.past import PastVersions
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace


class Origin(Struct):
    change: str = ""
    step: Acceptance | None = None
    gap: str | None = None
    """None where a promotion brought the line."""


class _LinePosition(Struct):
    """A line in the text that one change accepted."""

    path: str
    change: str
    line: int


_NO_HISTORY = Origin(gap="it lies behind a direct edit, and this clone lacks the history to trace it further")
_UNRECORDED = Origin(gap="it is in an edit that no change record accepts")


def origin_of(workspace: Workspace, subject: Subject, content: Candidate, name: str, line: int) -> Origin:
    tracer, accepted = _Tracer(workspace, subject, name), workspace.accepted.get(subject.path)
    heads = [(subject.path, id) for id in accepted.heads] if accepted else []
    places = list(tracer.across(heads, subject.digest, content.files.get(name), line))
    origins, seen = [_NO_HISTORY] if tracer.is_lacking else [], set[_LinePosition]()
    while places:
        if (place := places.pop()) not in seen:
            seen.add(place)
            found = tracer.back_from(place)
            origins, places = (
                ([*origins, found], places) if isinstance(found, Origin) else (origins, places + found)
            )
    return min(origins, key=lambda it: it.gap is not None, default=_UNRECORDED)


class _Tracer:
    def __init__(self, workspace: Workspace, subject: Subject, name: str) -> None:
        self._workspace, self._kind, self._name = workspace, subject.kind, name
        self._pasts: dict[str, PastVersions] = {}
        self.is_lacking = False

    def back_from(self, place: _LinePosition) -> Origin | list[_LinePosition]:
        """The line's origin, or its places in the changes before this one."""
        history = self._workspace.histories[place.path]
        id = next(iter(lineage(history, place.change)), place.change)
        step = history[id]
        parents = self._parents(id, step)
        if step.lines is not None:
            line = line_before(step.lines.get(self._name, ()), place.line)
            return (
                Origin(id, step)
                if line is None
                else [_LinePosition(*it, line) for it in parents] or _NO_HISTORY
            )
        if not parents:
            is_first = self._workspace.records.changes[id].action == "init"
            return Origin(
                id, step, f"it was there when {'Apex was set up' if is_first else 'the skill was added'}"
            )
        text = self._text(place.path, step.digest)
        self.is_lacking = text is None
        earlier = [] if text is None else list(self.across(parents, step.digest, text, place.line))
        return earlier or (_NO_HISTORY if self.is_lacking else Origin(id, step, "it came with a direct edit"))

    def across(
        self, parents: list[tuple[str, str]], digest: str | None, text: bytes | None, line: int
    ) -> Iterator[_LinePosition]:
        for path, id in parents:
            before = self._workspace.histories[path][id].digest
            old = text if before == digest else self._text(path, before)
            if old is None:
                self.is_lacking = self.is_lacking or before is not None
            elif (found := line_before(replaced_runs(old, text), line)) is not None:
                yield _LinePosition(path, id, found)

    def _parents(self, id: str, step: Acceptance) -> list[tuple[str, str]]:
        path = step.moved_from or step.path
        history = self._workspace.histories.get(path, {})
        ids = history[id].parents if id in history else []
        return [(path, it) for it in ids if it in history and history[it].digest]

    def _text(self, path: str, digest: str | None) -> bytes | None:
        if path not in self._pasts:
            self._pasts[path] = PastVersions(self._workspace.inventory, self._kind, path)
        version = self._pasts[path].find(digest)
        return version.content.files.get(self._name, b"") if version else None
