"""Directives that did not help. They outlive their run, in the working tree's memory."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from apex_refinery.base.text import one_line
from apex_refinery.checks.inspection import Inspection
from apex_refinery.memory.local import Note, Place, notes_of, remember
from apex_refinery.proposals.targets import Target, keys_of
from apex_refinery.store.git import Worktree
from apex_refinery.store.views.memory import memory_key
from apex_refinery.trials.values import digest

_DIRECTIVE, _REASON = "Rejected directive", "Why"


class Rejected(NamedTuple):
    text: str
    reason: str
    binds: bool
    """It failed on this very text, model and cases, so trying it again would only be trying one's luck."""


def was_tried(text: str, rejected: Sequence[Rejected]) -> bool:
    return any(it.binds and text.casefold() in it.text.casefold() for it in rejected)


def note_rejection(worktree: Worktree, target: Target, basis: str, text: str, reason: str) -> None:
    """`basis` stands for all that it was tried with. An empty one binds no later run."""
    key, at = memory_key(target.about), datetime.now(UTC).isoformat(timespec="seconds")
    said = {_DIRECTIVE: one_line(text, 600), _REASON: reason}
    note = Note(f"LOCAL-{digest([key, basis, text])[:8]}", "lesson", at, target.name, said, basis, key)
    remember(_place(worktree), note)


def rejected_in_play(worktree: Worktree, target: Target, basis: str) -> list[Rejected]:
    """Oldest first."""
    own = (it for it in notes_of(_place(worktree)) if it.pattern == memory_key(target.about))
    return [
        Rejected(it.notes[_DIRECTIVE], it.notes.get(_REASON, ""), it.task == basis)
        for it in own
        if _DIRECTIVE in it.notes
    ]


def rejected_by_people(inspection: Inspection, target: Target) -> Iterator[Rejected]:
    keys, records = keys_of(inspection, target), inspection.records
    for rejection in records.decisions.rejections:
        proposal = records.proposals.get(rejection["target"] or "")
        if proposal and proposal["patch_summary"] and memory_key(proposal["subject"]) in keys:
            binds = proposal["subject"]["digest"] == target.about["digest"]
            yield Rejected(proposal["patch_summary"], f"A person rejected it: {rejection['reason']}", binds)


def _place(worktree: Worktree) -> Place:
    return Place(worktree.root, worktree.state_dir, worktree)
