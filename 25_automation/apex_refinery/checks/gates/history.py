"""Against the merge base: no record is altered, and records go only as a whole change.

It compares trees, so a squash, a rebase and a merge are all judged alike.
"""

import os
from collections.abc import Iterator
from contextlib import suppress

from apex_refinery.base.errors import Unreadable
from apex_refinery.base.findings import Finding
from apex_refinery.base.text import count
from apex_refinery.checks import rules
from apex_refinery.checks.base import Base
from apex_refinery.checks.inspection import Inspection
from apex_refinery.store.catalog import RECORD_KINDS
from apex_refinery.store.facts import Change
from apex_refinery.store.files import content_hash
from apex_refinery.store.git import nul_split
from apex_refinery.store.views.ledger import ledger_table
from apex_refinery.store.views.rows import json_row, read_rows


def findings(inspection: Inspection) -> Iterator[Finding]:
    if inspection.base is None:
        return
    repository, records = inspection.repository, inspection.records
    before = _differing_from_base(inspection, inspection.base)
    removed = {path for path in before if not os.path.lexists(repository.root / path)}
    changes = _base_changes(inspection, before)
    gone = {path: change for path, change in changes.items() if path in removed}
    yield from _of_the_ledger(inspection, inspection.base)
    for path in removed:
        if path in records.adopted or (path in gone and gone[path]["action"] == "init"):
            what = "a hand-kept record" if path in records.adopted else "the record of `apex init`"
            yield rules.HISTORY_DROPPED.at(path, f"it is {what}, and was removed")
    yield from _of_records(inspection, inspection.base, before, changes, removed)


def _of_records(
    inspection: Inspection,
    base: Base,
    before: dict[str, bytes],
    changes: dict[str, Change],
    removed: set[str],
) -> Iterator[Finding]:
    repository, records = inspection.repository, inspection.records
    gone = {path: change for path, change in changes.items() if path in removed}
    named_by_gone = {added["path"] for change in gone.values() for added in change["records"]}
    named_at_base = {added["path"] for change in changes.values() for added in change["records"]}
    for path in before.keys() - removed:
        is_record = path in changes or path in named_at_base or path in records.added_by
        if is_record and not _is_repair(inspection, base, path, before):
            yield rules.HISTORY_ALTERED.at(path, "this record differs from the one in the base")
    for path in removed - named_by_gone - gone.keys():
        if path in records.added_by:
            message = f"it was removed, but its change {records.added_by[path][0]['id']} remains"
            yield rules.HISTORY_REMOVED.at(path, message)
    for change in gone.values():
        for added in change["records"]:
            if added["path"] not in records.added_by and os.path.lexists(repository.root / added["path"]):
                yield rules.HISTORY_REMOVED.at(
                    added["path"], f"it remains, but its change {change['id']} was removed"
                )


def _of_the_ledger(inspection: Inspection, base: Base) -> Iterator[Finding]:
    """Only rows that no record could bring back are compared."""
    table = ledger_table(inspection.repository)
    old, new = (
        base.history.text(base.merge_base, table.path),
        inspection.repository.text(table.path, is_record=True),
    )
    if old is None or old == new or inspection.unreadable_paths:
        return
    lost = set(old.split("\n")).difference((new or "").split("\n"))
    ids = {row["id"].partition("/")[0] for row in map(json_row, lost) if row and table.is_generated(row)}
    for id in ids - inspection.records.changes.keys() - inspection.views.ledger.reverted.keys():
        yield rules.HISTORY_LEDGER.at(table.path, f"the base has a row for {id}, and this ledger has none")
    with suppress(Unreadable):
        were, are = (
            read_rows(it or "", table.keys, (), table.is_generated).hand_written_rows() for it in (old, new)
        )
        if dropped := sum(row not in are for row in were):
            yield rules.HISTORY_DROPPED.at(
                table.path, f"{count(dropped, 'hand-written row')} changed or went"
            )


def _differing_from_base(inspection: Inspection, base: Base) -> dict[str, bytes]:
    """The base's content of each file in a record folder that is now different or gone."""
    folders = [inspection.repository.catalog[kind].folder for kind in RECORD_KINDS]
    tree = base.history.tree(base.merge_base, *folders)
    suspects = inspection.repository.worktree.git(
        "--literal-pathspecs",
        "diff-index",
        "--name-only",
        "-z",
        "--no-renames",
        base.merge_base,
        "--",
        *folders,
    )
    contents = {path: base.history.read(tree[path].id) for path in nul_split(suspects) if path in tree}
    return {
        path: data
        for path, data in contents.items()
        if content_hash(data) != inspection.files.fingerprint(path)
    }


def _base_changes(inspection: Inspection, before: dict[str, bytes]) -> dict[str, Change]:
    is_change = inspection.repository.catalog["change"].matcher().match
    items = (
        inspection.repository.parse("change", path, data) for path, data in before.items() if is_change(path)
    )
    return {item.path: item.facts for item in items if item.state == "sound"}


def _is_repair(inspection: Inspection, base: Base, path: str, before: dict[str, bytes]) -> bool:
    """Damage that reached the base may be undone: the file then matches a packet that the base holds too."""
    actual, packets = inspection.files.fingerprint(path), inspection.records.packets
    vouching = (id for id, packet in packets.items() if packet["files"].get(path) == actual)
    locations = (inspection.repository.path_of("evidence_packet", id) for id in vouching)
    return any(it not in before and base.history.tree(base.merge_base, it) for it in locations)
