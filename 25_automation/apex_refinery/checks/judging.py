"""Against the base: the branch holds what the base's policy demands of each change."""

from collections.abc import Callable, Iterator
from functools import partial

from apex_refinery.base.findings import Finding
from apex_refinery.checks import removals, rules
from apex_refinery.checks.branch import Branch
from apex_refinery.checks.demands import Step
from apex_refinery.checks.governing import Loosening, earlier_approvals_of_rules, loosenings, proposed_rules
from apex_refinery.checks.inspection import Inspection
from apex_refinery.policy.approvers import objections_to_approver
from apex_refinery.policy.policies import Policy
from apex_refinery.policy.sections import changed_sections
from apex_refinery.store.facts import Acceptance, Change
from apex_refinery.subjects import manifests
from apex_refinery.subjects.past import Past


def findings(inspection: Inspection) -> Iterator[Finding]:
    branch = inspection.branch_changes
    if branch is None:
        return
    for path in sorted(inspection.unreadable_paths)[:1]:
        message = "the policy cannot be checked while this record is unreadable"
        yield rules.POLICY_UNAPPROVED.at(path, message, remedy=rules.REGISTRY_BLOCKED.remedy)
        return
    # The branch that brings Apex in has no earlier rules to answer to.
    if branch.base.rules is not inspection.as_written:
        yield from _of_steps(inspection, branch)
        yield from _of_approvals(inspection, branch)
        yield from removals.findings(inspection, branch)
        yield from _of_rules(inspection)


def _of_steps(inspection: Inspection, branch: Branch) -> Iterator[Finding]:
    by_path: dict[str, list[tuple[Change, Acceptance]]] = {}
    for change in branch.new_changes:
        for accepted in change["accepts"]:
            by_path.setdefault(accepted["path"], []).append((change, accepted))
    for steps in by_path.values():
        for change, accepted in steps:
            step = Step(inspection, change["action"], accepted, change["author"] or "")
            step = step._replace(locked=_locked(step, branch, [it for _, it in steps]))
            path = inspection.repository.path_of("change", change["id"])
            if step.action in ("promote", "rollback"):
                yield from _of_plugin(step, branch)
            if step.policy.is_strict and step.needs_approval() and branch.was_once_in_base(change["id"]):
                yield rules.POLICY_UNAPPROVED.at(
                    path, "this change was reverted in the base, and is put back"
                )
            for reason in list(_faults(step))[:1]:
                yield rules.POLICY_UNAPPROVED.at(
                    path, f"{accepted['name']} ({step.policy.describe()}): {reason}"
                )


def _of_plugin(step: Step, branch: Branch) -> Iterator[Finding]:
    """Two branches that raise one version alike merge without a conflict."""
    history, folder = branch.base.history, "" if step.accepted["path"] == "." else step.accepted["path"]

    def versions(read: Callable[[str], str | None]) -> set[tuple[str, str]]:
        return {it[:2] for it in manifests.rises(folder, lambda path: (read(path) or "").encode())}

    here = versions(step.inspection.as_written.text)
    for path, version in here & versions(partial(history.text, branch.base.tip)) if here else ():
        yield rules.POLICY_PLUGIN.at(
            path, f"{step.accepted['name']} changes, and the base is at {version} too"
        )


def _faults(step: Step) -> Iterator[str]:
    id = step.accepted.get("approval")
    approval = step.inspection.records.approvals.get(id or "")
    if approval:
        yield from (
            f"{id} does not count, as {it}" for it in (*step.mismatches(approval), *step.objections(approval))
        )
    elif step.needs_approval():
        yield f"its approval {id} is not there" if id else "this change has no approval"


def _locked(step: Step, branch: Branch, steps: list[Acceptance]) -> list[str]:
    """Where a squash has lost the bytes between two steps, one override answers for the whole branch."""
    locked, accepted = step.policy.locked_sections, step.accepted
    if not locked or step.undoes_the_newest_promotion():
        return []
    past = Past(step.inspection.inventory, accepted["kind"], accepted["path"])
    before, after = past.find(step.baseline), past.find(accepted["digest"])
    if not (before and (after or accepted["digest"] is None)):
        approvals = (step.inspection.records.approvals.get(it.get("approval", "")) for it in steps)
        before, after = past.at(branch.base.merge_base), past.present()
        if before is None or any(it and "locked" in it["waives"] for it in approvals):
            return []
    return changed_sections(locked, before.content.files, after.content.files if after else {})


def _of_approvals(inspection: Inspection, branch: Branch) -> Iterator[Finding]:
    """These take effect by being there."""
    for id, approval in inspection.records.approvals.items():
        acts = approval["decision"] == "approved" and (
            approval["overrules"] or approval["covers"] == "retirement"
        )
        if acts and branch.is_new("approval", id):
            for path in removals.subjects_of(inspection, branch, approval):
                for reason in objections_to_approver(
                    inspection.repository, inspection.policies.of(path), approval, ()
                ):
                    yield rules.POLICY_UNAPPROVED.at(inspection.repository.path_of("approval", id), reason)


def _of_rules(inspection: Inspection) -> Iterator[Finding]:
    for loosening in loosenings(inspection):
        guarded = [it for it in loosening.policies if it.is_strict or it.allowed_signers or it.approvers]
        unmet = [it for it in guarded or loosening.policies if not _is_approved(inspection, it)]
        if unmet:
            yield _loosened(loosening, bool(guarded) and any(it.approved_by != "host" for it in unmet))


def _is_approved(inspection: Inspection, policy: Policy) -> bool:
    digest, earlier = proposed_rules(inspection), set(earlier_approvals_of_rules(inspection))
    return any(
        it["candidate"] == digest
        and earlier.issubset(it["after"])
        and not any(objections_to_approver(inspection.repository, policy, it, ()))
        for it in inspection.records.decisions.granted("rules")
    )


def _loosened(loosening: Loosening, is_error: bool) -> Finding:
    return rules.POLICY_LOOSENED.at(loosening.path, loosening.what, severity=None if is_error else "warning")
