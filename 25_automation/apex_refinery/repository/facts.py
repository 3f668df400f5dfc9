"""What views and gates use of each record. It is cached, so long texts are cut and bulky fields left out.

A kind with no class here keeps its record's class. `Repository.read_record` gives the whole record.
"""

from collections.abc import Callable
from typing import Any

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.repository.experiment_record import ExperimentRecord
from apex_refinery.repository.record_types import (
    Approval,
    CaseRecord,
    ChangeRecord,
    EvidencePacket,
    LessonRecord,
    MistakeRecord,
    ProposalRecord,
    ReviewRecord,
    SelectionRecord,
    StoredRecord,
    SubjectRef,
)


class PacketFacts(Struct):
    id: str
    change: str
    files: dict[str, str]


class ProposalFacts(Struct):
    id: str
    subject: SubjectRef
    fingerprint: str
    failure: str
    root_cause: str | None
    patch_summary: str | None
    regression_test: str | None
    missing: list[str]
    edited_digest: str | None
    supersedes: str | None
    mistakes: list[str]
    adrs: list[str]


class MistakeFacts(Struct):
    id: str
    subject: SubjectRef
    failure: str
    capture: str | None = None
    kind: str | None = None
    at: str | None = None


class CaseFacts(Struct):
    id: str
    subject: SubjectRef
    name: str
    role: str
    proposal: str | None
    supersedes: str | None


class ExperimentFacts(Struct):
    id: str
    subject: SubjectRef
    hypothesis: str
    verdict: str
    winner: str | None
    proposals: list[str]
    digests: list[str | None]
    """Of each variant."""
    held_out: list[str]
    fingerprint: str
    idempotency_key: str | None


class ReviewFacts(Struct):
    id: str
    subject: SubjectRef
    experiment: str
    reviewer: str | None
    ratings: int


def short(text: str | None) -> str | None:
    return _cut(text) if text else None


def _cut(text: str) -> str:
    return one_line(text, limits.REMEMBERED_CHARACTERS)


def _of_change(record: ChangeRecord) -> ChangeRecord:
    return record.replace(summary=_cut(record.summary), laid={}, patches=[])


def _of_packet(record: EvidencePacket) -> PacketFacts:
    return PacketFacts(record.id, record.change, {file.path: file.sha256 for file in record.files})


def _of_proposal(record: ProposalRecord) -> ProposalFacts:
    return ProposalFacts(
        id=record.id,
        subject=record.subject,
        fingerprint=record.fingerprint,
        failure=_cut(record.failure),
        root_cause=short(record.root_cause),
        patch_summary=short(record.patch_summary),
        regression_test=short(record.regression_test),
        missing=record.missing,
        edited_digest=record.edit.digest if record.edit else None,
        supersedes=record.supersedes,
        mistakes=record.mistakes,
        adrs=record.adrs,
    )


def _of_mistake(record: MistakeRecord) -> MistakeFacts:
    facts, capture = MistakeFacts(record.id, record.subject, _cut(record.failure)), record.capture
    return facts.replace(capture=capture.id, kind=capture.kind, at=capture.at) if capture else facts


def _of_lesson(record: LessonRecord) -> LessonRecord:
    texts = {name: short(getattr(record, name)) for name in ("what", "why", "where", "learned")}
    return record.replace(title=_cut(record.title), **texts)


def _of_case(it: CaseRecord) -> CaseFacts:
    return CaseFacts(it.id, it.subject, it.case["id"], it.case["role"], it.proposal, it.supersedes)


def _of_experiment(record: ExperimentRecord) -> ExperimentFacts:
    return ExperimentFacts(
        id=record.id,
        subject=record.subject,
        hypothesis=_cut(record.hypothesis),
        verdict=record.verdict,
        winner=record.winner,
        proposals=[variant.proposal for variant in record.variants.values() if variant.proposal],
        digests=[variant.digest for variant in record.variants.values()],
        held_out=[case.held_out for case in record.cases if case.held_out],
        fingerprint=record.fingerprint,
        idempotency_key=record.idempotency_key,
    )


def _of_selection(record: SelectionRecord) -> SelectionRecord:
    return record.replace(reason=_cut(record.reason), override_reason=short(record.override_reason))


def _of_review(record: ReviewRecord) -> ReviewFacts:
    return ReviewFacts(record.id, record.subject, record.experiment, record.reviewer, len(record.ratings))


class KindTypes(Struct):
    record: type[StoredRecord]
    facts: type[Struct]
    facts_of: Callable[[Any], Struct]


TYPES = {
    types.record.KIND: types
    for types in (
        KindTypes(ChangeRecord, ChangeRecord, _of_change),
        KindTypes(EvidencePacket, PacketFacts, _of_packet),
        KindTypes(ProposalRecord, ProposalFacts, _of_proposal),
        KindTypes(MistakeRecord, MistakeFacts, _of_mistake),
        KindTypes(LessonRecord, LessonRecord, _of_lesson),
        KindTypes(CaseRecord, CaseFacts, _of_case),
        KindTypes(ExperimentRecord, ExperimentFacts, _of_experiment),
        KindTypes(SelectionRecord, SelectionRecord, _of_selection),
        KindTypes(ReviewRecord, ReviewFacts, _of_review),
        KindTypes(Approval, Approval, lambda record: record),  # Whole, because its signature covers it.
    )
}
