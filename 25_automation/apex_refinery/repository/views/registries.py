"""The views that index the catalog's items.

Each kind has a `*.registry.yaml`, whose rows carry a hash, so that a change of content shows.
`traceability.yaml` has a row for each change, and for each document of a traced kind.
"""

import posixpath

from apex_refinery.repository.acceptance import accepted_subjects, histories
from apex_refinery.repository.catalog import RECORD_KINDS, CatalogKind
from apex_refinery.repository.documents import Document
from apex_refinery.repository.items import CatalogItem
from apex_refinery.repository.record_types import Acceptance
from apex_refinery.repository.records import Records
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.views.ledger import Ledger
from apex_refinery.repository.views.rows import Row, line_of
from apex_refinery.repository.views.view import Table, View, compare_table, read_table


def registry_table(kind: CatalogKind) -> Table:
    path, keys = str(kind.registry), (f"{kind.name}s",)
    if kind.name == "command":
        about = "the slash commands. Hand-written rows are kept."
        return Table(path, about, keys, lambda row: {"path", "sha256"} <= row.keys(), keeps_hand_written=True)
    return Table(path, "do not edit.", keys)


def build_registry(repository: Repository, records: Records, kind: CatalogKind, ledger: Ledger) -> View:
    table = registry_table(kind)
    if kind.name == "skill":
        return _skills_registry(repository, records, table, ledger)

    def was_once_true(row: Row) -> bool:
        if kind.name in RECORD_KINDS and str(row.get("path")) not in records.adopted:
            is_gone = not (repository.root / str(row.get("path"))).exists()
            return is_gone and str(row.get("id")) in ledger.once_reverted_records
        return {"path", "sha256"} <= row.keys()

    lines = [line_of(item_row(kind.name, item)) for item in records.items[kind.name]]
    return compare_table(table, read_table(repository, table, lines), lines, was_once_true)


def command_name(path: str) -> str:
    """`apex_improve_skill.md` is `/apex:improve_skill`."""
    return "/apex:" + posixpath.basename(path).removesuffix(".md").removeprefix("apex_")


def item_row(kind: str, item: CatalogItem) -> Row:
    facts, document, located = item.facts, item.document, {"path": item.path, "sha256": item.sha256}
    if kind == "command":
        return {"command": command_name(item.path), "purpose": document.title, **located}
    if facts is None or kind == "lesson":
        titled = Document(facts.id, facts.title) if facts else document
        described = {key: getattr(titled, key) for key in ("id", "title", "status", "skill")}
        return {key: text for key, text in described.items() if text} | located
    if kind == "evidence_packet":
        return {"id": facts.id, "change": facts.change, **located}
    return {"id": facts.id, "subject": facts.subject.name, **located}


def _skills_registry(repository: Repository, records: Records, table: Table, ledger: Ledger) -> View:
    """Lists what was accepted, not what is on disk: a sync cannot bless an edit."""

    def row(change: str, it: Acceptance) -> Row:
        return {"name": it.name, "path": it.path, "kind": it.kind, "digest": it.digest, "change": change}

    def was_once_true(old: Row) -> bool:
        change = str(old.get("change"))
        accepted = by_path.get(str(old.get("path")), {}).get(change)
        return row(change, accepted) == old if accepted else change in ledger.reverted

    lines = [
        line_of(row(change, head))
        for _, accepted in sorted(accepted_subjects(records.changes.values()).items())
        for change, head in sorted(accepted.heads.items())
        if head.digest
    ]
    present = read_table(repository, table, lines)
    by_path = histories(records.changes.values()) if present.contents.unexpected else {}
    return compare_table(table, present, lines, was_once_true)
