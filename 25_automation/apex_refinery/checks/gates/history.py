"""Against the merge base: no record is altered, and records go only as a whole change.

It compares trees, so a squash, a rebase and a merge are all judged alike.
"""

import os
from collections.abc import Iterator
from contextlib import suppress

from apex_refinery.checks import rules
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.findings import Finding
from apex_refinery.common.flow import load_with_rows
from apex_refinery.common.text import count, decode
from apex_refinery.repository import tombstones
from apex_refinery.repository.base_ref import BaseRef
from apex_refinery.repository.branch import Branch
from apex_refinery.repository.catalog import RECORD_KINDS
from apex_refinery.repository.views.ledger import ledger_table
from apex_refinery.repository.views.rows import json_row, read_rows
from apex_refinery.repository.workspace import Workspace


def findings(workspace: Workspace) -> Iterator[Finding]:
    branch, adopted = workspace.branch_changes, workspace.records.adopted
    if branch is None:
        return
    yield from _of_the_ledger(workspace, branch.base)
    for path in branch.removed:
        if path in adopted or (path in branch.gone_changes and branch.gone_changes[path].action == "init"):
            what = "a hand-kept record" if path in adopted else "the record of `apex init`"
            yield rules.HISTORY_DROPPED.at(path, f"it is {what}, and was removed")
    yield from _altered(workspace, branch)
    yield from _partly_removed(workspace, branch)


def _altered(workspace: Workspace, branch: Branch) -> Iterator[Finding]:
    if not (altered := branch.before.keys() - branch.removed):
        return
    at_base, vouched = branch.records_at_base, _vouched_for(workspace, branch)
    changes = {it.path for it in at_base.items["change"] if it.state == "sound"}
    for path in altered:
        is_record = path in changes or path in at_base.added_by or path in workspace.records.added_by
        is_repair = (path, workspace.files.fingerprint(path)) in vouched
        if is_record and not (is_repair or _is_redaction(workspace, branch, path)):
            yield rules.HISTORY_ALTERED.at(path, "this record differs from the one in the base")


def _partly_removed(workspace: Workspace, branch: Branch) -> Iterator[Finding]:
    repository, records, gone = workspace.repository, workspace.records, branch.gone_changes
    named_by_gone = {added.path for change in gone.values() for added in change.records}
    for path in branch.removed - named_by_gone - gone.keys():
        if path in records.added_by:
            message = f"it was removed, but its change {records.added_by[path][0].id} remains"
            yield rules.HISTORY_REMOVED.at(path, message)
    for change in gone.values():
        for added in change.records:
            if added.path not in records.added_by and os.path.lexists(repository.root / added.path):
                message = f"it remains, but its change {change.id} was removed"
                yield rules.HISTORY_REMOVED.at(added.path, message)


def _of_the_ledger(workspace: Workspace, base: BaseRef) -> Iterator[Finding]:
    """Only rows that no record could bring back are compared."""
    table = ledger_table(workspace.repository)
    old = base.history.text(base.merge_base, table.path)
    new = workspace.repository.text(table.path, is_record=True)
    if old is None or old == new or workspace.unreadable_paths:
        return
    lost = set(old.split("\n")).difference((new or "").split("\n"))
    ids = {row["id"].partition("/")[0] for row in map(json_row, lost) if row and table.is_generated(row)}
    for id in ids - workspace.records.changes.keys() - workspace.views.ledger.reverted.keys():
        yield rules.HISTORY_LEDGER.at(table.path, f"the base has a row for {id}, and this ledger has none")
    with suppress(Unreadable):
        before, after = (
            read_rows(it or "", table.keys, (), table.is_generated).hand_written_rows() for it in (old, new)
        )
        if dropped := sum(row not in after for row in before):
            message = f"{count(dropped, 'hand-written row')} changed or went"
            yield rules.HISTORY_DROPPED.at(table.path, message)


def _vouched_for(workspace: Workspace, branch: Branch) -> set[tuple[str, str | None]]:
    """Damage that reached the base may be undone: the file then matches a packet that the base holds too."""
    return {
        file
        for id, packet in workspace.records.packets.items()
        if not branch.is_new("evidence_packet", id)
        and workspace.repository.path_of("evidence_packet", id) not in branch.before
        for file in packet.files.items()
    }


def _is_redaction(workspace: Workspace, branch: Branch, path: str) -> bool:
    """A change record must say so, and nothing but free text may have gone."""
    repository = workspace.repository
    if workspace.files.fingerprint(path) not in workspace.records.redacted.get(path, {}).values():
        return False
    kind = next((it for it in RECORD_KINDS if repository.catalog[it].matcher().match(path)), None)
    text = repository.text(path, is_record=True) or ""
    if kind is None:
        return text.encode() == tombstones.COMPANIONS.get(os.path.splitext(path)[1])
    try:
        before, after = load_with_rows(decode(branch.before[path])), load_with_rows(text)
        return tombstones.only_lost_text(kind, before, after)
    except Unreadable:
        return False
