"""What a person asks to approve: a proposal, a direct edit, a rollback, a removal or looser rules."""

import hashlib
import json
import posixpath
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from apex_refinery.changes.authority import approval_of, with_locks
from apex_refinery.changes.direct_edits import acceptances, named_drifts, named_subject
from apex_refinery.changes.promotion import candidates, proven, rewrites
from apex_refinery.changes.promotion.candidates import find_proposal
from apex_refinery.changes.promotion.rollback import plan_rollback, proposal_to_undo
from apex_refinery.changes.provenance.evidence_summary import loader_notes
from apex_refinery.checks import rule_changes
from apex_refinery.common import layout
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, one_line
from apex_refinery.repository.acceptance import earlier_paths
from apex_refinery.repository.base_ref import default_base
from apex_refinery.repository.drift import Drift
from apex_refinery.repository.fixes import Fixes
from apex_refinery.repository.policy import capabilities
from apex_refinery.repository.policy.approvers import objections_to_person
from apex_refinery.repository.policy.policies import Policy
from apex_refinery.repository.record_types import Approval, CaseRecord, ProposalRecord, SubjectRef
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify, settled_worktree
from apex_refinery.repository.subject_change import SubjectChange
from apex_refinery.repository.subjects.candidate import Candidate
from apex_refinery.repository.subjects.manifests import VersionBump
from apex_refinery.repository.subjects.names import exactly_named
from apex_refinery.repository.subjects.past import PastVersions, SubjectVersion
from apex_refinery.repository.views.ledger import row_of
from apex_refinery.repository.views.plan import ledger_rows_in_history
from apex_refinery.repository.workspace import Workspace, open_workspace

_NO_FILES = Candidate({}, frozenset(), "")


class ApprovalTarget(Struct):
    title: str
    unsigned: list[Approval]
    """An approval for each subject that it changes. The named one is last, at its new place if it moved."""
    policies: list[Policy]
    changes: Sequence[SubjectChange] = ()
    before: Candidate = _NO_FILES
    after: Candidate = _NO_FILES
    cases: Sequence[str] = ()
    notes: Sequence[str] = ()
    also_undoes: Sequence[str] = ()
    """For a rollback: the later changes that build on the promotion."""
    proven_reason: str | None = None
    """Set if `apex prove` filed it. Approving then accepts it too, as its bytes are already in place."""

    def seal(self) -> str:
        documents = (it.as_document().items() for it in self.unsigned)
        shown = [{key: value for key, value in it if key not in ("schema_version", "id")} for it in documents]
        return hashlib.sha256(json.dumps(shown, sort_keys=True).encode()).hexdigest()

    def overrides_needed(self) -> list[str]:
        return list(dict.fromkeys(reason for it in self.changes for reason in it.needs_override().values()))

    def require_eligible(self, person: str | None) -> None:
        proposers = [it for change in self.changes for it in change.proposers]
        for policy in self.policies:
            for reason in objections_to_person(policy, person, proposers):
                raise Refusal(
                    f"You cannot approve {self.title}: {reason}.", "Ask someone whom the policy accepts."
                )


def proposal_target(workspace: Workspace, id: str) -> ApprovalTarget:
    record = workspace.repository.read_record(ProposalRecord, id)
    candidates.require_approvable(workspace, record)
    prepared = candidates.prepare(workspace, record)
    candidates.require_no_activation(prepared)
    target = _of_rewrite(id, prepared.change, prepared.before, prepared.after, prepared.version_bumps())
    if prepared.is_proven:
        subject = prepared.source.subject
        loaded = workspace.attachments.graph.loaded(subject.path)
        attached = [it for it in workspace.pending if it.is_attached and it.path in loaded]
        target = target.replace(cases=prepared.case_names, proven_reason=record.failure)
        return _with_attached(workspace, target, subject.prefix, attached)
    is_prose = record.regression_test and not prepared.case_names
    command = f"apex cases add {shlex.quote(prepared.before.subject.path)} --proposal {id} ..."
    note = f"No case will guard this fix. To add one: `{command}`."
    return target.replace(cases=prepared.case_names, notes=[note] if is_prose else [])


def _rollback(workspace: Workspace, id: str) -> ApprovalTarget:
    change, present, earlier, later = plan_rollback(workspace, id, None)
    bumps = rewrites.plugin_version_bumps(workspace, present.subject)
    target = _of_rewrite(f"the rollback of {id}", change, present, earlier.content, bumps)
    return target.replace(notes=[f"It also undoes {it}." for it in later], also_undoes=later)


def _direct_edit(workspace: Workspace, typed: str, folder: Path) -> ApprovalTarget:
    drifts = named_drifts(workspace, typed, folder)
    if not drifts:
        raise ApexError(
            f"{one_line(typed, 80)} matches its record, so there is no direct edit to approve.",
            "To approve a proposal, give its id: `apex list proposals` shows them.",
        )
    named, *attached = drifts
    target = _of_drift(workspace, named).replace(proven_reason=proven.filed_reason(workspace, named))
    # Beside a skill's own files, an attached one goes by the path that leads to it from the skill.
    start = named.subject.prefix if named.subject and not named.is_attached else ""
    if named.is_attached and attached:
        target = _with_names_from(start, named, target)
    return _with_attached(workspace, target, start, attached)


