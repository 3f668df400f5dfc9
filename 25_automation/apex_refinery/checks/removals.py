"""Which of the changes that a branch removes need an approval to go."""

from collections.abc import Iterator

from apex_refinery.checks import rules
from apex_refinery.common.findings import Finding
from apex_refinery.repository.acceptance import accepted_subjects
from apex_refinery.repository.branch import Branch
from apex_refinery.repository.policy.approvers import objections_to_approver
from apex_refinery.repository.policy.policies import Policy
from apex_refinery.repository.record_types import Acceptance, Approval, ChangeRecord
from apex_refinery.repository.workspace import Workspace


def findings(workspace: Workspace, branch: Branch) -> Iterator[Finding]:
    undone = _newest_promotions_undone(workspace, branch)
    for path, change in branch.gone_changes.items():
        for policy in _policies_of(workspace, change):
            reason = _what_is_lost(workspace, branch, change, undone) or _if_guarded(
                workspace, change, policy, undone
            )
            if reason and not _is_approved(workspace, change, policy):
                remedy = f"Restore it, or have its removal approved: `apex approve {change.id} --removal`."
                is_advice = policy.level == "observe" or policy.approved_by == "host"
                yield rules.POLICY_REMOVAL.at(
                    path, reason, remedy=remedy, severity="warning" if is_advice else None
                )
    yield from _of_redacted_cases(workspace, branch)


def subjects_of(workspace: Workspace, branch: Branch, approval: Approval) -> set[str | None]:
    """Taken from what it acts on, because what it says of itself could name a laxer subject."""
    paths = {approval.subject.path}
    for records in (workspace.records, branch.records_at_base):
        touched = [
            records.cases.get(approval.target or ""),
            *map(records.approvals.get, approval.overrules),
        ]
        paths.update(it.subject.path for it in touched if it)
        promoted = records.decisions.promotions.values()
        paths.update(it.path for it in promoted if approval.target in it.cases)
    return paths


def _policies_of(workspace: Workspace, change: ChangeRecord) -> list[Policy]:
    if change.action == "approve" and not change.subject:
        return workspace.policies.stated
    paths: list[str | None] = [accepted.path for accepted in change.accepts] or [change.subject]
    return list({repr(it): it for it in map(workspace.policies.of, paths)}.values())


def _newest_promotions_undone(workspace: Workspace, branch: Branch) -> dict[str, str]:
    """By change id, the subject of each gone promotion that was the newest of an unfrozen subject."""
    gone = [it for it in branch.gone_changes.values() if it.action == "promote" and len(it.accepts) == 1]
    accepted = accepted_subjects(branch.records_at_base.changes.values()) if gone else {}
    # With one promotion reverted, a rollback of the next would pass for that of the newest.
    rolled = {it.path for new in branch.new_changes for it in new.accepts if _undoes_the_base(branch, it)}
    located = ((it.id, it.accepts[0].path) for it in gone)
    return {
        id: path
        for id, path in located
        if list(accepted[path].heads) == [id]
        and path not in rolled
        and not workspace.policies.of(path).frozen
    }


def _undoes_the_base(branch: Branch, step: Acceptance) -> bool:
    return not step.approval and any(not branch.is_new("change", id) for id in step.undoes or ())


def _what_is_lost(
    workspace: Workspace, branch: Branch, change: ChangeRecord, undone: dict[str, str]
) -> str | None:
    """What no policy lets go unasked."""
    at_base, retired = branch.records_at_base, workspace.records.decisions.retired_cases
    protected = at_base.decisions.protected_cases
    for added in (it for it in change.records if it.path in branch.removed):
        decided = at_base.approvals.get(added.id)
        if decided and decided.decision == "rejected":
            return f"removing it drops the rejection {added.id}"
        if added.id in protected and protected[added.id] not in undone and added.id not in retired:
            return f"removing it drops the protected case {added.id}"
    for case, promotion in protected.items():
        if promotion == change.id and promotion not in undone and case not in retired:
            return f"removing it takes {case} out of the permanent set"
    return None


def _if_guarded(
    workspace: Workspace, change: ChangeRecord, policy: Policy, undone: dict[str, str]
) -> str | None:
    if change.id in undone or not (policy.needs_approval or (policy.is_strict and change.accepts)):
        return None
    # A squash puts the whole chain into the promotion's commit, and its revert takes all of that.
    needed = {id for it in workspace.records.changes.values() for id in it.rests_on or ()}
    is_of_its_chain = change.subject in undone.values() and not change.accepts
    if is_of_its_chain and needed.isdisjoint(added.id for added in change.records):
        return None
    return f"this {change.action} change is removed with no approval (policy: {policy.describe()})"


def _is_approved(workspace: Workspace, change: ChangeRecord, policy: Policy) -> bool:
    granted = (it for it in workspace.records.decisions.granted("removal") if it.target == change.id)
    return any(not any(objections_to_approver(workspace.repository, policy, it, ())) for it in granted)


def _of_redacted_cases(workspace: Workspace, branch: Branch) -> Iterator[Finding]:
    for case in workspace.records.decisions.protected_cases:
        path = workspace.repository.path_of("case", case)
        if path in workspace.records.redacted:
            remedy = f"Have it retired first: `apex approve {case} --retire`."
            yield rules.POLICY_REMOVAL.at(
                path, "a protected case cannot run once it is redacted", remedy=remedy
            )
        elif (
            case not in workspace.records.cases
            and case not in branch.records_at_base.decisions.protected_cases
        ):
            yield rules.POLICY_REMOVAL.at(path, "a promotion protects this case, and it is not there")
