"""The few fields of each record that views and gates use. They are cached, so they stay small."""

from typing import Any, NotRequired, TypedDict, cast

from apex_refinery.common import limits
from apex_refinery.common.text import one_line


class SubjectRef(TypedDict):
    """What a proposal or a mistake concerns: a subject, the repository or a slice."""

    kind: str
    name: str
    path: str | None
    digest: str | None


class RecordRef(TypedDict):
    kind: str
    id: str
    path: str


class Acceptance(TypedDict):
    """A subject's digest as a change accepted it. No digest means that the subject is gone."""

    path: str
    name: str
    kind: str
    digest: str | None
    parents: NotRequired[list[str]]
    gaps: NotRequired[list[str]]
    moved_from: NotRequired[str]
    links: NotRequired[list[str]]
    lint_errors: NotRequired[list[str]]
    approval: NotRequired[str]
    proposal: NotRequired[str]
    cases: NotRequired[list[str]]
    lines: NotRequired[dict[str, list[list[int]]]]
    undoes: NotRequired[list[str]]


class RedactedFile(TypedDict):
    path: str
    before: str
    after: str


class ChangeFacts(TypedDict):
    id: str
    action: str
    at: str
    author: str | None
    subject: str | None
    summary: str
    records: list[RecordRef]
    accepts: list[Acceptance]
    adopts: list[str]
    rests_on: NotRequired[list[str]]
    override: NotRequired[bool]
    idempotency_key: NotRequired[str]
    redacts: NotRequired[list[RedactedFile]]
    redacts_rows: NotRequired[list[str]]
    rejected_directives: NotRequired[list[dict[str, str]]]


class ProposalFacts(TypedDict):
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


class MistakeFacts(TypedDict):
    id: str
    subject: SubjectRef
    failure: str
    capture: str | None
    kind: str | None
    at: str | None


class LessonFacts(TypedDict):
    id: str
    subject: SubjectRef
    title: str
    what: str | None
    why: str | None
    where: str | None
    learned: str | None


class CaseFacts(TypedDict):
    id: str
    subject: SubjectRef
    name: str
    role: str
    proposal: str | None
    supersedes: str | None


class ExperimentFacts(TypedDict):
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


class SelectionFacts(TypedDict):
    id: str
    subject: SubjectRef
    experiment: str
    variant: str
    reason: str
    override_reason: str | None
    proposal: str | None


class ReviewFacts(TypedDict):
    id: str
    subject: SubjectRef
    experiment: str
    reviewer: str | None
    ratings: int


class Citation(TypedDict):
    """An experiment as an approval cites it."""

    id: str
    digest: str
    variant: str
    verdict: str


class ManifestVersion(TypedDict):
    """A plugin's version in one manifest."""

    path: str
    before: str
    after: str


class Approval(TypedDict):
    """The whole record, because its signature covers it. A rejection has the same shape."""

    id: str
    subject: SubjectRef
    decision: str
    covers: str
    target: str | None
    candidate: str | None
    parents: list[str]
    after: list[str]
    unlinks: list[str]
    evidence: list[Citation]
    cases: list[str]
    growth: list[str]
    manifests: list[ManifestVersion]
    waives: list[str]
    overrules: list[str]
    method: str
    approver: str | None
    reason: str | None
    override_reason: str | None
    signature: str | None


class PacketFacts(TypedDict):
    id: str
    change: str
    files: dict[str, str]


def of_change(record: dict[str, Any]) -> ChangeFacts:
    change = ChangeFacts(
        id=record["id"],
        action=record["action"],
        at=record["at"],
        author=record["author"],
        subject=record.get("subject"),
        summary=one_line(record["summary"], limits.REMEMBERED_CHARACTERS),
        records=record["records"],
        accepts=record.get("accepts", []),
        adopts=record.get("adopts", []),
    )
    return cast(
        ChangeFacts, change | {key: record[key] for key in ChangeFacts.__optional_keys__ if key in record}
    )


def of_proposal(record: dict[str, Any]) -> ProposalFacts:
    return ProposalFacts(
        id=record["id"],
        subject=record["subject"],
        fingerprint=record["fingerprint"],
        failure=one_line(record["failure"], limits.REMEMBERED_CHARACTERS),
        root_cause=short(record["root_cause"]),
        patch_summary=short(record["patch_summary"]),
        regression_test=short(record["regression_test"]),
        missing=record["missing"],
        edited_digest=record["edit"]["digest"] if record["edit"] else None,
        supersedes=record["supersedes"],
        mistakes=record["mistakes"],
        adrs=record["adrs"],
    )


def of_mistake(record: dict[str, Any]) -> MistakeFacts:
    captured = record.get("capture", {})
    return MistakeFacts(
        id=record["id"],
        subject=record["subject"],
        failure=one_line(record["failure"], limits.REMEMBERED_CHARACTERS),
        capture=captured.get("id"),
        kind=captured.get("kind"),
        at=captured.get("at"),
    )


def of_lesson(record: dict[str, Any]) -> LessonFacts:
    texts = {key: short(record[key]) for key in ("title", "what", "why", "where", "learned")}
    return cast(LessonFacts, {"id": record["id"], "subject": record["subject"], **texts})


def of_case(record: dict[str, Any]) -> CaseFacts:
    return CaseFacts(
        id=record["id"],
        subject=record["subject"],
        name=record["case"]["id"],
        role=record["case"]["role"],
        proposal=record["proposal"],
        supersedes=record["supersedes"],
    )


def of_experiment(record: dict[str, Any]) -> ExperimentFacts:
    return ExperimentFacts(
        id=record["id"],
        subject=record["subject"],
        hypothesis=one_line(record["hypothesis"], limits.REMEMBERED_CHARACTERS),
        verdict=record["verdict"],
        winner=record["winner"],
        proposals=[variant["proposal"] for variant in record["variants"].values() if variant["proposal"]],
        digests=[variant["digest"] for variant in record["variants"].values()],
        held_out=[case["held_out"] for case in record["cases"] if case["held_out"]],
        fingerprint=record["fingerprint"],
        idempotency_key=record["idempotency_key"],
    )


def of_selection(record: dict[str, Any]) -> SelectionFacts:
    return SelectionFacts(
        id=record["id"],
        subject=record["subject"],
        experiment=record["experiment"],
        variant=record["variant"],
        reason=one_line(record["reason"], limits.REMEMBERED_CHARACTERS),
        override_reason=short(record["override_reason"]),
        proposal=record["proposal"],
    )


def of_review(record: dict[str, Any]) -> ReviewFacts:
    return ReviewFacts(
        id=record["id"],
        subject=record["subject"],
        experiment=record["experiment"],
        reviewer=record["reviewer"],
        ratings=len(record["ratings"]),
    )


def of_approval(record: dict[str, Any]) -> Approval:
    return cast(Approval, {key: record[key] for key in Approval.__annotations__})


def of_packet(record: dict[str, Any]) -> PacketFacts:
    files = {file["path"]: file["sha256"] for file in record["files"]}
    return PacketFacts(id=record["id"], change=record["change"], files=files)


OF_RECORD = {
    "change": of_change,
    "proposal": of_proposal,
    "mistake": of_mistake,
    "lesson": of_lesson,
    "case": of_case,
    "experiment": of_experiment,
    "selection": of_selection,
    "review": of_review,
    "approval": of_approval,
    "evidence_packet": of_packet,
}


def short(text: str | None) -> str | None:
    return one_line(text, limits.REMEMBERED_CHARACTERS) if text else None