def _with_attached(
    workspace: Workspace, target: ApprovalTarget, start: str, attached: list[Drift]
) -> ApprovalTarget:
    for drift in attached:
        other = _with_names_from(start, drift, _of_drift(workspace, drift))
        target = target.replace(
            unsigned=[*other.unsigned, *target.unsigned],
            policies=[*target.policies, *other.policies],
            changes=[*other.changes, *target.changes],
            before=target.before._replace(files=target.before.files | other.before.files),
            after=target.after._replace(files=target.after.files | other.after.files),
            notes=[*target.notes, f"It also covers {other.title}.", *other.notes],
        )
    more = f", with {count(len(attached), 'attached file')}" if attached else ""
    return target.replace(title=target.title + more)


def _with_names_from(start: str, attached: Drift, target: ApprovalTarget) -> ApprovalTarget:
    name = posixpath.relpath(f"/{attached.path}", f"/{start}")
    before, after = (
        it._replace(files={name: next(iter(it.files.values()))} if it.files else {})
        for it in (target.before, target.after)
    )
    return target.replace(before=before, after=after)


def _of_drift(workspace: Workspace, drift: Drift) -> ApprovalTarget:
    accepts, _ = acceptances(workspace, [drift])
    changes = [with_locks(SubjectChange(workspace, "record", it)) for it in accepts]
    first, last = changes[0], changes[-1].accepted
    heads = (first.history[id].digest for id in first.parents)
    before = PastVersions(workspace.inventory, last.kind, first.accepted.path).find(next(heads, None))
    if drift.is_attached and not first.parents:
        before = workspace.attachments.version_before(drift.path)
    # Through a new link, all of its text reaches agents for the first time.
    before = None if drift.gained_links else before
    after = PastVersions(workspace.inventory, last.kind, last.path).present()
    contents = (before.content if before else _NO_FILES, after.content if after else _NO_FILES)
    entry = drift.subject.entry_name if drift.subject else ""
    notes = [f"It moves from {drift.moved_from}."] if drift.moved_from else []
    notes += [f"The new link {it} loads it." for it in changes[-1].gained_links]
    notes += loader_notes(workspace, drift.path, last.digest) if drift.is_attached else []
    if not drift.subject and (dropped := _protected_cases(workspace, drift.path)):
        notes.append(f"Its protected cases go with it: {', '.join(dropped)}.")
    if len(first.parents) > 1:
        notes.append("It joins two lines of changes. The diff is from one of them.")
    if first.baseline and not (before or drift.gained_links):
        notes.append("Its accepted text is not in this clone's history, so all of it shows as new.")
    title = f"the {'direct edit' if drift.subject else 'deletion'} of {drift.name}"
    return _of_changes(title, changes, entry, *contents).replace(notes=notes)


def _protected_cases(workspace: Workspace, path: str) -> list[str]:
    records = workspace.records
    paths = earlier_paths(records.changes.values(), path)
    cases = (records.cases[id] for id in records.decisions.protected_cases if id in records.cases)
    return sorted(it.name for it in cases if it.subject.path in paths)


def _retirement(workspace: Workspace, id: str) -> ApprovalTarget:
    records = workspace.records
    if id in records.proposals:
        return _retirement_of_fix(workspace, id)
    if id not in records.cases:
        raise ApexError(
            f"No case record has the id '{one_line(id, 80)}'.", "`apex list cases` shows the ids."
        )
    case, promotion = records.cases[id], records.decisions.protected_cases.get(id)
    prompt = workspace.repository.read_record(CaseRecord, id).case["turns"][-1]["content"]
    notes = [f"No experiment will run {case.name} again: {one_line(prompt, 200)}"]
    if promotion:
        notes.append(f"It guards the fix of {records.decisions.promotions[promotion].proposal}.")
    approval, policy = Approval(case.subject, "retirement", id), workspace.policies.of(case.subject.path)
    return ApprovalTarget(f"the retirement of {id}", [approval], [policy], notes=notes)


def _retirement_of_fix(workspace: Workspace, id: str) -> ApprovalTarget:
    lost = next((it for it in Fixes(workspace).lost() if it.proposal == id), None)
    if lost is None:
        raise Refusal(
            f"{id} is not a lost fix.", f"To take a promotion out: `apex rollback {id} --reason TEXT`."
        )
    protected = workspace.records.decisions.protected_cases
    cases = (it for it in Fixes(workspace).standing[lost.path][id].cases if it in protected)
    notes = [
        f"Its case still runs. To retire that too: `apex approve {it} --retire --reason TEXT`."
        for it in cases
    ]
    about = _about(workspace, lost.path).replace(path=lost.path)
    approval, policy = Approval(about, "retirement", id), workspace.policies.of(lost.path)
    return ApprovalTarget(f"the loss of the fix {id}", [approval], [policy], notes=[lost.describe(), *notes])


