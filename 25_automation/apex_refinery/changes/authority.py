"""Finding the approval that lets a command change a subject, and writing approvals."""

from collections.abc import Sequence

from apex_refinery.changes.proposals.records import named_by_content
from apex_refinery.common.errors import Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.repository.changes import NewRecord
from apex_refinery.repository.policy.sections import changed_sections
from apex_refinery.repository.record_types import Acceptance, Approval, ManifestVersion, SubjectRef
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.subject_change import SubjectChange
from apex_refinery.repository.subjects.past import PastVersions


class Authority(Struct):
    accepted: Acceptance
    """It names the approval, if one is needed."""
    records: Sequence[NewRecord] = ()
    """The note that approval is left to the git host, where it is."""
    is_override: bool = False


def authorise(
    step: SubjectChange,
    how_to_approve: str,
    growth: Sequence[str] = (),
    manifests: Sequence[ManifestVersion] = (),
) -> Authority:
    """Refuses a step that lacks its approval. `growth` and `manifests` go into the git host's note."""
    if not step.needs_approval():
        return Authority(step.accepted)
    needs = step.needs_override()
    if approval := step.approval():
        return Authority(step.accepted.replace(approval=approval.id), (), bool(approval.override_reason))
    if step.policy.approved_by != "host" or needs:
        raise _unapproved(step, needs, how_to_approve)
    note = approval_of(step).replace(growth=list(growth), manifests=list(manifests), method="host")
    record = approval_record(step.workspace.repository, note)
    return Authority(step.accepted.replace(approval=record.id), [record])


def _unapproved(step: SubjectChange, needs: dict[str, str], how_to_approve: str) -> Refusal:
    what = step.accepted.proposal if step.action == "promote" else f"This change of {step.accepted.name}"
    lapsed = [f"{it.id} does not hold: {step.lapses(it)[0]}." for it in step.approvals()[-3:]]
    why = [] if lapsed or step.action == "promote" else [f"Its policy is: {step.policy.describe()}."]
    unmet = [f"It needs an override, because {' and '.join(needs.values())}."] if needs else []
    return Refusal(
        " ".join([f"{what} has no valid approval.", *lapsed, *why, *unmet]),
        f"A person gives one with `{how_to_approve}{' --override REASON' * bool(needs)}`.",
    )


def with_locks(step: SubjectChange) -> SubjectChange:
    """For a direct edit. If the earlier text cannot be found, every locked section may have changed."""
    locked, accepted = step.policy.locked_sections, step.accepted
    if not (locked and any(it.digest for id, it in step.history.items() if id in step.parents)):
        return step
    past = PastVersions(step.workspace.inventory, accepted.kind, accepted.path)
    after = past.present()
    changed = set[str]()
    for parent in step.parents:
        before = past.find(step.history[parent].digest)
        changed.update(
            changed_sections(locked, before.content.files, after.content.files if after else {})
            if before
            else locked
        )
    return step.replace(locked=sorted(changed))


def approval_of(step: SubjectChange) -> Approval:
    """All that binds an approval to this step."""
    accepted = step.accepted
    return Approval(
        subject=SubjectRef(accepted.kind, accepted.name, accepted.path, step.baseline),
        covers=step.covers,
        target=accepted.proposal or None,
        candidate=accepted.digest,
        parents=step.parents,
        after=step.reverted_promotions,
        unlinks=step.lost_links,
        evidence=[it.cited for it in step.evidence()],
        cases=accepted.cases,
        waives=sorted(step.needs_override()),
        overrules=sorted(it.id for it in step.rejections()),
    )


def approval_record(repository: Repository, approval: Approval) -> NewRecord:
    prefix = "APR" if approval.decision == "approved" else "REJ"
    return named_by_content(repository, prefix, approval.subject.name, approval)
