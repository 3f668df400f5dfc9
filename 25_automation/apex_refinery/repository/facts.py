"""What views and gates use of each record and document.

It is cached, so long texts are cut and bulky fields left out. `Repository.read_record` gives a whole record.
"""

from typing import Any

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.repository.experiment_record import ExperimentRecord
from apex_refinery.repository.record_types import (
    Approval,
    CaptureRef,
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

_REQUIRED_TEXTS = {"summary", "failure", "title", "hypothesis", "reason"}
_OPTIONAL_TEXTS = {
    *("root_cause", "patch_summary", "regression_test", "override_reason"),
    *("what", "why", "where", "learned"),
}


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


class KindTypes(Struct):
    record: type[StoredRecord]
    facts: type[Struct]


TYPES = {
    types.record.KIND: types
    for types in (
        KindTypes(ChangeRecord, ChangeRecord),
        KindTypes(EvidencePacket, PacketFacts),
        KindTypes(ProposalRecord, ProposalFacts),
        KindTypes(MistakeRecord, MistakeFacts),
        KindTypes(LessonRecord, LessonRecord),
        KindTypes(CaseRecord, CaseFacts),
        KindTypes(ExperimentRecord, ExperimentFacts),
        KindTypes(SelectionRecord, SelectionRecord),
        KindTypes(ReviewRecord, ReviewFacts),
        KindTypes(Approval, Approval),
    )
}


def short(text: str | None) -> str | None:
    return one_line(text, limits.REMEMBERED_CHARACTERS) if text else None


def facts_of(record: StoredRecord) -> Struct:
    """A fact is the record's field of the same name, cut if it is a text, unless `_derived` gives it."""
    if isinstance(record, Approval):
        return record  # Whole, because its signature covers it.
    facts, fields = TYPES[record.KIND].facts, record.as_dict() | _derived(record)
    fields |= {name: short(fields[name]) or "" for name in fields.keys() & _REQUIRED_TEXTS}
    fields |= {name: short(fields[name]) for name in fields.keys() & _OPTIONAL_TEXTS}
    return facts(**{name: fields[name] for name in facts.__struct_fields__})


def _derived(record: StoredRecord) -> dict[str, Any]:
    match record:
        case ChangeRecord():
            return {"laid": {}, "patches": []}
        case EvidencePacket(files=files):
            return {"files": {file.path: file.sha256 for file in files}}
        case ProposalRecord(edit=edit):
            return {"edited_digest": edit.digest if edit else None}
        case MistakeRecord(capture=CaptureRef() as capture):
            return {"capture": capture.id, "kind": capture.kind, "at": capture.at}
        case MistakeRecord():
            return {"capture": None, "kind": None, "at": None}
        case CaseRecord(case=case):
            return {"name": case["id"], "role": case["role"]}
        case ExperimentRecord(variants=variants, cases=cases):
            return {
                "proposals": [variant.proposal for variant in variants.values() if variant.proposal],
                "digests": [variant.digest for variant in variants.values()],
                "held_out": [case.held_out for case in cases if case.held_out],
            }
        case ReviewRecord(ratings=ratings):
            return {"ratings": len(ratings)}
    return {}
