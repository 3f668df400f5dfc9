"""Causes that are due for a proposal: seen twice, or seen again after their fix."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from apex_refinery.checks.inspection import Inspection
from apex_refinery.intake.waiting import Waiting
from apex_refinery.proposals.groups import Group, Sighting, open_groups
from apex_refinery.proposals.targets import target_of, to_type


class Due(NamedTuple):
    skill: str
    text: str
    seen: int
    mistakes: list[str]
    captures: list[str]
    """Those that still wait in the inbox."""
    recurs_after: str | None


def due_in(inspection: Inspection, waiting: Iterable[Waiting]) -> list[Due]:
    """What recurred comes first, and then what is most frequent."""
    now = datetime.now(UTC).isoformat()
    unfiled = (Sighting(it.id, to.about, it.kind, it.text, it.at or now) for it, to in waiting if to)
    groups = [it for it in open_groups(inspection.records, unfiled) if it.members[1:] or it.recurs_after]
    groups.sort(key=lambda it: (it.recurs_after is None, -len(it.members)))
    return [_due(inspection, group) for group in groups]


def _due(inspection: Inspection, group: Group) -> Due:
    first, subject = group.members[0], inspection.inventory.subjects.get(group.subject)
    return Due(
        skill=to_type(inspection, target_of(inspection, subject)) if subject else first.about["name"],
        text=first.text,
        seen=len(group.members),
        mistakes=[id for id in group.ids if id in inspection.records.mistakes],
        captures=[id for id in group.ids if id not in inspection.records.mistakes],
        recurs_after=group.recurs_after,
    )
