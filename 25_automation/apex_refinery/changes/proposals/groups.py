"""Groups of similar mistakes, and whether they came back after a fix. Computed, never stored."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError
from apex_refinery.common.junit import FailedTest, failed_tests
from apex_refinery.common.phrases import folded
from apex_refinery.common.structs import Struct
from apex_refinery.common.words import split_terms
from apex_refinery.repository.acceptance import earlier_paths, histories
from apex_refinery.repository.facts import MistakeFacts
from apex_refinery.repository.record_types import Acceptance, SubjectRef
from apex_refinery.repository.records import Records
from apex_refinery.repository.tombstones import TOMBSTONE
from apex_refinery.repository.views.memory import memory_key

_FROM_A_PROGRAM = ("tool_error", "interruption", "test_failure")
# Grammar, and the wording that all corrections share.
_FILLERS = """
a about actually again all already also always an and any are as ask asked at be been before but by can
could did didnt do does doesnt dont for forgot from had has have how i if in incorrect instead is isnt it
its ive just keep me meant missed must my need needs never no nope not of on once or please put right said
say should so still stop that thats the their them then there this time to told too use used using want
wanted was we were what when why will with would wrong you your youre youve al de del dije el en es esta la
las lo los mal olvidaste otra que te un una vez y ai as ce cest des dit du et je le les ne non oublie pas
tai tu une das dem den der die dir doch ein eine falsch gesagt habe hast ich ist nein nicht und vergessen
wieder zu da eu nao o os para pedi voce и не нет опять просил ты это я забыл
"""
_FILLER_WORDS = frozenset(_FILLERS.split())
_STEM_LENGTH = 5


class Signature(Struct):
    kind: str
    terms: frozenset[str]

    def resembles(self, other: "Signature") -> bool:
        if self.kind != other.kind or self.kind in _FROM_A_PROGRAM:
            return self == other
        shared, size = len(self.terms & other.terms), len(self.terms) + len(other.terms)
        return shared * (4 if shared > 1 else 3) >= size


def signature_of(kind: str | None, text: str, skill: str) -> Signature:
    """A program's message is compared whole, without numbers and folders. A person's, by its key words."""
    if kind in _FROM_A_PROGRAM:
        bare = re.sub(r"[^\s'\"]*[/\\]|\b[0-9a-f]{7,}\b|\d+", "", text)
        return Signature(str(kind), frozenset([" ".join(bare.split())]))
    return Signature("words", frozenset(_terms(text) - _terms(skill) or [folded(text)]))


def _terms(text: str) -> set[str]:
    words = set(split_terms(folded(text))) - _FILLER_WORDS
    return {word if word.isdigit() else word.removesuffix("s")[:_STEM_LENGTH] for word in words}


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
    predates: str | None = None
    """The promoted proposal that fixes it, if it has come back only in copies from before that fix."""

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(member.id for member in self.members)


class _Fix(Struct):
    proposal: str
    subject: str
    signature: Signature
    at: str
    lacking: frozenset[str | None]
    """The digests of the subject's versions that do not have it."""


def open_groups(records: Records, unfiled: Iterable[Sighting] = ()) -> list[MistakeGroup]:
    """Groups the mistakes that no proposal addresses."""
    sightings = [*(_sighting(records, it) for it in records.unaddressed_mistakes), *unfiled]
    if not sightings:
        return []
    moves = _moves(records)
    fixes = list(_fixes(records, moves))
    return [_group(key, it, fixes) for key, it in _clustered(sightings, moves)]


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


def _group(key: str, members: list[Sighting], fixes: list[_Fix]) -> MistakeGroup:
    """Compares when each happened, because an old transcript may be read long after the fix."""
    later = ((fix, it) for fix in fixes if fix.subject == key for it in members if it.at > fix.at)
    alike = [(fix, it) for fix, it in later if it.signature.resembles(fix.signature)]
    recurs_after = next((fix.proposal for fix, it in alike if it.about.digest not in fix.lacking), None)
    return MistakeGroup(
        key, members, recurs_after, alike[0][0].proposal if alike and not recurs_after else None
    )


def _fixes(records: Records, moves: dict[str, str]) -> Iterator[_Fix]:
    """Newest first."""
    by_path = histories(records.changes.values())
    for change, accepted in reversed(records.decisions.standing.items()):
        if proposal := records.proposals.get(accepted.proposal):
            mistakes = filter(None, map(records.mistakes.get, proposal.mistakes))
            stated = Sighting(proposal.id, proposal.subject, None, proposal.failure, "")
            key, at = _key(stated.about, moves), records.changes[change].at
            lacking = _digests_before(by_path[accepted.path], change)
            for fixed in (stated, *(_sighting(records, it) for it in mistakes)):
                yield _Fix(proposal.id, key, fixed.signature, at, lacking)


def _digests_before(history: Mapping[str, Acceptance], change: str) -> frozenset[str | None]:
    earlier, pending = set[str](), list(history[change].parents)
    while pending:
        if (id := pending.pop()) in history and id not in earlier:
            earlier.add(id)
            pending += history[id].parents
    since = {it.digest for id, it in history.items() if id not in earlier}
    return frozenset({history[id].digest for id in earlier} - since - {None})


def _sighting(records: Records, mistake: MistakeFacts) -> Sighting:
    at = mistake.at or records.filed_at.get(mistake.id, "")
    return Sighting(mistake.id, mistake.subject, mistake.kind, mistake.failure, at)


def _moves(records: Records) -> dict[str, str]:
    changes = records.changes.values()
    arrivals = [it.path for change in changes for it in change.accepts if it.moved_from]
    return {earlier: path for path in arrivals for earlier in earlier_paths(changes, path)}


def _key(about: SubjectRef, moves: dict[str, str]) -> str:
    return moves.get(memory_key(about), memory_key(about))


def with_failed_tests(given: Mapping[str, Any], report: bytes, path: str) -> dict[str, Any]:
    """`given`, with the failure, evidence and regression test that the report supplies."""
    tests = failed_tests(report, path)
    if not tests:
        raise ApexError(
            f"{path} holds no failed test.", "Give the report of a run that failed, or use --failure."
        )
    first, shown = tests[0], tests[: limits.FAILED_TESTS]
    failure = f"{first.name} failed" + (f": {first.message}" if first.message else "")
    values = {"source": "test", "failure": failure + (f" (and {len(tests) - 1} more)" if tests[1:] else "")}
    if not given.get("no_regression_test"):
        values["regression_test"] = "\n".join(test.name for test in shown)
    stated = given.get("evidence") or []
    evidence = [*([stated] if isinstance(stated, str) else stated), *map(_as_evidence, shown)]
    return {**values, **given, "evidence": evidence}


def _as_evidence(test: FailedTest) -> str:
    # The end of a trace says what went wrong.
    cut = len(test.detail) > limits.TRACE_CHARACTERS
    detail = f"[…]\n{test.detail[-limits.TRACE_CHARACTERS :]}" if cut else test.detail
    return f"{test.name}: {test.message}\n{detail}".strip()
