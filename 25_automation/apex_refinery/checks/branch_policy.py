"""Against the base: the branch holds what the base's policy demands of each change."""

from collections.abc import Callable, Iterator
from functools import partial

from apex_refinery.checks import rules
from apex_refinery.checks.rule_changes import earlier_approvals_of_rules, loosenings, proposed_rules
from apex_refinery.common.findings import Finding
from apex_refinery.repository.acceptance import ancestors
from apex_refinery.repository.branch import Branch
from apex_refinery.repository.policy.approvers import objections_to_approver
from apex_refinery.repository.policy.policies import Policy
from apex_refinery.repository.policy.sections import changed_sections
from apex_refinery.repository.record_types import ATTACHED, Acceptance, Approval, ChangeRecord
from apex_refinery.repository.subject_change import SubjectChange
from apex_refinery.repository.subjects import manifests
from apex_refinery.repository.subjects.past import PastVersions
from apex_refinery.repository.workspace import Workspace


def findings(workspace: Workspace) -> Iterator[Finding]:
    branch = workspace.branch_changes
    if branch is None:
        return
    for path in sorted(workspace.unreadable_paths)[:1]:
        message = "the policy cannot be checked while this record is unreadable"
        yield rules.POLICY_UNAPPROVED.at(path, message, remedy=rules.REGISTRY_BLOCKED.remedy)
        return
    # The branch that brings Apex in has no earlier rules to answer to.
    if branch.base.rules is not workspace.as_written:
        yield from _of_steps(workspace, branch)
        yield from _of_approvals(workspace, branch)
        yield from _of_removals(workspace, branch)
        yield from _of_rules(workspace)


def _of_steps(workspace: Workspace, branch: Branch) -> Iterator[Finding]:
    by_path: dict[str, list[tuple[ChangeRecord, Acceptance]]] = {}
    for change in branch.new_changes:
        for accepted in change.accepts:
            by_path.setdefault(accepted.path, []).append((change, accepted))
    for subject, steps in by_path.items():
        superseded = _superseded(workspace, branch, subject, [it for _, it in steps])
        for change, accepted in steps:
            step = SubjectChange(workspace, change.action, accepted, change.author or "")
            locked = _locked(step, branch, [it for _, it in steps])
            step = step.replace(locked=locked, is_superseded=change.id in superseded)
            path = workspace.repository.path_of("change", change.id)
            if step.action in ("promote", "rollback"):
                yield from _of_plugin(step, branch)
            if step.policy.is_strict and step.needs_approval() and branch.was_once_in_base(change.id):
                message = "this change was reverted in the base, and is put back"
                yield rules.POLICY_UNAPPROVED.at(path, message)
            for reason in [*_faults(step), *_of_its_start(step, branch)][:1]:
                message = f"{accepted.name} ({step.policy.describe()}): {reason}"
                yield rules.POLICY_UNAPPROVED.at(path, message)


def _superseded(workspace: Workspace, branch: Branch, path: str, steps: list[Acceptance]) -> set[str]:
    """The changes behind a step that was tried against the base, and so covers the branch's whole edit."""
    spanning = (it for it in steps if it.kind == ATTACHED or (it.since and it.since in branch.heads_of(path)))
    # A step that needs no approval, such as one that keeps the bytes, answers for nothing.
    approved = (it for it in spanning if it.approval and it.undoes is None)
    return ancestors(workspace.histories[path], (id for it in approved for id in it.parents))


def _of_its_start(step: SubjectChange, branch: Branch) -> Iterator[str]:
    """Against older text, the approver would have seen another diff, and a rollback would go further back."""
    since, allowed = step.accepted.since, step.parents
    if since and not step.is_superseded and since not in (*allowed, *branch.heads_of(step.accepted.path)):
        yield f"it was tried against {since}, which is not the base's version"


def _of_plugin(step: SubjectChange, branch: Branch) -> Iterator[Finding]:
    """Two branches that make the same version bump merge without a conflict, so one bump is lost."""
    history, folder = branch.base.history, "" if step.accepted.path == "." else step.accepted.path

    def versions(read: Callable[[str], str | None]) -> set[tuple[str, str]]:
        bumps = manifests.version_bumps(folder, lambda path: (read(path) or "").encode())
        return {(it.path, it.before) for it in bumps}

    here = versions(step.workspace.as_written.text)
    for path, version in here & versions(partial(history.text, branch.base.tip)) if here else ():
        yield rules.POLICY_PLUGIN.at(path, f"{step.accepted.name} changes, and the base is at {version} too")


def _faults(step: SubjectChange) -> Iterator[str]:
    id, claimed = step.accepted.approval, step.accepted.verdict
    if claimed in ("better", "fixed", "no-harm") and all(it.verdict != claimed for it in step.evidence()):
        yield f"it claims the verdict {claimed}, which no result gives these bytes"
    approval = step.workspace.records.approvals.get(id)
    if approval:
        reasons = (*step.mismatches(approval), *step.objections(approval))
        yield from (f"{id} does not count, as {it}" for it in reasons)
    elif step.needs_approval():
        yield f"its approval {id} is not there" if id else "this change has no approval"


