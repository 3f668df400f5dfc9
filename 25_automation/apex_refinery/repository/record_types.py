"""Each kind of record as a typed value, for writing and for reading. Experiments have their own module.

The JSON Schemas in `26_schemas/records` are the stored contract, and a test holds these classes to them.
Fields are written in the order given here, and ids hash the written text, so do not reorder them.
"""

from typing import Any, ClassVar, Literal, Self

import msgspec
from msgspec import UNSET, UnsetType

from apex_refinery.common.formats import SCHEMA_VERSION
from apex_refinery.common.structs import Struct
from apex_refinery.engine.graders.human import Rating


class StoredRecord(Struct, kw_only=True):
    KIND: ClassVar[str]
    """Its row in the catalog."""
    schema_version: int = SCHEMA_VERSION
    id: str = ""
    """Empty until the record is named."""

    @classmethod
    def from_document(cls, document: object) -> Self:
        """From a document that fits the schema. Keys that a repository has added are left out."""
        return msgspec.convert(document, cls, strict=False)  # To JSON Schema, 1.0 is an integer.

    def as_document(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))


class SubjectRef(Struct):
    """What a record is about: a subject, the repository or a slice."""

    kind: str
    name: str
    path: str | None = None
    digest: str | None = None


class RecordRef(Struct):
    kind: str
    id: str
    path: str


ATTACHED = "attached"
"""The kind of a file that is governed because an agent loads it with a skill."""


class Acceptance(Struct, omit_defaults=True):
    """A subject's digest as a change accepted it. No digest means that the subject is gone."""

    path: str
    name: str
    kind: str
    digest: str | None
    links: list[str] = []
    parents: list[str] = []
    gaps: list[str] = []
    moved_from: str = ""
    proposal: str = ""
    lines: dict[str, list[list[int]]] | None = None
    cases: list[str] = []
    undoes: list[str] | None = None
    lint_errors: list[str] = []
    approval: str = ""
    verdict: str = ""
    """For a direct edit: what experiments had found of these bytes, if any had."""
    since: str = ""
    """The earlier acceptance that it was tried against, where that is not its only parent."""


class WidgetPatch(Struct):
    at: str
    before: str
    after: str


class RejectedDirective(Struct):
    text: str
    reason: str
    basis: str
    """A hash of all that the directive was tried with. An empty one binds no later run."""


class RedactedFile(Struct):
    path: str
    before: str
    after: str


class ChangeRecord(StoredRecord):
    KIND = "change"
    action: str
    at: str
    author: str | None
    summary: str
    records: list[RecordRef]
    subject: str | None = None
    accepts: list[Acceptance] = []
    adopts: list[str] = []
    laid: dict[str, str] = {}
    rests_on: list[str] | None = None
    override: bool = False
    idempotency_key: str | None = None
    patches: list[WidgetPatch] = []
    rejected_directives: list[RejectedDirective] = []
    redacts: list[RedactedFile] = []
    redacts_rows: list[str] = []
    proves: list[SubjectRef] = []
    """The moves, deletions and attached files that `apex prove` filed a reason for."""


class HashedFile(Struct):
    path: str
    sha256: str


class GateOutcome(Struct):
    name: str
    outcome: Literal["pass", "warn", "fail"]
    errors: int
    warnings: int


class ContextRef(Struct):
    id: str
    persona: str


class EvidencePacket(StoredRecord):
    KIND = "evidence_packet"
    change: str
    at: str
    tool: str
    files: list[HashedFile]
    checks: list[GateOutcome]
    context: ContextRef | None = None


class Hunk(Struct):
    line: int
    removes: int
    inserts: str


class FileEdit(Struct, omit_defaults=True):
    path: str
    change: Literal["add", "modify", "delete"]
    hunks: list[Hunk] | None = None
    encoding: str | None = None
    """None for UTF-8."""
    base64: str | None = None
    executable: bool = False


class Edit(Struct, omit_defaults=True):
    source: str
    digest: str
    diff: str
    files: list[FileEdit]
    reason: str | None = None


class ProposalRecord(StoredRecord):
    KIND = "proposal"
    subject: SubjectRef
    source: str
    failure: str
    evidence: list[str] = []
    root_cause: str | None = None
    patch_summary: str | None = None
    regression_test: str | None = None
    no_regression_test: str | None = None
    verification: list[str] = []
    edit: Edit | None = None
    mistakes: list[str] = []
    supersedes: str | None = None
    adrs: list[str] = []
    missing: list[str] = []
    fingerprint: str = ""
    note: str = ""
    """The template words it."""


class CaptureRef(Struct):
    id: str
    kind: str
    place: str
    at: str | None
    prompt: str | None


class MistakeRecord(StoredRecord):
    KIND = "mistake"
    subject: SubjectRef
    source: str
    failure: str
    evidence: list[str]
    capture: CaptureRef | UnsetType = UNSET


class LessonRecord(StoredRecord):
    KIND = "lesson"
    subject: SubjectRef
    title: str
    what: str | None
    why: str | None
    where: str | None
    learned: str | None


class CaseRecord(StoredRecord):
    KIND = "case"
    subject: SubjectRef
    proposal: str | None
    supersedes: str | None
    case: dict[str, Any]
    """In the engine's stored form, which `Case.from_json` reads."""


class SelectionRecord(StoredRecord):
    KIND = "selection"
    subject: SubjectRef
    experiment: str
    variant: str
    digest: str | None
    reason: str
    override_reason: str | None
    proposal: str | None


class ReviewRecord(StoredRecord):
    KIND = "review"
    subject: SubjectRef
    experiment: str
    reviewer: str | None
    blind: bool
    relayed_by: str | None
    ratings: list[Rating]


class Citation(Struct):
    """An experiment as an approval cites it."""

    id: str
    digest: str
    variant: str
    verdict: str


class ManifestVersion(Struct):
    """A plugin's version in one manifest."""

    path: str
    before: str
    after: str


class Approval(StoredRecord):
    """A rejection has the same shape."""

    KIND = "approval"
    subject: SubjectRef
    covers: str
    target: str | None
    candidate: str | None = None
    decision: Literal["approved", "rejected"] = "approved"
    parents: list[str] = []
    after: list[str] = []
    unlinks: list[str] = []
    evidence: list[Citation] = []
    cases: list[str] = []
    growth: list[str] = []
    manifests: list[ManifestVersion] = []
    waives: list[str] = []
    overrules: list[str] = []
    method: Literal["person", "host"] = "person"
    approver: str | None = None
    reason: str | None = None
    override_reason: str | None = None
    signature: str | None = None
