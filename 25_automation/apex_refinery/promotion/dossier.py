"""All that a person is shown before deciding."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from apex_refinery.base.errors import ApexError, Refusal
from apex_refinery.base.redaction import redact
from apex_refinery.checks.inspection import Inspection, inspecting
from apex_refinery.checks.proof import Evidence
from apex_refinery.governance.listing import Row, rows_of
from apex_refinery.policy.capabilities import growth
from apex_refinery.promotion import matters
from apex_refinery.promotion.asks import (
    Ask,
    matter_of,
    opened,
    overrides_needed,
    proposal_in,
    require_fit_person,
    seal_of,
)
from apex_refinery.promotion.candidates import find_proposal
from apex_refinery.promotion.matters import Matter
from apex_refinery.store.facts import About, Raised
from apex_refinery.store.session import Notify
from apex_refinery.subjects.candidate import Candidate, changed_names, with_edit
from apex_refinery.subjects.edits import as_text, unified_diff
from apex_refinery.subjects.past import Past


class FileChange(NamedTuple):
    name: str
    before: str | None
    """None where the file is absent or binary. Secrets are redacted."""
    after: str | None
    diff: str


class Given(NamedTuple):
    id: str
    approver: str | None
    lapses: list[str]
    """Empty while the approval holds."""


class Dossier(NamedTuple):
    title: str
    subject: About
    """Its digest is the baseline's."""
    policy: str
    proposal: dict[str, Any] | None = None
    """The whole record."""
    status: str | None = None
    candidate: str | None = None
    files: tuple[FileChange, ...] = ()
    """Empty where no candidate can be built. The proposal's `edit.diff` still shows its edit."""
    evidence: tuple[Evidence, ...] = ()
    growth: tuple[str, ...] = ()
    manifests: tuple[Raised, ...] = ()
    cases: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    approvals: tuple[Given, ...] = ()
    needs_override: tuple[str, ...] = ()
    needs_signature: bool = False
    blocker: str | None = None
    """Why it cannot be approved by this person now."""
    remedy: str | None = None
    seal: str = ""
    """Passed back with a decision, it refuses one on anything but what was shown."""


def queue(folder: Path, notify: Notify) -> list[Row]:
    """Every proposal that Apex filed, with its status, newest first."""
    with inspecting(folder, notify) as inspection:
        return [row for row in rows_of(inspection, "proposal") if row["id"] in inspection.records.proposals]


def dossier(folder: Path, ask: Ask | str, notify: Notify) -> Dossier:
    ask = Ask(ask) if isinstance(ask, str) else ask
    with opened(folder, ask, notify) as inspection:
        id = proposal_in(inspection, ask)
        return (
            _of_proposal(inspection, id) if id else _of_matter(inspection, matter_of(inspection, ask, folder))
        )


def proposal_dossier(folder: Path, typed: str, notify: Notify) -> Dossier:
    """Where only a proposal will do."""
    with inspecting(folder, notify) as inspection:
        return _of_proposal(inspection, find_proposal(inspection, typed))


def _of_proposal(inspection: Inspection, id: str) -> Dossier:
    record = inspection.repository.read_record("proposal", id)
    try:
        shown = _of_matter(inspection, matters.of_proposal(inspection, id))
    except ApexError as error:
        policy = inspection.policies.of(record["subject"]["path"]).describe()
        shown = Dossier(id, record["subject"], policy, blocker=error.message, remedy=error.remedy)
        shown = _as_it_was_filed(inspection, record, shown)
    rejections = (it for it in inspection.records.decisions.rejections if it["target"] == id)
    shown = shown._replace(
        notes=(*shown.notes, *(f"Rejected by {it['approver']}: {it['reason']}" for it in rejections))
    )
    return shown._replace(proposal=record, status=inspection.status_of(inspection.records.proposals[id]))


def _as_it_was_filed(inspection: Inspection, record: dict[str, Any], shown: Dossier) -> Dossier:
    """What cannot be approved can still be read, on the text that it was written for."""
    about = record["subject"]
    with suppress(ApexError):
        if record["edit"] and (
            base := Past(inspection.inventory, about["kind"], about["path"]).find(about["digest"])
        ):
            before, after = base.content, with_edit(base.subject, base.content, record["edit"])
            return shown._replace(
                candidate=after.digest,
                files=_file_changes(before, after),
                evidence=tuple(inspection.proof.evidence(about["path"], about["digest"], after.digest)),
                growth=tuple(growth(base.subject.entry_name, before, after)),
            )
    return shown


def _of_matter(inspection: Inspection, matter: Matter) -> Dossier:
    binding, steps = matter.bindings[-1], matter.steps
    shown = Dossier(
        title=matter.title,
        subject=binding["subject"],
        policy=" and ".join(dict.fromkeys(it.describe() for it in matter.policies)),
        candidate=binding["candidate"],
        files=_file_changes(matter.before, matter.after),
        evidence=tuple(it for step in steps for it in step.evidence()),
        growth=tuple(binding["growth"]),
        manifests=tuple(binding["manifests"]),
        cases=tuple(matter.cases),
        notes=(
            *matter.notes,
            *(f"The link {it} no longer leads to it." for it in matter.bindings[0]["unlinks"]),
        ),
        approvals=tuple(
            Given(it["id"], it["approver"], step.lapses(it))
            for step in steps
            for it in step.approvals()
            if it["target"] or it["parents"] == step.parents
        ),
        needs_override=tuple(overrides_needed(matter)),
        needs_signature=any(it.allowed_signers for it in matter.policies),
        seal=seal_of(matter),
    )
    try:
        require_fit_person(inspection, matter)
    except Refusal as refusal:
        return shown._replace(blocker=refusal.message, remedy=refusal.remedy)
    return shown


def _file_changes(before: Candidate, after: Candidate) -> tuple[FileChange, ...]:
    return tuple(
        _file_change(it, before.files.get(it), after.files.get(it)) for it in changed_names(before, after)
    )


def _file_change(name: str, old: bytes | None, new: bytes | None) -> FileChange:
    before, after = (None if data is None else as_text(data)[0] for data in (old, new))
    return FileChange(
        name, before and redact(before), after and redact(after), "".join(unified_diff(name, old, new))
    )
