"""`apex list`: one row per item of a kind."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from apex_refinery.changes.proposals.staleness import stale_reason
from apex_refinery.changes.proposals.targets import keys_of, resolve_target
from apex_refinery.changes.suite_coverage import Coverage, SkillCoverage
from apex_refinery.common import checkout_link, layout
from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.repository.facts import MistakeFacts, ProposalFacts
from apex_refinery.repository.items import stem_of
from apex_refinery.repository.session import Notify
from apex_refinery.repository.ungoverned import open_skills
from apex_refinery.repository.views.ledger import row_of
from apex_refinery.repository.views.memory import memory_key
from apex_refinery.repository.workspace import Workspace, open_workspace

Row = dict[str, str | int | bool | None]

_ALIASES = {"evidence": "evidence_packet", "packet": "evidence_packet", "ledger": "change"}


class ItemList(Struct):
    kind: str
    items: list[Row]


def list_items(
    folder: Path, kind: str, notify: Notify, *, skill: str | None = None, status: str | None = None
) -> ItemList:
    # Skills and their tests need no `init`.
    needs_init = kind.lower() not in ("skill", "skills") or checkout_link.linked_root()
    with (open_workspace if needs_init else open_skills)(folder, notify) as workspace:
        kind = _kind(workspace, kind)
        for item in workspace.records.unreadable():
            notify(f"{item.path} cannot be read: {item.problems[0][0]}. `apex check` says what to do.")
        rows = proposal_rows(workspace) if kind == "proposal" else rows_of(workspace, kind)
        if skill is not None:
            target = resolve_target(workspace, skill, folder)
            keys = keys_of(workspace, target)
            rows = [
                it for it in rows if (it.get("subject") or it["path"]) in keys or _is_about(it, target.name)
            ]
        if (kind, status) == ("proposal", "stale"):
            return ItemList(kind, [row for row in rows if row["stale"]])
        states = sorted({str(row["status"]) for row in rows if row.get("status")})
        if status is not None and states and status not in states:
            notify(f"The states here are: {', '.join(states)}.")
        return ItemList(kind, [row for row in rows if status in (None, row.get("status"))])


def rows_of(workspace: Workspace, kind: str) -> list[Row]:
    """Records come newest first."""
    if kind in _ROWS:
        rows = _ROWS[kind](workspace)
        return rows if kind == "skill" else [*rows, *_hand_kept_rows(workspace, kind)]
    return [
        {"id": it.id, "status": it.status, "summary": it.title, "path": path}
        for path, it in workspace.records.documents(kind)
    ]


def proposal_rows(workspace: Workspace) -> list[Row]:
    """Each also says whether it is `stale`, which takes a look at its skill's files."""
    stale = {it.id for it in workspace.records.open_proposals if stale_reason(workspace, it)}
    return [row | {"stale": row["id"] in stale} for row in rows_of(workspace, "proposal")]


def _is_about(row: Row, name: str) -> bool:
    """A hand-kept record knows its skill by name only."""
    return not row.get("subject") and row.get("skill") == name


def _kind(workspace: Workspace, typed: str) -> str:
    catalog, word = workspace.repository.catalog, typed.lower().replace("-", "_")
    for spelling in (word, word.removesuffix("s")):
        if _ALIASES.get(spelling, spelling) in catalog:
            return _ALIASES.get(spelling, spelling)
    raise ApexError(
        f"There is no kind called '{one_line(typed, 80)}'.",
        f"Use one of: {', '.join(f'{it}s' for it in catalog)}.",
    )


def _skills(workspace: Workspace) -> list[Row]:
    inventory, coverage = workspace.inventory, Coverage(workspace)
    is_governed = layout.SETTINGS not in workspace.repository.overrides
    drifts = {drift.path: drift for drift in workspace.drifts if not drift.is_attached} if is_governed else {}
    proposals = Counter(proposal.subject.path for proposal in workspace.records.open_proposals)
    rows: list[Row] = []
    for path in {*inventory.subjects, *drifts}:
        subject = inventory.subjects.get(path)
        state = "recorded" if path not in drifts else "changed" if path in workspace.accepted else "new"
        name = inventory.name(subject) if subject else drifts[path].name
        row: Row = {"name": name, "status": state if subject else "deleted", "proposals": proposals[path]}
        row |= {} if is_governed else {"status": None}
        row |= {"path": path, "digest": subject.digest if subject else None}
        rows.append(row | (coverage.of(subject) if subject else SkillCoverage(0)).as_dict())
    return sorted(rows, key=lambda row: (str(row["name"]).casefold(), row["path"]))


