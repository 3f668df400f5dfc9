"""All that a person is shown before deciding."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from apex_refinery.base.errors import ApexError, Refusal
from apex_refinery.base.redaction import redact
from apex_refinery.checks.inspection import Inspection, inspecting
from apex_refinery.checks.proof import Evidence
from apex_refinery.governance.listing import Row, rows_of
from apex_refinery.policy.approvers import objections_to_person
from apex_refinery.policy.capabilities import growth
from apex_refinery.promotion import matters
from apex_refinery.promotion.candidates import find_proposal
from apex_refinery.promotion.matters import Matter
from apex_refinery.store import layout
from apex_refinery.store.facts import About, Raised
from apex_refinery.store.repository import Repository
from apex_refinery.store.session import Notify, settled_worktree
from apex_refinery.subjects.candidate import Candidate, changed_names, with_edit
from apex_refinery.subjects.edits import as_text, unified_diff
from apex_refinery.subjects.naming import exactly_named
from apex_refinery.subjects.past import Past


class Ask(NamedTuple):
    what: str
    """A proposal; a skill, for its direct edit; `apex.yaml`; or with `covers`, a case or a change."""
    covers: Literal["rollback", "retirement", "removal"] | None = None
    base: str | None = None
    """For `apex.yaml`: the rules that it is compared with."""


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


@contextmanager
def opened(folder: Path, ask: Ask, notify: Notify, *, to_write: bool = False) -> Iterator[Inspection]:
    base = (ask.base or _default_base(folder, notify)) if _is_about_rules(ask) else None
    with inspecting(folder, notify, base=base, to_write=to_write) as inspection:
        inspection.records.require_readable()
        yield inspection


def proposal_in(inspection: Inspection, ask: Ask) -> str | None:
    """The proposal whose promotion is asked about, if that is what is."""
    if ask.covers or _is_about_rules(ask):
        return None
    if ask.what in inspection.records.proposals or ask.what.startswith("PROP-"):
        return find_proposal(inspection, ask.what)
    is_part = sum(ask.what in id for id in inspection.records.proposals) == 1 and len(ask.what) > 3
    is_skill = exactly_named(inspection.inventory, ask.what) or any(
        it.name == ask.what for it in inspection.drifts
    )
    return find_proposal(inspection, ask.what) if is_part and not is_skill else None


def matter_of(inspection: Inspection, ask: Ask, folder: Path) -> Matter:
    if id := proposal_in(inspection, ask):
        return matters.of_proposal(inspection, id)
    if ask.covers == "rollback":
        return matters.of_rollback(inspection, find_proposal(inspection, ask.what))
    if ask.covers:
        return (matters.of_removal if ask.covers == "removal" else matters.of_retirement)(
            inspection, ask.what
        )
    return matters.of_rules(inspection) if inspection.base else matters.of_edit(inspection, ask.what, folder)


def seal_of(matter: Matter) -> str:
    return hashlib.sha256(json.dumps(matter.bindings, sort_keys=True).encode()).hexdigest()


def overrides_needed(matter: Matter) -> list[str]:
    return list(dict.fromkeys(reason for step in matter.steps for reason in step.needs_override().values()))


def require_fit_person(inspection: Inspection, matter: Matter) -> None:
    proposers = [it for step in matter.steps for it in step.proposers]
    for policy in matter.policies:
        for reason in objections_to_person(policy, inspection.repository.worktree.author(), proposers):
            raise Refusal(
                f"You cannot approve {matter.title}: {reason}.", "Ask someone whom the policy accepts."
            )


def _is_about_rules(ask: Ask) -> bool:
    return not ask.covers and Path(ask.what).name == layout.SETTINGS


def _default_base(folder: Path, notify: Notify) -> str:
    worktree = settled_worktree(folder, notify)
    branch = Repository(worktree).settings.default_branch
    known = (
        it
        for it in (f"origin/{branch}", branch)
        if worktree.ask("rev-parse", "-q", "--verify", "--end-of-options", it)
    )
    return next(known, "HEAD")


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
