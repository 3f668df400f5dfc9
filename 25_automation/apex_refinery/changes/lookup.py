"""`apex show`, `apex memory` and `apex context`: one thing, in full."""

from pathlib import Path
from typing import Any

from apex_refinery.changes.lists import rows_of
from apex_refinery.changes.proposals.context import ContextPacket, compile_context
from apex_refinery.changes.proposals.staleness import stale_reason
from apex_refinery.changes.proposals.targets import Target, home_of, memory_of, resolve_target
from apex_refinery.common.errors import ApexError
from apex_refinery.common.flow import load_with_rows
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.repository.catalog import RECORD_KINDS
from apex_refinery.repository.hand_ledgers import read_ledgers
from apex_refinery.repository.items import CatalogItem, stem_of
from apex_refinery.repository.record_types import ATTACHED, SubjectRef
from apex_refinery.repository.records import unreadable_record
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.names import find_subject, near_misses
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.views.entries import MemoryEntry
from apex_refinery.repository.workspace import Workspace, open_workspace

_SHORTEST_PART = 4


class ShownItem(Struct):
    id: str
    kind: str
    path: str | None
    status: str | None
    about: dict[str, str]
    """What other records say of it: when it was filed, by whom, what superseded it."""
    record: dict[str, Any] | None
    text: str


class SubjectMemory(Struct):
    skill: str
    path: str | None
    entries: list[MemoryEntry]


def show(folder: Path, typed: str, notify: Notify) -> ShownItem:
    """By id, by a skill's name, or by a part of an id that no other id has."""
    with open_workspace(folder, notify) as workspace:
        by_kind = workspace.records.items
        items = [(kind, item) for kind in by_kind if kind != "skill" for item in by_kind[kind]]
        wanted = stem_of(typed) if typed.endswith((".yaml", ".md")) else typed
        key = wanted.casefold()
        matches = [(kind, it) for kind, it in items if key in (it.id.casefold(), stem_of(it.path).casefold())]
        if not matches and (subject := find_subject(workspace.inventory, typed, folder)):
            return _shown_skill(workspace, subject)
        if not matches and len(wanted) >= _SHORTEST_PART:
            matches = [(kind, item) for kind, item in items if key in item.id.casefold()]
        if len(matches) == 1:
            return _shown_item(workspace, *matches[0])
        for change, row in workspace.views.ledger.reverted.items():
            if wanted == change or wanted in row["records"]:
                about = {"filed": str(row.get("date"))[:10], "change": change}
                kind = "change" if wanted == change else "record"
                return ShownItem(wanted, kind, None, "reverted", about, None, row["summary"])
        for entry in (it for it in read_ledgers(workspace.inventory).entries if it.id == wanted):
            text = "\n\nFix: ".join(filter(None, (entry.text, entry.fix)))
            return ShownItem(
                wanted, f"hand-kept {entry.kind}", entry.path, None, {"date": entry.date}, None, text
            )
        raise _not_found(typed, [item.id for _, item in matches], [item.id for _, item in items])


def memory(folder: Path, typed: str, notify: Notify) -> SubjectMemory:
    with open_workspace(home_of(typed, folder, notify), notify) as workspace:
        workspace.records.require_readable()
        target = remembered_target(workspace, typed, folder)
        return SubjectMemory(target.name, target.about.path, memory_of(workspace, target))


def remembered_target(workspace: Workspace, typed: str, folder: Path) -> Target:
    try:
        return resolve_target(workspace, typed, folder)
    except ApexError:
        if (known := deleted_target(workspace, typed)) is None:
            raise
        return known


def context(
    folder: Path,
    typed: str | None,
    notify: Notify,
    *,
    persona: str | None,
    task: str | None,
    budget: int | None,
) -> ContextPacket:
    with open_workspace(home_of(typed, folder, notify), notify) as workspace:
        workspace.records.require_readable()
        target = None if typed is None else resolve_target(workspace, typed, folder)
        return compile_context(workspace, target, persona=persona, task=task, budget=budget)


def deleted_target(workspace: Workspace, typed: str) -> Target | None:
    """The deleted skill that `typed` names. It still has its memory and its history."""
    inventory = workspace.inventory
    gone = (it.any_head for path, it in workspace.accepted.items() if path not in inventory.subjects)
    named = [it for it in gone if typed.rstrip("/") in (it.name, it.path)]
    is_shared = any(inventory.name(it) == typed for it in inventory.subjects.values())
    if len(named) != 1 or is_shared:
        return None
    # An attached file is not among the subjects, and may well be there.
    subject = workspace.attachments.now(named[0].path) if named[0].kind == ATTACHED else None
    return Target(SubjectRef(named[0].kind, named[0].name, named[0].path), subject)


def _shown_item(workspace: Workspace, kind: str, item: CatalogItem) -> ShownItem:
    records = workspace.records
    if item.path in workspace.unreadable_paths:
        raise unreadable_record(item)
    text = workspace.repository.text(item.path, is_record=True) or ""
    if kind not in RECORD_KINDS or item.state != "sound":
        return ShownItem(item.id, kind, item.path, item.document.status, {}, None, redact(text))
    about = {}
    for change in records.added_by.get(item.path, [])[:1]:
        about["filed"] = f"{change.at[:10]} by {change.author or 'an unknown author'}"
        about["change"] = change.id
    if newer := records.superseded_by.get(item.id):
        about["superseded by"] = newer
    elif kind == "proposal" and (reason := stale_reason(workspace, item.facts)):
        about["stale"] = reason
    row = next(row for row in rows_of(workspace, kind) if row["id"] == item.id)
    status = str(row["status"]) if row.get("status") else None
    return ShownItem(item.id, kind, item.path, status, about, load_with_rows(text), text)


def _shown_skill(workspace: Workspace, subject: Subject) -> ShownItem:
    row = next((row for row in rows_of(workspace, "skill") if row["path"] == subject.path), {})
    about = {"digest": subject.digest, "files": str(len(subject.hashes))}
    if accepted := workspace.accepted.get(subject.path):
        about["accepted by"] = ", ".join(accepted.heads)
    if ids := [it.id for it in workspace.records.open_proposals if it.subject.path == subject.path]:
        about["proposals"] = ", ".join(ids)
    name, description = workspace.inventory.name(subject), workspace.inventory.header(subject).description
    status = str(row.get("status", "not governed"))
    return ShownItem(name, "skill", subject.path, status, about, None, description)


def _not_found(typed: str, matching: list[str], ids: list[str]) -> ApexError:
    if matching:
        listed = "\n  ".join(matching[:10])
        return ApexError(
            f"{len(matching)} ids match '{one_line(typed, 80)}':\n  {listed}", "Give the whole id."
        )
    near = near_misses(typed, ids)
    remedy = f"Did you mean {' or '.join(near)}?" if near else "Run `apex list proposals` to see the ids."
    return ApexError(f"Nothing has the id '{one_line(typed, 80)}'.", remedy)
