"""Where else some text is written, once it has been taken out of one record."""

from collections.abc import Iterator

from apex_refinery.common.flow import flow
from apex_refinery.repository.catalog import RECORD_KINDS
from apex_refinery.repository.changes import ChangeDraft
from apex_refinery.repository.items import CatalogItem
from apex_refinery.repository.subjects.candidate import as_it_stands
from apex_refinery.repository.tombstones import TOMBSTONE, free_text_of, with_free_text
from apex_refinery.repository.workspace import Workspace

_TELLING_LENGTH = 12


def traces_of(workspace: Workspace, erased: set[str], draft: ChangeDraft) -> tuple[list[str], list[str]]:
    """The ids that can be redacted in turn, and the paths that hold it in a way that cannot."""
    spellings, ids, paths = _spellings(workspace, erased), list[str](), list[str]()
    for kind, item in _records_holding(workspace, spellings):
        if item.path not in draft.edits:
            record = workspace.repository.read_document(kind, item.id)
            left = with_free_text(
                kind, record, lambda place, text: TOMBSTONE if _holds(text, spellings) else text
            )
            ids += [item.id] * (left != record)
            paths += [item.path] * _holds(flow(left), spellings)
    rows = workspace.reverted_rows.items()
    ids += [id for id, row in rows if id not in draft.redacts_rows and _holds(row["summary"], spellings)]
    if subject := workspace.inventory.subjects.get(draft.subject or ""):
        files = as_it_stands(workspace.inventory, subject).files.items()
        paths += [
            subject.prefix + name for name, data in files if _holds(data.decode(errors="replace"), spellings)
        ]
    return ids, paths


def _spellings(workspace: Workspace, erased: set[str]) -> set[str]:
    """How each text begins. Among many, one that is short or is an id would be found everywhere."""
    openings = {text.strip().partition("\n")[0][:40] for text in erased}
    known = {id[:40] for id in workspace.records.proposals}
    telling = (it for it in openings - known if it and (len(it) >= _TELLING_LENGTH or len(erased) <= 2))
    return {it for text in telling for it in (text, flow(text)[1:-1], text.replace("'", "''"))}


def _holds(text: str, spellings: set[str]) -> bool:
    return any(it in text for it in spellings)


def _records_holding(workspace: Workspace, spellings: set[str]) -> Iterator[tuple[str, CatalogItem]]:
    for kind in filter(free_text_of, RECORD_KINDS) if spellings else ():
        for item in workspace.records.items[kind]:
            if item.state == "sound" and _holds(
                workspace.repository.text(item.path, is_record=True) or "", spellings
            ):
                yield kind, item
