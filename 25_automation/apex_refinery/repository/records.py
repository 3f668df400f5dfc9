"""Everything that the catalog lists, as the working tree holds it."""

import shlex
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

from apex_refinery.common.errors import ApexError
from apex_refinery.repository.catalog import RECORD_KINDS
from apex_refinery.repository.decisions import Decisions
from apex_refinery.repository.documents import Document, is_active
from apex_refinery.repository.facts import (
    CaseFacts,
    ExperimentFacts,
    MistakeFacts,
    PacketFacts,
    ProposalFacts,
    ReviewFacts,
)
from apex_refinery.repository.items import CatalogItem, stem_of
from apex_refinery.repository.record_types import Approval, ChangeRecord, LessonRecord, SelectionRecord

_Facts = TypeVar("_Facts")


def _sound(items: list[CatalogItem]) -> dict[str, Any]:
    return {item.facts.id: item.facts for item in items if item.state == "sound"}


def _by_id(kind: str, facts: type[_Facts]) -> cached_property[dict[str, _Facts]]:
    """A property of `Records`: the facts of each sound record of this kind."""
    return cached_property(lambda records: _sound(records.items[kind]))


class Records:
    proposals = _by_id("proposal", ProposalFacts)
    mistakes = _by_id("mistake", MistakeFacts)
    lessons = _by_id("lesson", LessonRecord)
    cases = _by_id("case", CaseFacts)
    experiments = _by_id("experiment", ExperimentFacts)
    selections = _by_id("selection", SelectionRecord)
    reviews = _by_id("review", ReviewFacts)
    approvals = _by_id("approval", Approval)  # Rejections too.
    packets = _by_id("evidence_packet", PacketFacts)

    def __init__(self, items: dict[str, list[CatalogItem]]) -> None:
        self.items = items

    def plus(self, added: Iterable[tuple[str, CatalogItem]]) -> "Records":
        """These records as they will be once `added` is written, over any of the same path."""
        changed: dict[str, dict[str, CatalogItem]] = {}
        for kind, item in added:
            if kind not in changed:
                changed[kind] = {it.path: it for it in self.items[kind]}
            changed[kind][item.path] = item
        grown = {kind: [by_path[path] for path in sorted(by_path)] for kind, by_path in changed.items()}
        return Records(self.items | grown)

    @cached_property
    def changes(self) -> dict[str, ChangeRecord]:
        """Oldest first. The order is for reading only: no outcome depends on it."""
        return dict(sorted(_sound(self.items["change"]).items(), key=lambda pair: (pair[1].at, pair[0])))

    @cached_property
    def decisions(self) -> Decisions:
        return Decisions(self.changes, self.approvals)

    @cached_property
    def redacted(self) -> dict[str, dict[str, str]]:
        """By path, a map from the file's hash before each redaction to its hash after it."""
        hashes: dict[str, dict[str, str]] = {}
        for change in self.changes.values():
            for file in change.redacts:
                hashes.setdefault(file.path, {})[file.before] = file.after
        return hashes

    def links(self) -> Iterator[tuple[str, str, str]]:
        """Each record that rests on another: its kind, its id, and the other's id."""
        resting: Iterable[tuple[str, str, Iterable[str | None]]] = chain(
            (("proposal", id, (it.supersedes, *it.mistakes)) for id, it in self.proposals.items()),
            (("case", id, (it.supersedes, it.proposal)) for id, it in self.cases.items()),
            (("experiment", id, it.proposals) for id, it in self.experiments.items()),
            (("selection", id, (it.experiment, it.proposal)) for id, it in self.selections.items()),
            (("review", id, (it.experiment,)) for id, it in self.reviews.items()),
            (("approval", id, _approval_links(it)) for id, it in self.approvals.items()),
        )
        return ((kind, id, other) for kind, id, others in resting for other in others if other)

    def documents(self, kind: str) -> list[tuple[str, Document]]:
        return [(item.path, item.document) for item in self.items.get(kind, [])]

    @cached_property
    def active_adrs(self) -> list[tuple[str, Document]]:
        return [(path, adr) for path, adr in self.documents("adr") if is_active(adr)]

    @cached_property
    def adopted(self) -> frozenset[str]:
        """Paths that were kept by hand before `init`."""
        return frozenset(path for change in self.changes.values() for path in change.adopts)

    def hand_kept(self, kind: str) -> list[CatalogItem]:
        return [item for item in self.items[kind] if item.state != "sound" and item.path in self.adopted]

    def hand_written(self, kind: str) -> list[CatalogItem]:
        """Those that no command wrote, adopted or not. A record that lost its version is not among them."""
        return [it for it in self.items[kind] if it.state == "unversioned" and it.path not in self.added_by]

    @cached_property
    def added_by(self) -> dict[str, list[ChangeRecord]]:
        """The changes that name a record: more than one where two branches filed the same thing."""
        changes: dict[str, list[ChangeRecord]] = {}
        for change in self.changes.values():
            for record in change.records:
                changes.setdefault(record.path, []).append(change)
        return changes

    @cached_property
    def naming(self) -> dict[str, dict[str, ChangeRecord]]:
        """By a record's id, the changes that name it."""
        changes: dict[str, dict[str, ChangeRecord]] = {}
        for id, change in self.changes.items():
            for record in change.records:
                changes.setdefault(record.id, {})[id] = change
        return changes

    @cached_property
    def filed_at(self) -> dict[str, str]:
        """By a record's id, the time of the first change that names it."""
        return {it.id: change.at for change in reversed(self.changes.values()) for it in change.records}

    @cached_property
    def superseded_by(self) -> dict[str, str]:
        return {older: id for id, proposal in self.proposals.items() if (older := proposal.supersedes)}

    @cached_property
    def open_proposals(self) -> list[ProposalFacts]:
        """Those that still await a decision, or their promotion."""
        decided = (id for id, status in self.decisions.statuses.items() if status != "approved")
        closed = {*self.superseded_by, *decided}
        return [proposal for id, proposal in self.proposals.items() if id not in closed]

    @cached_property
    def unaddressed_mistakes(self) -> list[MistakeFacts]:
        addressed = {id for proposal in self.proposals.values() for id in proposal.mistakes}
        return [mistake for id, mistake in self.mistakes.items() if id not in addressed]

    def is_proven(self, proposal: str) -> bool:
        """Whether `apex prove` filed it, for an edit that is already in the working tree."""
        return any(it.action == "prove" for it in self.naming.get(proposal, {}).values())

    def drafts_of(self, proposal: str) -> list[str]:
        """The proposal, and then each one that it supersedes, except one that was kept by hand."""
        ids = [proposal]
        while (found := self.proposals.get(ids[-1])) and (older := found.supersedes) and older not in ids:
            if older not in self.proposals and any(
                stem_of(it.path) == older for it in self.hand_kept("proposal")
            ):
                break
            ids.append(older)
        return ids

    def status_of(self, proposal: ProposalFacts) -> str:
        decided = self.decisions.statuses.get(proposal.id)
        if decided != "promoted" and proposal.id in self.superseded_by:
            return "superseded"
        return decided or ("draft" if proposal.missing else "open")

    def unreadable(self) -> Iterator[CatalogItem]:
        """Records that cannot be trusted. While there is one, views cannot be derived."""
        unsound = (item for kind in RECORD_KINDS for item in self.items[kind] if item.state != "sound")
        return (item for item in unsound if item.path not in self.adopted)

    def require_readable(self) -> None:
        for item in self.hand_written("proposal"):
            if item.path not in self.adopted:
                raise ApexError(f"{item.path} was written by hand.", conversion_remedy(item))
        for item in self.unreadable():
            raise unreadable_record(item)


def _approval_links(approval: Approval) -> list[str | None]:
    proposal = approval.target if approval.covers == "proposal" else None
    return [proposal, *(cited.id for cited in approval.evidence)]


def conversion_remedy(proposal: CatalogItem) -> str:
    skill = shlex.quote(proposal.document.skill or "SKILL")
    return f"Convert it: `apex improve-skill {skill} --supersedes {shlex.quote(stem_of(proposal.path))}`."


def unreadable_record(item: CatalogItem) -> ApexError:
    reason, line = item.problems[0]
    place = f"{item.path}:{line}" if line else item.path
    if item.state == "newer":
        return ApexError(f"{place}: {reason}.", "Upgrade apex-refinery, then rerun.")
    return ApexError(
        f"The record {place} is damaged: {reason}.",
        f"Records are never edited. Restore it with `git restore {item.path}` (add `--source COMMIT` if "
        "the damage is committed), or remove it if no command wrote it.",
    )