def _dated(workspace: Workspace, kind: str, rows: list[Row]) -> list[Row]:
    def time_of(row: Row) -> str:
        changes = workspace.records.added_by.get(str(row["path"]))
        return changes[0].at if changes else ""

    located: list[Row] = [{**row, "path": workspace.repository.path_of(kind, str(row["id"]))} for row in rows]
    return [{**row, "date": time_of(row)[:10]} for row in sorted(located, key=time_of, reverse=True)]


def _about(record: ProposalFacts | MistakeFacts) -> Row:
    return {"id": record.id, "skill": record.subject.name, "subject": memory_key(record.subject)}


def _proposals(workspace: Workspace) -> list[Row]:
    proposals = workspace.records.proposals.values()
    rows = [_about(it) | {"status": workspace.status_of(it), "summary": it.failure} for it in proposals]
    return _dated(workspace, "proposal", rows)


def _mistakes(workspace: Workspace) -> list[Row]:
    waiting = {mistake.id for mistake in workspace.records.unaddressed_mistakes}
    rows = [
        _about(it) | {"status": "unaddressed" if id in waiting else "addressed", "summary": it.failure}
        for id, it in workspace.records.mistakes.items()
    ]
    return _dated(workspace, "mistake", rows)


def _about_a_subject(kind: str, describe: Callable[[Any], Row]) -> Callable[[Workspace], list[Row]]:
    def rows(workspace: Workspace) -> list[Row]:
        sound = (item.facts for item in workspace.records.items[kind] if item.state == "sound")
        return _dated(workspace, kind, [_about(facts) | describe(facts) for facts in sound])

    return rows


def _packets(workspace: Workspace) -> list[Row]:
    changes, rows = workspace.records.changes, list[Row]()
    for id, packet in workspace.records.packets.items():
        change = changes.get(packet.change)
        summary, subject = (change.summary, change.subject) if change else (None, None)
        rows.append({"id": id, "summary": summary, "subject": subject})
    return _dated(workspace, "evidence_packet", rows)


def _changes(workspace: Workspace) -> list[Row]:
    gone = [{**row, "status": "reverted"} for row in workspace.views.ledger.reverted.values()]
    rows = [*map(row_of, workspace.records.changes.values()), *gone]
    return [
        {key: row.get(key) for key in ("id", "action", "status", "summary", "subject", "author")}
        | {"date": str(row.get("date"))[:10], "path": workspace.repository.path_of("change", row["id"])}
        for row in sorted(rows, key=lambda row: str(row.get("date")), reverse=True)
    ]


def _hand_kept_rows(workspace: Workspace, kind: str) -> Iterator[Row]:
    for item in workspace.records.hand_kept(kind):
        it = item.document
        status = "superseded" if stem_of(item.path) in workspace.records.superseded_by else it.status
        yield {"id": item.id, "status": status, "summary": it.title, "skill": it.skill, "path": item.path}


_ROWS: dict[str, Callable[[Workspace], list[Row]]] = {
    "skill": _skills,
    "proposal": _proposals,
    "mistake": _mistakes,
    "lesson": _about_a_subject("lesson", lambda it: {"summary": it.title}),
    "case": _about_a_subject("case", lambda it: {"status": it.role, "summary": it.name}),
    "experiment": _about_a_subject("experiment", lambda it: {"status": it.verdict, "summary": it.hypothesis}),
    "selection": _about_a_subject("selection", lambda it: {"summary": f"{it.variant} of {it.experiment}"}),
    "review": _about_a_subject("review", lambda it: {"summary": f"{it.experiment} by {it.reviewer}"}),
    "approval": _about_a_subject(
        "approval", lambda it: {"status": it.decision, "summary": f"{it.covers} {it.target or ''}"}
    ),
    "evidence_packet": _packets,
    "change": _changes,
}
