"""The one memory search: what the records say of each subject, and the local notes."""

from collections.abc import Collection, Iterator
from pathlib import Path

from apex_refinery.changes.lookup import remembered_target
from apex_refinery.changes.proposals.targets import keys_of
from apex_refinery.common import checkout_link
from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.failures.memory.bm25 import has_words, rank
from apex_refinery.failures.memory.local import LocalMemory, MemoryNote, notes_of
from apex_refinery.repository.session import Notify
from apex_refinery.repository.views.memory import memories
from apex_refinery.repository.workspace import Workspace, open_workspace

DEFAULT_LIMIT = 10


class Hit(Struct):
    id: str
    kind: str
    date: str
    skill: str | None
    notes: dict[str, str]
    local: bool
    """Whether it is an untracked note, and not a record."""
    score: float = 0.0
    share: float = 0.0
    """How much of the query's words it holds, from 0 to 1."""


class SearchResult(Struct):
    query: str
    total: int
    hits: list[Hit]


def search(
    folder: Path,
    query: str,
    notify: Notify,
    *,
    skill: str | None = None,
    limit: int = DEFAULT_LIMIT,
    kinds: Collection[str] = (),
) -> SearchResult:
    """Best first, and among equals newest first. Where Apex does not govern, there are only local notes."""
    if not has_words(query):
        raise ApexError("The search holds no word.", "Give a word or two of what you are looking for.")
    if limit < 1:
        raise ApexError(f"The limit is {limit}.", "Ask for at least one result.")
    wanted = (it for it in _entries(folder, skill, notify) if not kinds or it.kind in kinds)
    entries = sorted(wanted, key=lambda it: it.date)[::-1]
    matches = rank(query, [" ".join([it.id, it.kind, it.skill or "", *it.notes.values()]) for it in entries])
    best = [
        entries[it.position].replace(score=round(it.score, 3), share=round(it.share, 2))
        for it in matches[:limit]
    ]
    return SearchResult(query, len(matches), best)


def _entries(folder: Path, skill: str | None, notify: Notify) -> list[Hit]:
    place = LocalMemory.of(folder)
    if not checkout_link.governed_root(str(folder)):
        return _local(notes_of(place), {skill})
    with open_workspace(folder, notify) as workspace:
        for item in workspace.records.unreadable():
            notify(f"{item.path} cannot be read, so it is not searched. `apex check` says what to do.")
        if skill is None:
            return [*_local(notes_of(place), {None}), *_recorded(workspace, None)]
        target = remembered_target(workspace, skill, folder)
        keys = keys_of(workspace, target)
        return [*_local(notes_of(place), {skill, target.name, *keys}), *_recorded(workspace, keys)]


def _local(notes: list[MemoryNote], names: set[str | None]) -> list[Hit]:
    """The name None stands for every skill."""
    chosen = notes if None in names else [note for note in notes if note.skill in names]
    return [Hit(note.id, note.kind, note.at[:10], note.skill, note.notes, local=True) for note in chosen]


def _recorded(workspace: Workspace, keys: set[str] | None) -> Iterator[Hit]:
    for memory in memories(workspace.records, workspace.views.ledger, only=keys).values():
        for entry in memory.entries:
            yield Hit(entry.id, entry.kind, entry.date, memory.name, entry.notes, local=False)
