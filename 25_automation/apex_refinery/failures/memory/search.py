"""Searching the memory: each subject's records, the local notes, and plans."""

from collections.abc import Collection, Iterator
from pathlib import Path

from apex_refinery.changes.lookup import remembered_target
from apex_refinery.changes.proposals.targets import keys_of
from apex_refinery.common import checkout_link
from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.failures.memory.bm25 import has_words, rank
from apex_refinery.failures.memory.local import LocalMemory, notes_of
from apex_refinery.failures.memory.plans import plan_notes
from apex_refinery.repository.hand_ledgers import read_ledgers
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.names import UnknownSubject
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
    """The fraction of the query's words that it holds."""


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
    """Best first, then newest first. Outside a governed repository, there are no records to search."""
    if not has_words(query):
        raise ApexError("The search holds no word.", "Give a word or two of what you are looking for.")
    if limit < 1:
        raise ApexError(f"The limit is {limit}.", "Ask for at least one result.")
    wanted = (it for it in _entries(folder, skill, notify) if not kinds or it.kind in kinds)
    entries = sorted(wanted, key=lambda it: it.date)[::-1]
    matches = rank(query, [" ".join([it.id, it.kind, it.skill or "", *it.notes.values()]) for it in entries])
    best = matches[:limit]
    hits = [entries[it.position].replace(score=round(it.score, 3), share=round(it.share, 2)) for it in best]
    return SearchResult(query, len(matches), hits)


def _entries(folder: Path, skill: str | None, notify: Notify) -> Iterator[Hit]:
    """The entries about `skill`, or all of them."""
    place, names, recorded = LocalMemory.of(folder), {skill}, {}
    plans = list(plan_notes(skill, notify))
    if checkout_link.governed_root(str(folder)):
        with open_workspace(folder, notify) as workspace:
            for item in workspace.records.unreadable():
                notify(f"{item.path} cannot be read, so it is not searched. `apex check` says what to do.")
            try:
                target = None if skill is None else remembered_target(workspace, skill, folder)
            except UnknownSubject:
                if not plans:  # A plan may be about a skill that is not governed here.
                    raise
            else:
                keys = keys_of(workspace, target) if target else None
                if target and keys:
                    names |= {target.name, *keys}
                    plans = list(plan_notes(target.name, notify))
                recorded = memories(workspace.records, workspace.views.ledger, only=keys)
                yield from _of_hand_ledgers(workspace, keys)
    for note in [*(it for it in notes_of(place) if skill is None or it.skill in names), *plans]:
        yield Hit(note.id, note.kind, note.at[:10], note.skill, note.notes, local=True)
    for memory in recorded.values():
        yield from (Hit(it.id, it.kind, it.date, memory.name, it.notes, local=False) for it in memory.entries)


def _of_hand_ledgers(workspace: Workspace, keys: set[str] | None) -> Iterator[Hit]:
    inventory = workspace.inventory
    for entry in (it for it in read_ledgers(inventory).entries if keys is None or it.subject in keys):
        subject, it = inventory.subjects.get(entry.subject), entry.remembered()
        name = inventory.name(subject) if subject else workspace.repository.settings.name
        yield Hit(it.id, it.kind, it.date, name, it.notes, local=False)
