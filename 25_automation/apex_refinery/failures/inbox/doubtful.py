"""Turns that may be corrections, which wait apart from the inbox until an agent or a person sorts them."""

from collections.abc import Sequence

from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.failures.capture.captures import Capture
from apex_refinery.failures.inbox.unfiled import Inbox, with_targets, with_versions
from apex_refinery.repository.workspace import Workspace

_FOLDER = "doubtful"
_LISTED_AT_ONCE = 30


class DoubtfulTurn(Struct):
    id: str
    skill: str | None
    text: str
    after: str | None
    """The end of the reply that it answers."""


class SortedTurns(Struct):
    kept: list[str]
    skipped: list[str]


def newest(turns: Sequence[Capture]) -> list[Capture]:
    return sorted(turns, key=lambda it: it.at or "")[-_LISTED_AT_ONCE:]


def shown(turn: Capture) -> DoubtfulTurn:
    return DoubtfulTurn(turn.id, turn.skill, turn.text, turn.context)


def unsorted(workspace: Workspace, turns: Sequence[Capture]) -> list[Capture]:
    """Those about governed skills that nobody has sorted yet."""
    inbox, held = Inbox(workspace), Inbox(workspace, _FOLDER)
    fresh = [it for it in turns if not (inbox.get(it.id) or held.is_dismissed(it.id))]
    return [it for it, found in zip(fresh, with_targets(workspace, fresh), strict=True) if found.target]


def hold(workspace: Workspace, turns: list[Capture]) -> None:
    for turn in with_versions(workspace, turns):
        Inbox(workspace, _FOLDER).put(turn)


def sort(workspace: Workspace, keep: Sequence[str], skip: Sequence[str], dry_run: bool) -> SortedTurns:
    """A kept turn joins the inbox. Of a skipped one only the id stays. `all` skips whatever is not kept."""
    held = Inbox(workspace, _FOLDER)
    waiting = {it.id: it for it in held.captures()}
    for id in sorted({*keep, *(it for it in skip if it != "all")} - waiting.keys()):
        remedy = "Run `apex capture --doubtful` to see the ids."
        raise ApexError(f"No doubtful turn {one_line(id, 80)} waits to be sorted.", remedy)
    for id in sorted({*keep} & {*skip}):
        raise ApexError(f"{id} is to be both kept and skipped.", "Name it once.")
    skipped = [id for id in waiting if id not in keep and (id in skip or "all" in skip)]
    for id in () if dry_run else keep:
        Inbox(workspace).put(waiting[id].replace(sign="sorted"))
        held.remove(id)
    for id in () if dry_run else skipped:
        held.dismiss(id)
    return SortedTurns(list(dict.fromkeys(keep)), skipped)
