"""What a proposal says, before it has an id."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from apex_refinery.changes.proposals.drafts import missing_from
from apex_refinery.changes.proposals.request import ProposalRequest
from apex_refinery.repository.facts import SubjectRef
from apex_refinery.repository.subjects.edits import Edit

_SINGLE = ("failure", "root_cause", "patch_summary", "regression_test", "no_regression_test", "edit")
_LISTS = ("evidence", "verification", "mistakes")


@dataclass(frozen=True)
class ProposalContent:
    subject: SubjectRef
    source: str
    failure: str
    evidence: list[str] = field(default_factory=list)
    root_cause: str | None = None
    patch_summary: str | None = None
    regression_test: str | None = None
    no_regression_test: str | None = None
    verification: list[str] = field(default_factory=list)
    edit: Edit | None = None
    mistakes: list[str] = field(default_factory=list)
    supersedes: str | None = None
    adrs: list[str] = field(default_factory=list)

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
        return missing_from(vars(self))

    def values(self) -> dict[str, Any]:
        """For the templates."""
        return {**asdict(self), "source": self.source or "mistake", "missing": self.missing}

    def fingerprint(self, requested_id: str | None) -> str:
        return hashlib.sha256(json.dumps([self.values(), requested_id], sort_keys=True).encode()).hexdigest()

    def building_on(self, earlier: Mapping[str, Any]) -> "ProposalContent":
        """Take what was left out from an earlier proposal or a mistake. Evidence adds up."""
        has_test = self.regression_test or self.no_regression_test
        fits_edit = earlier["subject"]["digest"] == self.subject["digest"]
        passed_over = {
            *(("regression_test", "no_regression_test") if has_test else ()),
            "" if fits_edit else "edit",
        }
        names = {*_SINGLE, "source", "verification"} - passed_over
        taken = {name: earlier[name] for name in names if earlier.get(name) and not getattr(self, name)}
        for name in ("evidence", "mistakes"):
            taken[name] = list(dict.fromkeys([*earlier.get(name, []), *getattr(self, name)]))
        return replace(self, **taken)

    def completes(self, draft: Mapping[str, Any]) -> bool:
        """Whether this says all that `draft` does, and fills one of its gaps."""
        return (
            all(draft[name] in (None, getattr(self, name)) for name in _SINGLE)
            and all(set(draft[name]) <= set(getattr(self, name)) for name in _LISTS)
            and len(self.missing) < len(draft["missing"])
        )
