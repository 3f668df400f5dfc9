"""Where a version of a process came from."""

from apex_refinery.common.structs import Struct
from apex_refinery.repository.acceptance import digest_before
from apex_refinery.repository.record_types import SelectionRecord
from apex_refinery.repository.workspace import Workspace


class VersionOrigin(Struct):
    process_hash: str | None
    previous_hash: str | None
    action: str
    """Such as `promote`, `record` or `rollback`."""
    change: str
    at: str
    by: str | None
    proposal: str | None
    approval: str | None
    experiment: str | None
    variant: str | None


def origins(workspace: Workspace, path: str) -> list[VersionOrigin]:
    """Of each version that was accepted, the newest first."""
    history, records = workspace.histories.get(path, {}), workspace.records
    filed = (added.id for change in records.changes.values() for added in change.records)
    selections: list[SelectionRecord] = list(filter(None, map(records.selections.get, filed)))
    superseded = {parent for it in history.values() for parent in it.parents}
    found = []
    for id, it in history.items():
        change, drafts = records.changes[id], records.drafts_of(it.proposal) if it.proposal else ()
        chosen = next((each for each in selections if each.proposal in drafts), None)
        found.append(
            VersionOrigin(
                process_hash=it.digest,
                previous_hash=digest_before(history, it.parents),
                action=change.action,
                change=id,
                at=change.at,
                by=change.author,
                proposal=it.proposal or None,
                approval=it.approval or None,
                experiment=chosen.experiment if chosen else None,
                variant=chosen.variant if chosen else None,
            )
        )
    return sorted(found, key=lambda it: (it.change not in superseded, it.at), reverse=True)
