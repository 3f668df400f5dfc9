"""Groups of similar mistakes, and whether they came back after a fix. Computed, never stored."""

from collections.abc import Iterable, Iterator

from apex_refinery.common.failure_signatures import Signature, signature_of
from apex_refinery.common.structs import Struct
from apex_refinery.repository.acceptance import earlier_paths
from apex_refinery.repository.facts import MistakeFacts
from apex_refinery.repository.record_types import SubjectRef
from apex_refinery.repository.records import Records
from apex_refinery.repository.tombstones import TOMBSTONE
from apex_refinery.repository.views.memory import memory_key


class Sighting(Struct):
    """A mistake, or a capture that waits to become one."""

    id: str
    about: SubjectRef
    kind: str | None
    text: str
    at: str

    @property
    def signature(self) -> Signature:
        return signature_of(self.kind, self.id if self.text == TOMBSTONE else self.text, self.about.name)


class MistakeGroup(Struct):
    subject: str
    """Its `memory_key`, after any move."""
    members: list[Sighting]
    """Oldest first."""
    recurs_after: str | None
    """The promoted proposal that was to fix it."""

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(member.id for member in self.members)


class _Fix(Struct):
    proposal: str
    subject: str
    signature: Signature
    at: str


def open_groups(records: Records, unfiled: Iterable[Sighting] = ()) -> list[MistakeGroup]:
    """Groups the mistakes that no proposal addresses."""
    sightings = [*(_sighting(records, it) for it in records.unaddressed_mistakes), *unfiled]
    if not sightings:
        return []
    moves = _moves(records)
    fixes = list(_fixes(records, moves))
    return [MistakeGroup(key, it, _recurrence(key, it, fixes)) for key, it in _clustered(sightings, moves)]


def alike(records: Records, mistake: str) -> tuple[str, ...]:
    """The ids in the mistake's group or, once a proposal addresses it, that proposal's mistakes."""
    addressed = (tuple(it.mistakes) for it in records.proposals.values())
    groups = (*(group.ids for group in open_groups(records)), *addressed)
    return next((ids for ids in groups if mistake in ids), (mistake,))


def _clustered(sightings: list[Sighting], moves: dict[str, str]) -> Iterator[tuple[str, list[Sighting]]]:
    """Each is compared with a group's first member, so that a chain of near misses joins nothing."""
    by_subject: dict[str, dict[Signature, list[Sighting]]] = {}
    for sighting in sorted(sightings, key=lambda it: (it.at, it.id)):
        groups, own = by_subject.setdefault(_key(sighting.about, moves), {}), sighting.signature
        first = own if own in groups else next(filter(own.resembles, groups), own)
        groups.setdefault(first, []).append(sighting)
    return ((key, members) for key, groups in by_subject.items() for members in groups.values())


def _recurrence(key: str, members: list[Sighting], fixes: list[_Fix]) -> str | None:
    """Compares when each happened, because an old transcript may be read long after the fix."""
    later = ((fix, it) for fix in fixes if fix.subject == key for it in members if it.at > fix.at)
    return next((fix.proposal for fix, it in later if it.signature.resembles(fix.signature)), None)


def _fixes(records: Records, moves: dict[str, str]) -> Iterator[_Fix]:
    """Newest first."""
    for change, accepted in reversed(records.decisions.standing.items()):
        if proposal := records.proposals.get(accepted.proposal):
            mistakes = filter(None, map(records.mistakes.get, proposal.mistakes))
            stated = Sighting(proposal.id, proposal.subject, None, proposal.failure, "")
            key, at = _key(stated.about, moves), records.changes[change].at
            for fixed in (stated, *(_sighting(records, it) for it in mistakes)):
                yield _Fix(proposal.id, key, fixed.signature, at)


def _sighting(records: Records, mistake: MistakeFacts) -> Sighting:
    at = mistake.at or records.filed_at.get(mistake.id, "")
    return Sighting(mistake.id, mistake.subject, mistake.kind, mistake.failure, at)


def _moves(records: Records) -> dict[str, str]:
    changes = records.changes.values()
    arrivals = [it.path for change in changes for it in change.accepts if it.moved_from]
    return {earlier: path for path in arrivals for earlier in earlier_paths(changes, path)}


def _key(about: SubjectRef, moves: dict[str, str]) -> str:
    return moves.get(memory_key(about), memory_key(about))
