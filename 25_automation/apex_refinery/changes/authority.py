"""Finding the approval that lets a command change a subject, and writing approvals."""

from collections.abc import Sequence

from apex_refinery.changes.proposals.records import named_by_content
from apex_refinery.common.errors import Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.repository.changes import NewRecord
from apex_refinery.repository.policy.sections import changed_sections
from apex_refinery.repository.record_types import ATTACHED, Acceptance, Approval, ManifestVersion, SubjectRef
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.subject_change import SubjectChange
from apex_refinery.repository.subjects.past import PastVersions


class Authority(Struct):
    accepted: Acceptance
    """With the approval's id, if one is needed."""
    records: Sequence[NewRecord] = ()
    """Where approval is left to the git host, the record that says so."""
    is_override: bool = False


def authorise(
    change: SubjectChange,
    how_to_approve: str,
    growth: Sequence[str] = (),
    manifests: Sequence[ManifestVersion] = (),
) -> Authority:
    """Refuses an unapproved change. `growth` and `manifests` are recorded if the git host approves."""
    if not change.needs_approval():
        return Authority(change.accepted)
    needs = change.needs_override()
    if approval := change.approval():
        return Authority(change.accepted.replace(approval=approval.id), (), bool(approval.override_reason))
    if change.policy.approved_by != "host" or needs:
        raise _unapproved(change, needs, how_to_approve)
    note = approval_of(change).replace(growth=list(growth), manifests=list(manifests), method="host")
    record = approval_record(change.workspace.repository, note)
    return Authority(change.accepted.replace(approval=record.id), [record])


def _unapproved(change: SubjectChange, needs: dict[str, str], how_to_approve: str) -> Refusal:
    is_promotion = change.action == "promote"
    what = change.accepted.proposal if is_promotion else f"This change of {change.accepted.name}"
    lapsed = [f"{it.id} does not hold: {change.lapses(it)[0]}." for it in change.approvals()[-3:]]
    why = [] if lapsed or is_promotion else [f"Its policy is: {change.policy.describe()}."]
    unmet = [f"It needs an override, because {' and '.join(needs.values())}."] if needs else []
    return Refusal(
        " ".join([f"{what} has no valid approval.", *lapsed, *why, *unmet]),
        f"A person gives one with `{how_to_approve}{' --override REASON' * bool(needs)}`.",
    )


def with_locks(change: SubjectChange) -> SubjectChange:
    """Adds the locked sections that a direct edit changed: all of them, if the earlier text is lost."""
    locked, accepted = change.policy.locked_sections, change.accepted
    if locked and accepted.kind == ATTACHED and not change.parents:
        old = change.workspace.attachments.version_before(accepted.path)
        new = PastVersions(change.workspace.inventory, accepted.kind, accepted.path).present()
        files = (it.content.files if it else {} for it in (old, new))
        return change.replace(locked=changed_sections(locked, *files)) if old else change
    if not (locked and any(it.digest for id, it in change.history.items() if id in change.parents)):
        return change
    past = PastVersions(change.workspace.inventory, accepted.kind, accepted.path)
    after = present.content.files if (present := past.present()) else {}
    changed = set[str]()
    for parent in change.parents:
        before = past.find(change.history[parent].digest)
        changed.update(changed_sections(locked, before.content.files, after) if before else locked)
    return change.replace(locked=sorted(changed))


def approval_of(change: SubjectChange) -> Approval:
    """An unsigned approval of exactly this change."""
    accepted = change.accepted
    return Approval(
        subject=SubjectRef(accepted.kind, accepted.name, accepted.path, change.baseline),
        covers=change.covers,
        target=accepted.proposal or None,
        candidate=accepted.digest,
        parents=change.parents,
        after=change.reverted_promotions,
        unlinks=change.lost_links,
        evidence=[it.cited for it in change.evidence()],
        cases=accepted.cases,
        waives=sorted(change.needs_override()),
        overrules=sorted(it.id for it in change.rejections()),
    )


def approval_record(repository: Repository, approval: Approval) -> NewRecord:
    prefix = "APR" if approval.decision == "approved" else "REJ"
    return named_by_content(repository, prefix, approval.subject.name, approval)
