"""`traceability.yaml`: a row for each change, and for each document of a traced kind."""

from collections.abc import Iterator

from apex_refinery.common import layout
from apex_refinery.repository.catalog import RECORD_KINDS
from apex_refinery.repository.items import CatalogItem
from apex_refinery.repository.record_types import ChangeRecord
from apex_refinery.repository.records import Records
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.views.ledger import Ledger
from apex_refinery.repository.views.rows import Row, line_of
from apex_refinery.repository.views.view import Table, View, compare_table, read_table


def traceability_table(repository: Repository) -> Table:
    return Table(
        repository.at(layout.TRACEABILITY),
        "what each change rests on. Hand-written rows are kept.",
        ("links", "traceability"),
        lambda row: {"trace", "id"} <= row.keys(),
        keeps_hand_written=True,
    )


def build_traceability(repository: Repository, records: Records, ledger: Ledger) -> View:
    def was_once_true(row: Row) -> bool:
        # A row also changes when another branch that filed the same proposal is merged or reverted.
        ids = {str(row["id"]), str(row.get("proposal"))}
        return row["trace"] != "change" or not ids.isdisjoint(ledger.once_reverted_records) or is_bare(row)

    def is_bare(row: Row) -> bool:
        change = records.changes.get(str(row["id"]))
        return change is not None and row == _own_links(change)

    table, documents = traceability_table(repository), traced_documents(repository, records)
    lines = [line_of({"trace": kind, "id": it.id, "path": it.path}) for kind, it in documents]
    lines += [line_of(change_row(change, records)) for change in records.changes.values()]
    return compare_table(table, read_table(repository, table, lines), lines, was_once_true)


def traced_documents(repository: Repository, records: Records) -> Iterator[tuple[str, CatalogItem]]:
    for name, kind in repository.catalog.items():
        if kind.traced:
            for item in records.hand_kept(name) if name in RECORD_KINDS else records.items[name]:
                yield name, item


def change_row(change: ChangeRecord, records: Records) -> Row:
    row = _own_links(change)
    if proposal := records.proposals.get(row.get("proposal", "")):
        row["adrs"] = proposal.adrs
        if proposal.mistakes:
            row["mistakes"] = proposal.mistakes
        if proposal.supersedes:
            row["supersedes"] = proposal.supersedes
    return row


def _own_links(change: ChangeRecord) -> Row:
    row: Row = {"trace": "change", "id": change.id, "subject": change.subject}
    for record in change.records:
        if record.kind == "case":
            row.setdefault("cases", []).append(record.id)
        else:
            row[record.kind] = record.id
    if change.rests_on is not None:
        row["rests_on"] = change.rests_on
    return row
