"""`apex show`, `apex memory` and `apex context`: one thing, in full."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from apex_refinery.base.errors import ApexError
from apex_refinery.base.flow import load_with_rows
from apex_refinery.base.redaction import redact
from apex_refinery.base.text import one_line
from apex_refinery.checks.gates.evidence import why_stale
from apex_refinery.checks.inspection import Inspection, inspecting
from apex_refinery.governance.listing import rows_of
from apex_refinery.proposals.context import ContextPacket, compile_context
from apex_refinery.proposals.targets import Target, home_of, memory_of, resolve_target
from apex_refinery.store.catalog import RECORD_KINDS
from apex_refinery.store.facts import About
from apex_refinery.store.items import Item, stem_of
from apex_refinery.store.records import unreadable_record
from apex_refinery.store.session import Notify
from apex_refinery.store.views.entries import Entry
from apex_refinery.subjects.naming import find_subject, near_misses
from apex_refinery.subjects.subject import Subject

_SHORTEST_PART = 4


class Shown(NamedTuple):
    id: str
    kind: str
    path: str | None
    status: str | None
    about: dict[str, str]
    """What other records say of it: when it was filed, by whom, what superseded it."""
    record: dict[str, Any] | None
    text: str


class Remembered(NamedTuple):
    skill: str
    path: str | None
    entries: list[Entry]


def show(folder: Path, typed: str, notify: Notify) -> Shown:
    """By id, by a skill's name, or by a part of an id that only one has."""
    with inspecting(folder, notify) as inspection:
        items = [
            (kind, it) for kind, some in inspection.records.items.items() for it in some if kind != "skill"
        ]
        wanted = stem_of(typed) if typed.endswith((".yaml", ".md")) else typed
        matches = [
            it for it in items if wanted.casefold() in (it[1].id.casefold(), stem_of(it[1].path).casefold())
        ]
        if not matches and (subject := find_subject(inspection.inventory, typed, folder)):
            return _shown_skill(inspection, subject)
        if not matches and len(wanted) >= _SHORTEST_PART:
            matches = [(kind, item) for kind, item in items if wanted.casefold() in item.id.casefold()]
        if len(matches) == 1:
            return _shown_item(inspection, *matches[0])
        for shown in _shown_reverted(inspection, wanted):
            return shown
        raise _not_found(typed, [item.id for _, item in matches], [item.id for _, item in items])


def memory(folder: Path, typed: str, notify: Notify) -> Remembered:
    with inspecting(home_of(typed, folder, notify), notify) as inspection:
        inspection.records.require_readable()
        target = remembered_target(inspection, typed, folder)
        return Remembered(target.name, target.about["path"], memory_of(inspection, target))


def remembered_target(inspection: Inspection, typed: str, folder: Path) -> Target:
    try:
        return resolve_target(inspection, typed, folder)
    except ApexError:
        if (known := once_known(inspection, typed)) is None:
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
    with inspecting(home_of(typed, folder, notify), notify) as inspection:
        inspection.records.require_readable()
        target = None if typed is None else resolve_target(inspection, typed, folder)
        return compile_context(inspection, target, persona=persona, task=task, budget=budget)


def once_known(inspection: Inspection, typed: str) -> Target | None:
    """A skill that is gone still has its memory."""
    gone = (
        it.any_head for path, it in inspection.accepted.items() if path not in inspection.inventory.subjects
    )
    named = [it for it in gone if typed.rstrip("/") in (it["name"], it["path"])]
    is_shared = any(inspection.inventory.name(it) == typed for it in inspection.inventory.subjects.values())
    if len(named) != 1 or is_shared:
        return None
    return Target(About(kind=named[0]["kind"], name=named[0]["name"], path=named[0]["path"], digest=None))


def _shown_item(inspection: Inspection, kind: str, item: Item) -> Shown:
    records = inspection.records
    if item.path in inspection.unreadable_paths:
        raise unreadable_record(item)
    text = inspection.repository.text(item.path, is_record=True) or ""
    if kind not in RECORD_KINDS or item.state != "sound":
        return Shown(item.id, kind, item.path, item.facts["status"], {}, None, redact(text))
    about = {}
    for change in records.added_by.get(item.path, [])[:1]:
        about = {
            "filed": f"{change['at'][:10]} by {change['author'] or 'an unknown author'}",
            "change": change["id"],
        }
    if newer := records.superseded_by.get(item.id):
        about["superseded by"] = newer
    elif (
        kind == "proposal"
        and item.facts in records.open_proposals
        and (reason := why_stale(inspection, item.facts))
    ):
        about["stale"] = reason
    status = next(row.get("status") for row in rows_of(inspection, kind) if row["id"] == item.id)
    return Shown(item.id, kind, item.path, str(status) if status else None, about, load_with_rows(text), text)


def _shown_skill(inspection: Inspection, subject: Subject) -> Shown:
    row = next((row for row in rows_of(inspection, "skill") if row["path"] == subject.path), {})
    about = {"digest": subject.digest, "files": str(len(subject.hashes))}
    if accepted := inspection.accepted.get(subject.path):
        about["accepted by"] = ", ".join(accepted.heads)
    if ids := [it["id"] for it in inspection.records.open_proposals if it["subject"]["path"] == subject.path]:
        about["proposals"] = ", ".join(ids)
    name, description = inspection.inventory.name(subject), inspection.inventory.header(subject).description
    return Shown(
        name, "skill", subject.path, str(row.get("status", "not governed")), about, None, description
    )


def _shown_reverted(inspection: Inspection, id: str) -> Iterator[Shown]:
    for change, row in inspection.views.ledger.reverted.items():
        if id == change or id in row["records"]:
            about = {"filed": str(row.get("date"))[:10], "change": change}
            yield Shown(
                id, "change" if id == change else "record", None, "reverted", about, None, row["summary"]
            )


def _not_found(typed: str, matching: list[str], ids: list[str]) -> ApexError:
    if matching:
        listed = "\n  ".join(matching[:10])
        return ApexError(
            f"{len(matching)} ids match '{one_line(typed, 80)}':\n  {listed}", "Give the whole id."
        )
    near = near_misses(typed, ids)
    remedy = f"Did you mean {' or '.join(near)}?" if near else "Run `apex list proposals` to see the ids."
    return ApexError(f"Nothing has the id '{one_line(typed, 80)}'.", remedy)
