"""What the records add up to: each subject's accepted digest, and the decisions on each proposal.

Order comes from the parents that a record names, never from the clock.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from apex_refinery.common.structs import Struct
from apex_refinery.repository.record_types import ATTACHED, Acceptance, ChangeRecord


class Accepted(Struct):
    """One subject's latest acceptances by change id, and the parents that no record accounts for."""

    heads: dict[str, Acceptance]
    missing_parents: list[str]

    @property
    def digests(self) -> set[str | None]:
        return {head.digest for head in self.heads.values()}

    @property
    def any_head(self) -> Acceptance:
        return self.heads[min(self.heads)]

    @property
    def is_attached(self) -> bool:
        return all(head.kind == ATTACHED for head in self.heads.values())

    def settles_on(self, digest: str | None) -> bool:
        if self.missing_parents or digest not in self.digests:
            return False
        # Any branch may be the first to record an attached file. That gives way to another branch's edit.
        others = (head for head in self.heads.values() if head.digest != digest)
        return all(head.kind == ATTACHED and not (head.parents or head.approval) for head in others)


def histories(changes: Iterable[ChangeRecord]) -> dict[str, dict[str, Acceptance]]:
    """Every acceptance of each subject, by path and then by change id."""
    found: dict[str, dict[str, Acceptance]] = defaultdict(dict)
    for change in changes:
        for acceptance in change.accepts:
            found[acceptance.path][change.id] = acceptance
    return found


def accepted_subjects(changes: Iterable[ChangeRecord]) -> dict[str, Accepted]:
    return {path: _latest(history) for path, history in histories(changes).items()}


def _latest(history: dict[str, Acceptance]) -> Accepted:
    if len(history) == 1 and not next(iter(history.values())).parents:
        return Accepted(history, [])
    parents = {parent for it in history.values() for parent in it.parents}
    gaps = {gap for it in history.values() for gap in it.gaps}
    heads = {id: acceptance for id, acceptance in history.items() if id not in parents}
    if not heads:  # Only forged records can form a cycle; none of them counts as settled.
        return Accepted(history, sorted(parents - gaps))
    return Accepted(heads, sorted(parents - history.keys() - gaps))


def earlier_paths(changes: Iterable[ChangeRecord], path: str) -> set[str]:
    """`path`, and every path that its subject was recorded as moving from."""
    by_path, paths, pending = histories(changes), {path}, [path]
    while pending:
        for acceptance in by_path.get(pending.pop(), {}).values():
            if (origin := acceptance.moved_from) and origin not in paths:
                paths.add(origin)
                pending.append(origin)
    return paths


def lineage(history: Mapping[str, Acceptance], head: str) -> list[str]:
    """The changes behind a subject's bytes, newest first, down to its start or a merge.

    A rollback is left out, with all that it undid.
    """
    changes, undone, seen = [], set[str](), set[str]()
    id: str | None = head
    while id is not None and id in history and id not in seen:
        seen.add(id)
        acceptance = history[id]
        if id not in undone and acceptance.undoes is None:
            changes.append(id)
        undone.update(acceptance.undoes or ())
        id = acceptance.since or only_parent(acceptance)
    return changes


def ancestors(history: Mapping[str, Acceptance], starts: Iterable[str]) -> set[str]:
    """These changes, and all that they build on."""
    found, pending = set[str](), list(starts)
    while pending:
        if (id := pending.pop()) in history and id not in found:
            found.add(id)
            pending += history[id].parents
    return found


def starts_of(acceptance: Acceptance) -> list[str]:
    """The acceptances whose bytes it is compared with, and that a rollback restores."""
    return [acceptance.since] if acceptance.since else acceptance.parents


def only_parent(acceptance: Acceptance) -> str | None:
    return acceptance.parents[0] if len(acceptance.parents) == 1 else None


def digest_before(history: Mapping[str, Acceptance], parents: Iterable[str]) -> str | None:
    """None where the subject was not there, or these acceptances disagree."""
    digests = {history[id].digest for id in parents if id in history}
    return digests.pop() if len(digests) == 1 else None


def digests_beside(history: Mapping[str, Acceptance], change: str) -> set[str | None]:
    """What would be accepted without this change, and without all that builds on it."""
    left_out = {change}
    while later := {id for id, it in history.items() if left_out.intersection(it.parents)} - left_out:
        left_out |= later
    return _latest({id: it for id, it in history.items() if id not in left_out}).digests
