"""Following a line of a subject back to the change that brought it."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from apex_refinery.common.structs import Struct
from apex_refinery.repository.acceptance import lineage, starts_of
from apex_refinery.repository.record_types import Acceptance
from apex_refinery.repository.subjects.candidate import Candidate
from apex_refinery.repository.subjects.lines import line_before, replaced_runs
from apex_refinery.repository.subjects.past import PastVersions
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace


class LineOrigin(Struct):
    change: str = ""
    accepted: Acceptance | None = None
    gap: str | None = None
    """Why the line has no chain of proof. None where a promotion added it."""
    replaced_text: bool = False
    """The promotion put it in place of older lines."""


class _LinePosition(Struct):
    """A line in the text that one change accepted."""

    path: str
    change: str
    line: int


_NO_HISTORY = LineOrigin(
    gap="it lies behind a direct edit, and this clone lacks the history to trace it further"
)
_UNRECORDED = LineOrigin(gap="it is in an edit that no change record accepts")


def origins_of(
    workspace: Workspace, subject: Subject, content: Candidate, name: str, lines: Iterable[int]
) -> dict[int, LineOrigin]:
    """For some lines of the subject's file `name`."""
    tracer = _Tracer(workspace, subject, name)
    return {it: _origin_of(workspace, subject, tracer, content.files.get(name), it) for it in lines}


def _origin_of(
    workspace: Workspace, subject: Subject, tracer: "_Tracer", text: bytes | None, line: int
) -> LineOrigin:
    tracer.lacks_history, accepted = False, workspace.accepted.get(subject.path)
    heads = [(subject.path, id) for id in accepted.heads] if accepted else []
    places = list(tracer.across(heads, subject.digest, text, line))
    origins, seen = [_NO_HISTORY] if tracer.lacks_history else [], set[_LinePosition]()
    while places:
        if (place := places.pop()) not in seen:
            seen.add(place)
            found = tracer.back_from(place)
            if isinstance(found, LineOrigin):
                origins.append(found)
            else:
                places += found
    return min(origins, key=lambda it: it.gap is not None, default=_UNRECORDED)


class _Tracer:
    """A promotion's record lists the lines that it replaced. For a direct edit, git has both texts."""

    def __init__(self, workspace: Workspace, subject: Subject, name: str) -> None:
        self._workspace, self._kind, self._name = workspace, subject.kind, name
        self._pasts: dict[str, PastVersions] = {}
        self._runs, self._text = cache(replaced_runs), cache(self._read)
        self.lacks_history = False

    def back_from(self, place: _LinePosition) -> LineOrigin | list[_LinePosition]:
        """The line's origin, or its places in the changes before this one."""
        history = self._workspace.histories[place.path]
        id = next(iter(lineage(history, place.change)), place.change)
        accepted = history[id]
        parents = self._parents(id, accepted)
        if accepted.lines is not None:
            runs = accepted.lines.get(self._name, ())
            line = line_before(runs, place.line)
            if line is None:
                return LineOrigin(id, accepted, replaced_text=_is_replacement(runs, place.line))
            return [_LinePosition(*it, line) for it in parents] or _NO_HISTORY
        if not parents:
            is_first = self._workspace.records.changes[id].action == "init"
            event = "Apex was set up" if is_first else "the skill was added"
            return LineOrigin(id, accepted, f"it was there when {event}")
        text = self._text(place.path, accepted.digest)
        self.lacks_history = text is None
        earlier = [] if text is None else list(self.across(parents, accepted.digest, text, place.line))
        if earlier or self.lacks_history:
            return earlier or _NO_HISTORY
        return LineOrigin(id, accepted, "it came with a direct edit")

    def across(
        self, parents: list[tuple[str, str]], digest: str | None, text: bytes | None, line: int
    ) -> Iterator[_LinePosition]:
        for path, id in parents:
            before = self._workspace.histories[path][id].digest
            old = text if before == digest else self._text(path, before)
            if old is None:
                self.lacks_history = self.lacks_history or before is not None
            elif (found := line_before(self._runs(old, text), line)) is not None:
                yield _LinePosition(path, id, found)

    def _parents(self, id: str, accepted: Acceptance) -> list[tuple[str, str]]:
        path = accepted.moved_from or accepted.path
        history = self._workspace.histories.get(path, {})
        ids = starts_of(history[id]) if id in history else []
        return [(path, it) for it in ids if it in history and history[it].digest]

    def _read(self, path: str, digest: str | None) -> bytes | None:
        if path not in self._pasts:
            self._pasts[path] = PastVersions(self._workspace.inventory, self._kind, path)
        version = self._pasts[path].find(digest)
        return version.content.files.get(self._name, b"") if version else None


def _is_replacement(runs: Sequence[Sequence[int]], line: int) -> bool:
    shift = 0
    for first, removed, added in runs:
        if line < first + shift + added:
            return removed > 0
        shift += added - removed
    return False
