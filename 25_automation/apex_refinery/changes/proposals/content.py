"""What a proposal says, before it has an id."""

import hashlib
import json

from apex_refinery.changes.proposals.drafts import missing_from
from apex_refinery.changes.proposals.request import ProposalRequest
from apex_refinery.common.structs import Struct
from apex_refinery.repository.record_types import Edit, MistakeRecord, ProposalRecord, SubjectRef

_SINGLE = ("failure", "root_cause", "patch_summary", "regression_test", "no_regression_test", "edit")
_NOT_STATED = "not stated"
_LISTS = ("evidence", "verification", "mistakes")


class ProposalContent(Struct):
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

    @classmethod
    def of(cls, request: ProposalRequest, subject: SubjectRef, edit: Edit | None = None) -> "ProposalContent":
        return cls(
            subject=subject,
            source=request.source or "",
            failure=request.failure or "",
            evidence=list(dict.fromkeys(request.evidence)),
            root_cause=request.root_cause,
            patch_summary=request.patch_summary,
            regression_test=request.regression_test,
            no_regression_test=request.no_regression_test,
            verification=list(request.verify),
            edit=edit,
            mistakes=list(request.mistakes),
            supersedes=request.supersedes,
            adrs=list(request.adrs),
        )

    @property
    def missing(self) -> list[str]:
        return self.as_record().missing

    def as_record(self) -> ProposalRecord:
        record = ProposalRecord(**self.replace(source=self.source or "mistake").as_dict())
        return record.replace(missing=missing_from(record))

    def fingerprint(self, requested_id: str | None) -> str:
        document = self.as_record().as_document()
        said = {name: document[name] for name in (*self.__struct_fields__, "missing")}
        return hashlib.sha256(json.dumps([said, requested_id], sort_keys=True).encode()).hexdigest()

    def building_on(self, earlier: ProposalRecord | MistakeRecord) -> "ProposalContent":
        """Take what was left out from an earlier proposal or a mistake. Evidence adds up."""
        names = {*_SINGLE, "source", "verification"}
        if self.regression_test or self.no_regression_test:
            names -= {"regression_test", "no_regression_test"}
        if earlier.subject.digest != self.subject.digest:
            names.remove("edit")
        left_out = (name for name in names if not getattr(self, name))
        taken = {name: it for name in left_out if (it := getattr(earlier, name, None))}
        for name in ("evidence", "mistakes"):
            taken[name] = list(dict.fromkeys([*getattr(earlier, name, ()), *getattr(self, name)]))
        return self.replace(**taken)

    def with_gaps_marked(self) -> "ProposalContent":
        """`apex prove` asks only for a reason, so what it left out must not block a restatement."""
        gaps = {name: [_NOT_STATED] if name in _LISTS else _NOT_STATED for name in self.missing}
        if "regression_test" in gaps:
            gaps["no_regression_test"] = gaps.pop("regression_test")
        return self.replace(**gaps)

    def completes(self, draft: ProposalRecord) -> bool:
        """Whether this says all that `draft` does, and fills one of its gaps."""
        return (
            all(getattr(draft, name) in (None, getattr(self, name)) for name in _SINGLE)
            and all(set(getattr(draft, name)) <= set(getattr(self, name)) for name in _LISTS)
            and len(self.missing) < len(draft.missing)
        )
