"""Against the base: the branch holds what the base's policy demands of each change."""

from collections.abc import Callable, Iterator
from functools import partial

from apex_refinery.checks import removals, rules
from apex_refinery.checks.rule_changes import (
    LooserRule,
    earlier_approvals_of_rules,
    loosenings,
    proposed_rules,
)
from apex_refinery.common.findings import Finding
from apex_refinery.repository.branch import Branch
from apex_refinery.repository.policy.approvers import objections_to_approver
from apex_refinery.repository.policy.policies import Policy
from apex_refinery.repository.policy.sections import changed_sections
from apex_refinery.repository.record_types import Acceptance, ChangeRecord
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
        yield from removals.findings(workspace, branch)
        yield from _of_rules(workspace)


def _of_steps(workspace: Workspace, branch: Branch) -> Iterator[Finding]:
    by_path: dict[str, list[tuple[ChangeRecord, Acceptance]]] = {}
    for change in branch.new_changes:
        for accepted in change.accepts:
            by_path.setdefault(accepted.path, []).append((change, accepted))
    for steps in by_path.values():
        for change, accepted in steps:
            step = SubjectChange(workspace, change.action, accepted, change.author or "")
            step = step.replace(locked=_locked(step, branch, [it for _, it in steps]))
            path = workspace.repository.path_of("change", change.id)
            if step.action in ("promote", "rollback"):
                yield from _of_plugin(step, branch)
            if step.policy.is_strict and step.needs_approval() and branch.was_once_in_base(change.id):
                yield rules.POLICY_UNAPPROVED.at(
                    path, "this change was reverted in the base, and is put back"
                )
            for reason in list(_faults(step))[:1]:
                yield rules.POLICY_UNAPPROVED.at(
                    path, f"{accepted.name} ({step.policy.describe()}): {reason}"
                )


def _of_plugin(step: SubjectChange, branch: Branch) -> Iterator[Finding]:
    """Two branches that raise one version alike merge without a conflict."""
    history, folder = branch.base.history, "" if step.accepted.path == "." else step.accepted.path

    def versions(read: Callable[[str], str | None]) -> set[tuple[str, str]]:
        return {
            (it.path, it.before)
            for it in manifests.version_bumps(folder, lambda path: (read(path) or "").encode())
        }

    here = versions(step.workspace.as_written.text)
    for path, version in here & versions(partial(history.text, branch.base.tip)) if here else ():
        yield rules.POLICY_PLUGIN.at(path, f"{step.accepted.name} changes, and the base is at {version} too")


def _faults(step: SubjectChange) -> Iterator[str]:
    id = step.accepted.approval
    approval = step.workspace.records.approvals.get(id)
    if approval:
        yield from (
            f"{id} does not count, as {it}" for it in (*step.mismatches(approval), *step.objections(approval))
        )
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
    """These take effect by being there."""
    for id, approval in workspace.records.approvals.items():
        acts = approval.decision == "approved" and (approval.overrules or approval.covers == "retirement")
        if acts and branch.is_new("approval", id):
            for path in removals.subjects_of(workspace, branch, approval):
                for reason in objections_to_approver(
                    workspace.repository, workspace.policies.of(path), approval, ()
                ):
                    yield rules.POLICY_UNAPPROVED.at(workspace.repository.path_of("approval", id), reason)


def _of_rules(workspace: Workspace) -> Iterator[Finding]:
    for loosening in loosenings(workspace):
        guarded = [it for it in loosening.policies if it.is_strict or it.allowed_signers or it.approvers]
        unmet = [it for it in guarded or loosening.policies if not _is_approved(workspace, it)]
        if unmet:
            yield _loosened(loosening, bool(guarded) and any(it.approved_by != "host" for it in unmet))


def _is_approved(workspace: Workspace, policy: Policy) -> bool:
    digest, earlier = proposed_rules(workspace), set(earlier_approvals_of_rules(workspace))
    return any(
        it.candidate == digest
        and earlier.issubset(it.after)
        and not any(objections_to_approver(workspace.repository, policy, it, ()))
        for it in workspace.records.decisions.granted("rules")
    )


def _loosened(loosening: LooserRule, is_error: bool) -> Finding:
    return rules.POLICY_LOOSENED.at(loosening.path, loosening.what, severity=None if is_error else "warning")
