"""Each kind of thing that a person can be asked to approve."""

from collections.abc import Sequence
from pathlib import Path

from apex_refinery.changes.authority import approval_of, with_locks
from apex_refinery.changes.direct_edits import acceptances, named_drift
from apex_refinery.changes.promotion import candidates, rewrites
from apex_refinery.changes.promotion.rollback import prepare_undoing
from apex_refinery.checks.rule_changes import (
    earlier_approvals_of_rules,
    loosenings,
    proposed_rules,
    rules_digest,
)
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.repository.acceptance import earlier_paths
from apex_refinery.repository.policy import capabilities
from apex_refinery.repository.policy.policies import Policy
from apex_refinery.repository.record_types import Approval, CaseRecord, ProposalRecord, SubjectRef
from apex_refinery.repository.subject_change import SubjectChange
from apex_refinery.repository.subjects.candidate import Candidate
from apex_refinery.repository.subjects.past import PastVersions, SubjectVersion
from apex_refinery.repository.views.ledger import row_of
from apex_refinery.repository.views.plan import ledger_rows_in_history
from apex_refinery.repository.workspace import Workspace

NOTHING = Candidate({}, frozenset(), "")


class ApprovalTarget(Struct):
    title: str
    bindings: list[Approval]
    """An unsigned approval for each subject that it changes. A move changes two, the new place last."""
    policies: list[Policy]
    steps: Sequence[SubjectChange] = ()
    before: Candidate = NOTHING
    after: Candidate = NOTHING
    cases: Sequence[str] = ()
    notes: Sequence[str] = ()


def of_proposal(workspace: Workspace, id: str) -> ApprovalTarget:
    record = workspace.repository.read_record(ProposalRecord, id)
    candidates.require_approvable(workspace, record)
    prepared = candidates.prepare(workspace, record)
    candidates.require_no_activation(prepared)
    before = prepared.before
    matter = _of_rewrite(id, prepared.step, before, prepared.after)
    is_prose = record.regression_test and not prepared.case_names
    note = f"No case will guard this fix. To add one: `apex cases add SKILL --proposal {id} ...`."
    return matter.replace(cases=prepared.case_names, notes=[note] if is_prose else [])


def of_rollback(workspace: Workspace, id: str) -> ApprovalTarget:
    step, present, earlier, later = prepare_undoing(workspace, id, None)
    matter = _of_rewrite(f"the rollback of {id}", step, present, earlier.content)
    return matter.replace(notes=[f"It also undoes {it}." for it in later])


def of_edit(workspace: Workspace, typed: str, folder: Path) -> ApprovalTarget:
    drift = named_drift(workspace, workspace.drifts, typed, folder)
    if drift is None:
        raise ApexError(
            f"{one_line(typed, 80)} matches its record, so there is no direct edit to approve.",
            "To approve a proposal, give its id: `apex list proposals` shows them.",
        )
    steps = [with_locks(SubjectChange(workspace, "record", it)) for it in acceptances(workspace, [drift])[0]]
    first, last = steps[0], steps[-1].accepted
    heads = (first.history[id].digest for id in first.parents)
    before = PastVersions(workspace.inventory, last.kind, first.accepted.path).find(next(heads, None))
    after = PastVersions(workspace.inventory, last.kind, last.path).present()
    contents = (before.content if before else NOTHING, after.content if after else NOTHING)
    entry = drift.subject.entry_name if drift.subject else ""
    dropped = [] if drift.subject else _protected_cases(workspace, drift.path)
    notes = {
        f"It moves from {drift.moved_from}.": drift.moved_from,
        f"Its protected cases go with it: {', '.join(dropped)}.": dropped,
        "It joins two lines of changes. The diff is from one of them.": len(first.parents) > 1,
        "Its accepted text is not in this clone's history, so all of it shows as new.": first.baseline
        and not before,
    }
    title = f"the {'direct edit' if drift.subject else 'deletion'} of {drift.name}"
    return _of_steps(title, steps, entry, *contents).replace(
        notes=[it for it, holds in notes.items() if holds]
    )


def _protected_cases(workspace: Workspace, path: str) -> list[str]:
    records = workspace.records
    paths = earlier_paths(records.changes.values(), path)
    cases = (records.cases[id] for id in records.decisions.protected_cases if id in records.cases)
    return sorted(it.name for it in cases if it.subject.path in paths)


def of_retirement(workspace: Workspace, id: str) -> ApprovalTarget:
    records = workspace.records
    if id not in records.cases:
        raise ApexError(
            f"No case record has the id '{one_line(id, 80)}'.", "`apex list cases` shows the ids."
        )
    case, promotion = records.cases[id], records.decisions.protected_cases.get(id)
    prompt = workspace.repository.read_record(CaseRecord, id).case["turns"][-1]["content"]
    notes = [f"No experiment will run {case.name} again: {one_line(prompt, 200)}"]
    notes += (
        [f"It guards the fix of {records.decisions.promotions[promotion].proposal}."] if promotion else []
    )
    binding = Approval(case.subject, "retirement", id)
    return ApprovalTarget(
        f"the retirement of {id}", [binding], [workspace.policies.of(case.subject.path)], notes=notes
    )


def of_removal(workspace: Workspace, id: str) -> ApprovalTarget:
    """The change may be there still, or be reverted already."""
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
    return ApprovalTarget(
        f"the removal of {row['id']}",
        [Approval(about, "removal", row["id"])],
        policies,
        notes=notes,
    )


def of_rules(workspace: Workspace) -> ApprovalTarget:
    """`workspace` has a base, whose rules say who may approve."""
    found = loosenings(workspace)
    if not found:
        raise Refusal(
            "The rules here are no looser than the base's.", "Nothing needs approval. --base names another."
        )
    about = _about(workspace, None).replace(digest=rules_digest(workspace.repository))
    binding = Approval(
        about, "rules", None, proposed_rules(workspace), after=earlier_approvals_of_rules(workspace)
    )
    policies = [policy for it in found for policy in it.policies]
    return ApprovalTarget(
        "the looser rules", [binding], policies, notes=[f"{it.path}: {it.what}." for it in found]
    )


def _about(workspace: Workspace, path: str | None) -> SubjectRef:
    if path in workspace.accepted:
        head = workspace.accepted[str(path)].any_head
        return SubjectRef(kind=head.kind, name=head.name, path=path, digest=None)
    return SubjectRef(kind="repository", name=workspace.repository.settings.name, path=None, digest=None)


def _of_rewrite(title: str, step: SubjectChange, before: SubjectVersion, after: Candidate) -> ApprovalTarget:
    """A promotion or a rollback, which also raises the version of a plugin around the subject."""
    target = _of_steps(title, [step], before.subject.entry_name, before.content, after)
    manifests = rewrites.described(rewrites.plugin_version_bumps(step.workspace, before.subject))
    return target.replace(bindings=[target.bindings[0].replace(manifests=manifests)])


def _of_steps(
    title: str, steps: list[SubjectChange], entry: str, before: Candidate, after: Candidate
) -> ApprovalTarget:
    growth = capabilities.growth(entry, before, after)
    bindings = [approval_of(step).replace(growth=growth) for step in steps]
    return ApprovalTarget(title, bindings, [step.policy for step in steps], steps, before, after)