def _removal(workspace: Workspace, id: str) -> ApprovalTarget:
    """Of a change, before or after it is reverted."""
    changes = workspace.records.changes
    rows = [*map(row_of, changes.values()), *ledger_rows_in_history(workspace.repository)]
    row = next((it for it in rows if id == it["id"] or id in it["records"]), None)
    if row is None:
        raise ApexError(
            f"No change has, or added, '{one_line(id, 80)}'.", "`apex list changes` shows the ids."
        )
    accepted = [it.path for it in changes[row["id"]].accepts] if row["id"] in changes else []
    about = _about(workspace, row.get("subject"))
    paths: Sequence[str | None] = accepted or [about.path]
    notes = [f"{row['action']}: {row['summary']}", f"It holds {', '.join(row['records'])}."]
    policies = [workspace.policies.of(path) for path in paths]
    approval = Approval(about, "removal", row["id"])
    return ApprovalTarget(f"the removal of {row['id']}", [approval], policies, notes=notes)


def _looser_rules(workspace: Workspace) -> ApprovalTarget:
    """`workspace` has a base, whose rules say who may approve."""
    found = rule_changes.loosenings(workspace)
    if not found:
        raise Refusal(
            "The rules here are no looser than the base's.", "Nothing needs approval. --base names another."
        )
    about = _about(workspace, None).replace(digest=rule_changes.rules_digest(workspace.repository))
    earlier = rule_changes.earlier_approvals_of_rules(workspace)
    approval = Approval(about, "rules", None, rule_changes.proposed_rules(workspace), after=earlier)
    policies = [policy for it in found for policy in it.policies]
    notes = [f"{it.path}: {it.what}." for it in found]
    return ApprovalTarget("the looser rules", [approval], policies, notes=notes)


def _about(workspace: Workspace, path: str | None) -> SubjectRef:
    if path in workspace.accepted:
        head = workspace.accepted[str(path)].any_head
        return SubjectRef(kind=head.kind, name=head.name, path=path, digest=None)
    return SubjectRef(kind="repository", name=workspace.repository.settings.name, path=None, digest=None)


def _of_rewrite(
    title: str, change: SubjectChange, before: SubjectVersion, after: Candidate, bumps: list[VersionBump]
) -> ApprovalTarget:
    """A promotion or a rollback, which also raises the version of a plugin around the subject."""
    target = _of_changes(title, [change], before.subject.entry_name, before.content, after)
    manifests = rewrites.manifest_versions(bumps)
    return target.replace(unsigned=[target.unsigned[0].replace(manifests=manifests)])


def _of_changes(
    title: str, changes: list[SubjectChange], entry: str, before: Candidate, after: Candidate
) -> ApprovalTarget:
    growth = capabilities.growth(entry, before, after)
    unsigned = [approval_of(change).replace(growth=growth) for change in changes]
    return ApprovalTarget(title, unsigned, [change.policy for change in changes], changes, before, after)


class ApprovalRequest(Struct):
    what: str
    """A proposal; a skill, for its direct edit; `apex.yaml`; or with `covers`, a case or a change."""
    covers: Literal["rollback", "retirement", "removal"] | None = None
    base: str | None = None
    """What the rules, or a proven edit, are compared with."""


@contextmanager
def open_for(
    folder: Path, request: ApprovalRequest, notify: Notify, *, to_write: bool = False
) -> Iterator[Workspace]:
    base = (request.base or _default_base(folder, notify)) if is_about_rules(request) else None
    with open_workspace(folder, notify, base=base, to_write=to_write) as workspace:
        workspace.presume_base(None if base else request.base)
        workspace.records.require_readable()
        yield workspace


def proposal_in(workspace: Workspace, request: ApprovalRequest, folder: Path) -> str | None:
    """The id of the proposal to promote, or None if the request is about something else."""
    if request.covers or is_about_rules(request):
        return None
    what = request.what
    if what in workspace.records.proposals or what.startswith("PROP-"):
        return find_proposal(workspace, what)
    is_part = sum(what in id for id in workspace.records.proposals) == 1 and len(what) > 3
    is_skill = exactly_named(workspace.inventory, what) or any(it.name == what for it in workspace.drifts)
    if is_part and not is_skill:
        return find_proposal(workspace, what)
    subject = workspace.inventory.subjects.get(named_subject(workspace, what, folder)[0])
    return proven.filed_proposal(workspace, subject) if subject else None


def approval_target(workspace: Workspace, request: ApprovalRequest, folder: Path) -> ApprovalTarget:
    if id := proposal_in(workspace, request, folder):
        return proposal_target(workspace, id)
    if request.covers == "rollback":
        return _rollback(workspace, proposal_to_undo(workspace, request.what, folder))
    if request.covers:
        return (_removal if request.covers == "removal" else _retirement)(workspace, request.what)
    return _looser_rules(workspace) if workspace.base else _direct_edit(workspace, request.what, folder)


def is_about_rules(request: ApprovalRequest) -> bool:
    return not request.covers and Path(request.what).name == layout.SETTINGS


def _default_base(folder: Path, notify: Notify) -> str:
    return default_base(Repository(settled_worktree(folder, notify))) or "HEAD"
