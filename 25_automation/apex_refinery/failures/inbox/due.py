"""Groups of like mistakes that call for a proposal: seen twice, or seen again after their fix."""

from collections.abc import Iterable
from datetime import UTC, datetime

from apex_refinery.changes.proposals.groups import MistakeGroup, Sighting, open_groups
from apex_refinery.changes.proposals.targets import target_of, to_type
from apex_refinery.common.structs import Struct
from apex_refinery.failures.inbox.unfiled import PendingCapture
from apex_refinery.repository.workspace import Workspace


class Due(Struct):
    skill: str
    text: str
    seen: int
    mistakes: list[str]
    captures: list[str]
    """The ids of those that are still in the inbox."""
    recurs_after: str | None
    predates: str | None = None
    """The fix that the copy which ran does not have. It needs an update, and no proposal."""


def due_in(workspace: Workspace, waiting: Iterable[PendingCapture]) -> list[Due]:
    """Those that came back after a fix are first, and then the most frequent."""
    now = datetime.now(UTC).isoformat()
    unfiled = (Sighting(it.id, to.about, it.kind, it.text, it.at or now) for it, to in waiting if to)
    groups = open_groups(workspace.records, unfiled)
    groups = [it for it in groups if it.members[1:] or it.recurs_after or it.predates]
    groups.sort(key=lambda it: (it.recurs_after is None, -len(it.members)))
    return [_due(workspace, group) for group in groups]


def _due(workspace: Workspace, group: MistakeGroup) -> Due:
    first, subject = group.members[0], workspace.inventory.subjects.get(group.subject)
    return Due(
        skill=to_type(workspace, target_of(workspace, subject)) if subject else first.about.name,
        text=first.text,
        seen=len(group.members),
        mistakes=[id for id in group.ids if id in workspace.records.mistakes],
        captures=[id for id in group.ids if id not in workspace.records.mistakes],
        recurs_after=group.recurs_after,
        predates=group.predates,
    )