def _locked(step: SubjectChange, branch: Branch, steps: list[Acceptance]) -> list[str]:
    """Where a squash has lost the bytes between two steps, one override answers for the whole branch."""
    locked, accepted = step.policy.locked_sections, step.accepted
    if not locked or step.undoes_the_newest_promotion():
        return []
    past = PastVersions(step.workspace.inventory, accepted.kind, accepted.path)
    before, after = past.find(step.baseline), past.find(accepted.digest)
    if not (before and (after or accepted.digest is None)):
        approvals = (step.workspace.records.approvals.get(it.approval) for it in steps)
        before, after = past.at(branch.base.merge_base), past.present()
        if before is None or any(it and "locked" in it.waives for it in approvals):
            return []
    return changed_sections(locked, before.content.files, after.content.files if after else {})


def _of_approvals(workspace: Workspace, branch: Branch) -> Iterator[Finding]:
    """An approval that overrules or retires takes effect with no promotion, so it is checked here."""
    for id, approval in workspace.records.approvals.items():
        acts = approval.decision == "approved" and (approval.overrules or approval.covers == "retirement")
        if acts and branch.is_new("approval", id):
            for path in _subjects_of(workspace, branch, approval):
                policy = workspace.policies.of(path)
                for reason in objections_to_approver(workspace.repository, policy, approval, ()):
                    yield rules.POLICY_UNAPPROVED.at(workspace.repository.path_of("approval", id), reason)


def _of_rules(workspace: Workspace) -> Iterator[Finding]:
    for loosening in loosenings(workspace):
        guarded = [it for it in loosening.policies if it.is_strict or it.allowed_signers or it.approvers]
        unmet = [it for it in guarded or loosening.policies if not _rules_are_approved(workspace, it)]
        if unmet:
            is_error = guarded and any(it.approved_by != "host" for it in unmet)
            found = rules.POLICY_LOOSENED.at(loosening.path, loosening.what)
            yield found if is_error else found.replace(severity="warning")


def _rules_are_approved(workspace: Workspace, policy: Policy) -> bool:
    digest, earlier = proposed_rules(workspace), set(earlier_approvals_of_rules(workspace))
    return any(
        it.candidate == digest
        and earlier.issubset(it.after)
        and not any(objections_to_approver(workspace.repository, policy, it, ()))
        for it in workspace.records.decisions.granted("rules")
    )


def _of_removals(workspace: Workspace, branch: Branch) -> Iterator[Finding]:
    undone = _newest_promotions_undone(workspace, branch)
    for path, change in branch.gone_changes.items():
        for policy in _policies_of(workspace, change):
            reason = _protected_loss(workspace, branch, change, undone)
            reason = reason or _policy_objection(workspace, change, policy, undone)
            if reason and not _removal_is_approved(workspace, change, policy):
                remedy = rules.POLICY_REMOVAL.remedy.replace("CHANGE", change.id)
                found = rules.POLICY_REMOVAL.at(path, reason, remedy=remedy)
                is_advice = policy.level == "observe" or policy.approved_by == "host"
                yield found.replace(severity="warning") if is_advice else found
    yield from _of_redacted_cases(workspace, branch)


def _subjects_of(workspace: Workspace, branch: Branch, approval: Approval) -> set[str | None]:
    """The subjects of the records that it affects. The one that it states could have a laxer policy."""
    paths = {approval.subject.path}
    for records in (workspace.records, branch.records_at_base):
        touched = [records.cases.get(approval.target or ""), *map(records.approvals.get, approval.overrules)]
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
    accepted = branch.accepted_at_base if gone else {}
    # With one promotion reverted, a rollback of the next would pass for that of the newest.
    rolled = {it.path for new in branch.new_changes for it in new.accepts if _undoes_the_base(branch, it)}
    located = ((it.id, it.accepts[0].path) for it in gone)
    newest = ((id, path) for id, path in located if list(accepted[path].heads) == [id])
    return {id: path for id, path in newest if path not in rolled and not workspace.policies.of(path).frozen}


def _undoes_the_base(branch: Branch, step: Acceptance) -> bool:
    return not step.approval and any(not branch.is_new("change", id) for id in step.undoes or ())


def _protected_loss(
    workspace: Workspace, branch: Branch, change: ChangeRecord, undone: dict[str, str]
) -> str | None:
    """A loss that needs approval under every policy."""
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


def _policy_objection(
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


def _removal_is_approved(workspace: Workspace, change: ChangeRecord, policy: Policy) -> bool:
    granted = (it for it in workspace.records.decisions.granted("removal") if it.target == change.id)
    return any(not any(objections_to_approver(workspace.repository, policy, it, ())) for it in granted)


def _of_redacted_cases(workspace: Workspace, branch: Branch) -> Iterator[Finding]:
    records = workspace.records
    for case in records.decisions.protected_cases:
        path = workspace.repository.path_of("case", case)
        if path in records.redacted:
            message = "a protected case cannot run once it is redacted"
            remedy = f"Have it retired first: `apex approve {case} --retire --reason TEXT`."
            yield rules.POLICY_REMOVAL.at(path, message, remedy=remedy)
        elif case not in records.cases and case not in branch.records_at_base.decisions.protected_cases:
            yield rules.POLICY_REMOVAL.at(path, "a promotion protects this case, and it is not there")
