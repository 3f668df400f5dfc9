"""The few fields of each record that views and gates use. They are cached, so they stay small."""

import re
from typing import Any, NotRequired, TypedDict, cast

from apex_refinery.base import limits
from apex_refinery.base.text import one_line


class About(TypedDict):
    """What a proposal or a mistake concerns: a subject, the repository or a slice."""

    kind: str
    name: str
    path: str | None
    digest: str | None


class Added(TypedDict):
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


class Redacted(TypedDict):
    path: str
    before: str
    after: str


class Change(TypedDict):
    id: str
    action: str
    at: str
    author: str | None
    subject: str | None
    summary: str
    records: list[Added]
    accepts: list[Acceptance]
    adopts: list[str]
    rests_on: NotRequired[list[str]]
    override: NotRequired[bool]
    idempotency_key: NotRequired[str]
    redacts: NotRequired[list[Redacted]]
    redacts_rows: NotRequired[list[str]]
    rejected_directives: NotRequired[list[dict[str, str]]]


class Proposal(TypedDict):
    id: str
    subject: About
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


class Mistake(TypedDict):
    id: str
    subject: About
    failure: str
    capture: str | None
    kind: str | None
    at: str | None


class Lesson(TypedDict):
    id: str
    subject: About
    title: str
    what: str | None
    why: str | None
    where: str | None
    learned: str | None


class Case(TypedDict):
    id: str
    subject: About
    name: str
    role: str
    proposal: str | None
    supersedes: str | None


class Experiment(TypedDict):
    id: str
    subject: About
    hypothesis: str
    verdict: str
    winner: str | None
    proposals: list[str]
    digests: list[str | None]
    """Of each variant."""
    held_out: list[str]
    fingerprint: str
    idempotency_key: str | None


class Selection(TypedDict):
    id: str
    subject: About
    experiment: str
    variant: str
    reason: str
    override_reason: str | None
    proposal: str | None


class Review(TypedDict):
    id: str
    subject: About
    experiment: str
    reviewer: str | None
    ratings: int


class Cited(TypedDict):
    """An experiment as an approval cites it."""

    id: str
    digest: str
    variant: str
    verdict: str


class Raised(TypedDict):
    """A plugin's version in one manifest."""

    path: str
    before: str
    after: str


class Approval(TypedDict):
    """The whole record, because its signature covers it. A rejection has the same shape."""

    id: str
    subject: About
    decision: str
    covers: str
    target: str | None
    candidate: str | None
    parents: list[str]
    after: list[str]
    unlinks: list[str]
    evidence: list[Cited]
    cases: list[str]
    growth: list[str]
    manifests: list[Raised]
    waives: list[str]
    overrules: list[str]
    method: str
    approver: str | None
    reason: str | None
    override_reason: str | None
    signature: str | None


class Packet(TypedDict):
    id: str
    change: str
    files: dict[str, str]


class Document(TypedDict):
    """A file that people write, or a hand-kept record."""

    id: str
    title: str
    status: str | None
    skill: str | None
    supersedes: list[str]


def of_change(record: dict[str, Any]) -> Change:
    change = Change(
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
    return cast(Change, change | {key: record[key] for key in Change.__optional_keys__ if key in record})


def of_proposal(record: dict[str, Any]) -> Proposal:
    return Proposal(
        id=record["id"],
        subject=record["subject"],
        fingerprint=record["fingerprint"],
        failure=one_line(record["failure"], limits.REMEMBERED_CHARACTERS),
        root_cause=_short(record["root_cause"]),
        patch_summary=_short(record["patch_summary"]),
        regression_test=_short(record["regression_test"]),
        missing=record["missing"],
        edited_digest=record["edit"]["digest"] if record["edit"] else None,
        supersedes=record["supersedes"],
        mistakes=record["mistakes"],
        adrs=record["adrs"],
    )


def of_mistake(record: dict[str, Any]) -> Mistake:
    captured = record.get("capture", {})
    return Mistake(
        id=record["id"],
        subject=record["subject"],
        failure=one_line(record["failure"], limits.REMEMBERED_CHARACTERS),
        capture=captured.get("id"),
        kind=captured.get("kind"),
        at=captured.get("at"),
    )


def of_lesson(record: dict[str, Any]) -> Lesson:
    texts = {key: _short(record[key]) for key in ("title", "what", "why", "where", "learned")}
    return cast(Lesson, {"id": record["id"], "subject": record["subject"], **texts})


def of_case(record: dict[str, Any]) -> Case:
    return Case(
        id=record["id"],
        subject=record["subject"],
        name=record["case"]["id"],
        role=record["case"]["role"],
        proposal=record["proposal"],
        supersedes=record["supersedes"],
    )


def of_experiment(record: dict[str, Any]) -> Experiment:
    return Experiment(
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


def of_selection(record: dict[str, Any]) -> Selection:
    return Selection(
        id=record["id"],
        subject=record["subject"],
        experiment=record["experiment"],
        variant=record["variant"],
        reason=one_line(record["reason"], limits.REMEMBERED_CHARACTERS),
        override_reason=_short(record["override_reason"]),
        proposal=record["proposal"],
    )


def of_review(record: dict[str, Any]) -> Review:
    return Review(
        id=record["id"],
        subject=record["subject"],
        experiment=record["experiment"],
        reviewer=record["reviewer"],
        ratings=len(record["ratings"]),
    )


def of_approval(record: dict[str, Any]) -> Approval:
    return cast(Approval, {key: record[key] for key in Approval.__annotations__})


def of_packet(record: dict[str, Any]) -> Packet:
    files = {file["path"]: file["sha256"] for file in record["files"]}
    return Packet(id=record["id"], change=record["change"], files=files)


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


def of_document(stem: str, fields: object, text: str = "") -> Document:
    """From the document's YAML or front matter, and for Markdown also its text."""
    from apex_refinery.base.redaction import redact

    def first(*keys: str) -> str | None:
        values = (fields.get(key) for key in keys) if isinstance(fields, dict) else ()
        return next((_short(redact(str(value))) for value in values if isinstance(value, str | int)), None)

    numbered = re.match(r"(?i)ADR-\d+", stem)
    heading = re.search(r"(?m)^# +(.+)", text)
    return Document(
        id=first("id", "evidence_packet_id", "slice_id")
        or (numbered[0].upper() if numbered else one_line(stem)),
        title=first("title", "name", "description", "proposal", "summary")
        or (one_line(redact(heading[1]), limits.REMEMBERED_CHARACTERS) if heading else ""),
        status=(first("status") or _stated_status(text) or "").lower() or None,
        skill=first("skill_id", "skill"),
        supersedes=re.findall(r"(?m)(?:^\W{0,8}|[.;] )Supersedes\W{1,8}(ADR-\d+)", text),
    )


def _stated_status(text: str) -> str | None:
    """The state under a `Status` heading, or after `Status:`."""
    stated = re.search(r"(?im)^(?:#+ *status *:? *$|[-*#_ ]{0,8}status[*_]{0,2} *:)([^#]{0,400})", text)
    if stated is None:
        return None
    if re.search(r"(?i)\bsuperseded by\W{0,4}(ADR|\d)", stated[1]):
        return "superseded"
    word = re.search(r"[^\W\d_]+", stated[1])
    return word[0] if word else None


def is_active(adr: Document) -> bool:
    return (adr["status"] or "").partition(" ")[0] in ("accepted", "active", "approved", "adopted")


def _short(text: str | None) -> str | None:
    return one_line(text, limits.REMEMBERED_CHARACTERS) if text else None
