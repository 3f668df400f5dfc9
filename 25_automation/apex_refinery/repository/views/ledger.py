"""The change ledger. It only grows: a change whose record is gone keeps its row, and gains another."""

import re
from collections.abc import Iterable

from apex_refinery.common.structs import Struct
from apex_refinery.repository.record_types import Acceptance, ChangeRecord
from apex_refinery.repository.records import Records
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.tombstones import TOMBSTONE
from apex_refinery.repository.views.rows import Row, line_of
from apex_refinery.repository.views.view import Table, View, compare_table, read_table

_ROW_ID = re.compile(r"CHG-\d{8}-\d{6}-[0-9a-f]{8}(/[1-9]\d{0,2})?")


class Ledger(Struct):
    view: View
    reverted: dict[str, Row]
    """The row of each change whose record is gone."""
    once_reverted_records: frozenset[str]
    """The ids of those changes and of the records that they added."""


def ledger_table(repository: Repository) -> Table:
    about = "every change ever made. Hand-written rows are kept."
    path = str(repository.catalog["change"].registry)
    return Table(path, about, ("changes", "change_ledger"), _is_generated, keeps_hand_written=True)


def _is_generated(row: Row) -> bool:
    match row:
        case {"id": str(id), "action": str(), "summary": str(), "records": list(records)}:
            return bool(_ROW_ID.fullmatch(id)) and all(isinstance(it, str) for it in records)
    return False


def row_of(change: ChangeRecord) -> Row:
    row: Row = {
        "id": change.id,
        "date": change.at,
        "action": change.action,
        "subject": change.subject,
        "summary": change.summary,
        "author": change.author,
        "records": list(dict.fromkeys([record.id for record in change.records])),
    }
    if change.rests_on is not None:
        row["rests_on"] = change.rests_on
    if change.action == "promote" and change.accepts:
        row["name"] = change.accepts[0].name
    if change.override:
        row["status"] = "OVERRIDE"
    if change.action == "record":
        row.setdefault("status", status_of_edits(change.accepts))
        if errors := sum(len(accepted.lint_errors) for accepted in change.accepts):
            row["lint_errors"] = errors
    return row


def status_of_edits(accepts: Iterable[Acceptance]) -> str:
    """The least favourable verdict among the direct edits of one change."""
    verdicts = {it.verdict or "unevaluated" for it in accepts}
    least_first = ("worse", "unevaluated", "inconclusive", "no-harm", "fixed", "better")
    return next((it for it in least_first if it in verdicts), "unevaluated")


def build_ledger(repository: Repository, records: Records, from_history: Iterable[Row] = ()) -> Ledger:
    table, changes = ledger_table(repository), records.changes
    lines = {id: line_of(row_of(change)) for id, change in changes.items()}
    present = read_table(repository, table, list(lines.values()))
    gone: dict[str, Row] = {}
    turns: dict[str, int] = {}
    for row in (*present.contents.unexpected, *from_history):
        id, _, turn = row["id"].partition("/")
        if turn:
            turns[id] = max(turns.get(id, 0), int(turn))
        if id not in changes and (not turn or id not in gone):
            gone[id] = {**row, "id": id}
    for change in changes.values() if gone else ():
        for id in gone.keys() & change.redacts_rows:
            gone[id]["summary"] = TOMBSTONE
    for id in {*gone, *turns}:
        row = gone.get(id) or row_of(changes[id])
        lines[id] = "\n".join(map(line_of, (row, *_revert_rows(row, turns.get(id, 0), is_gone=id in gone))))
    dates = {id: str(gone[id].get("date")) if id in gone else changes[id].at for id in lines}
    ordered = "\n".join(lines[id] for id in sorted(lines, key=lambda id: (dates[id], id)))
    view = compare_table(table, present, ordered.split("\n") if lines else [], lambda row: False)
    return Ledger(view, gone, frozenset(gone).union(*(row["records"] for row in gone.values())))


def _revert_rows(row: Row, recorded: int, *, is_gone: bool) -> list[Row]:
    """Rows `ID/1`, `ID/2`...: odd ones are reverts, and even ones restore. The last is the present state."""
    total = recorded if recorded % 2 == is_gone else recorded + 1
    return [
        {
            "id": f"{row['id']}/{turn}",
            "action": "reverted" if turn % 2 else "restored",
            "subject": row.get("subject"),
            "summary": row["summary"],
            "records": row["records"],
        }
        for turn in range(1, total + 1)
    ]
