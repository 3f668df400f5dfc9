"""Links hold in both directions, and everything that the catalog traces has a row."""

import os
from collections.abc import Iterator
from typing import Any

from apex_refinery.checks import rules
from apex_refinery.common.findings import Finding
from apex_refinery.common.text import one_line
from apex_refinery.repository.catalog import RECORD_KINDS
from apex_refinery.repository.items import stem_of
from apex_refinery.repository.views.traceability import traceability_table, traced_documents
from apex_refinery.repository.views.view import read_table
from apex_refinery.repository.workspace import Workspace

_KIND_OF_KEY = {"evidence": "evidence_packet", "changes": "change"}


def findings(workspace: Workspace) -> Iterator[Finding]:
    yield from _from_changes(workspace)
    yield from _between_records(workspace)
    yield from _to_adrs(workspace)
    if workspace.changes_are_readable:
        yield from _back_to_changes(workspace)
    if not workspace.unreadable_paths:
        yield from _of_rows(workspace)


def _from_changes(workspace: Workspace) -> Iterator[Finding]:
    repository, records = workspace.repository, workspace.records
    present = {item.path for items in records.items.values() for item in items}
    present.update(repository.files_beside(repository.catalog["proposal"]))
    for path in records.added_by.keys() - present:
        if not os.path.lexists(repository.root / path):
            for change in records.added_by[path]:
                source = repository.path_of("change", change.id)
                if not workspace.was_reverted(stem_of(path)):
                    yield rules.TRACE_DANGLING.at(source, f"it names {path}, which is missing")
                elif path.endswith(".yaml"):
                    yield rules.TRACE_REVERTED.at(source, f"it names {stem_of(path)}, which was reverted")


def _between_records(workspace: Workspace) -> Iterator[Finding]:
    records = workspace.records
    sound = {*records.proposals, *records.mistakes, *records.cases, *records.experiments}
    present = sound.union(map(stem_of, workspace.unreadable_paths))
    present.update(stem_of(it.path) for it in records.hand_kept("proposal"))
    for kind, id, other in records.links():
        if other not in present:
            message = f"it rests on {other}, which was reverted or is on another branch"
            yield rules.TRACE_REVERTED.at(workspace.repository.path_of(kind, id), message)


def _to_adrs(workspace: Workspace) -> Iterator[Finding]:
    repository, records = workspace.repository, workspace.records
    adrs = {adr.id for _, adr in records.documents("adr")}
    for proposal in records.open_proposals:
        if not adrs.issuperset(proposal.adrs) and workspace.can_be_restated(proposal):
            missing = ", ".join(adr for adr in proposal.adrs if adr not in adrs)
            remedy = f"Restore the ADR. Or: {rules.TRUTH_ADR.remedy}"
            message = f"it cites {missing}, which is missing"
            yield rules.TRACE_DANGLING.at(repository.path_of("proposal", proposal.id), message, remedy=remedy)


def _back_to_changes(workspace: Workspace) -> Iterator[Finding]:
    records = workspace.records
    for kind in set(RECORD_KINDS) - {"change"}:
        for item in records.items[kind]:
            if item.path not in records.added_by and item.state == "sound":
                # Two changes can share a record, but a packet always goes with its own change.
                if kind != "evidence_packet" and workspace.was_reverted(item.id):
                    yield rules.TRACE_REVERTED.at(item.path, "the change that added it was reverted")
                else:
                    yield rules.TRACE_UNLINKED.at(item.path, "no change record names it")
    for id, change in records.changes.items():
        if not any(added.kind == "evidence_packet" for added in change.records):
            path = workspace.repository.path_of("change", id)
            yield rules.TRACE_DANGLING.at(
                path, "it names no evidence packet", remedy=rules.SCHEMA_RECORD.remedy
            )


def _of_rows(workspace: Workspace) -> Iterator[Finding]:
    table = traceability_table(workspace.repository)
    view = next(view for view in workspace.views.all if view.path == table.path)
    if view.state == "current" and not view.has_hand_written_rows:
        return
    contents = read_table(workspace.repository, table, ()).contents
    linked = {str(row["id"]) for row in contents.unexpected}
    # Not changes: a hand-written row may name one that only a hand-written ledger row holds.
    kinds = {kind: items for kind, items in workspace.records.items.items() if kind != "change"}
    known = {kind: {name for it in kinds[kind] for name in (it.id, stem_of(it.path))} for kind in kinds}
    for row in contents.hand_written_rows():
        for kind, target in _links_in(row):
            linked.add(target)
            if kind in known and not _exists(workspace, target, known[kind]):
                yield _dangling_row(workspace, table.path, kind, target)
    if not workspace.views_may_lag:
        for kind, item in traced_documents(workspace.repository, workspace.records):
            if linked.isdisjoint((item.id, item.path)):
                message = f"this {kind.replace('_', ' ')} has no row in {table.path}"
                yield rules.TRACE_ROW.at(item.path, message)
        for id in workspace.records.changes.keys() - linked:
            yield rules.TRACE_ROW.at(table.path, f"the change {id} has no row")


def _links_in(row: Any) -> Iterator[tuple[str, str]]:
    """Both dialects: `spec_id: X`, and `specs: [X]`."""
    for key, value in row.items() if isinstance(row, dict) else ():
        word = str(key).removesuffix("_ids").removesuffix("_id")
        for target in value if isinstance(value, list) else [value]:
            if isinstance(target, str) and target:
                yield _KIND_OF_KEY.get(word, word.removesuffix("s")), target


def _exists(workspace: Workspace, target: str, names: set[str]) -> bool:
    repository = workspace.repository
    places = (repository.root / target, repository.root / repository.at(target))
    return target in names or any(map(os.path.exists, places))


def _dangling_row(workspace: Workspace, path: str, kind: str, target: str) -> Finding:
    message = f"a hand-written row names the {kind.replace('_', ' ')} {one_line(target, 100)}"
    if target in workspace.views.ledger.once_reverted_records:
        return rules.TRACE_REVERTED.at(path, f"{message}, which was reverted")
    remedy = "Add what the row names, or correct the row."
    found = rules.TRACE_DANGLING.at(path, f"{message}, which is missing", remedy=remedy)
    return found.replace(severity="warning") if path in workspace.records.adopted else found
