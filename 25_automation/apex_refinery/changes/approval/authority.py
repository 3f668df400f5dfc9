"""Finding the approval that lets a command change a subject, and writing approvals."""

from collections.abc import Sequence
from typing import Any

from apex_refinery.changes.proposals.records import named_by_content
from apex_refinery.changes.proposals.targets import Target
from apex_refinery.common.errors import Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.repository.changes import NewRecord
from apex_refinery.repository.facts import SubjectRef
from apex_refinery.repository.policy.sections import changed_sections
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.subject_change import SubjectChange
from apex_refinery.repository.subjects.past import PastVersions


class Authority(Struct):
    approval: str | None = None
    records: Sequence[NewRecord] = ()
    """The note that approval is left to the git host, where it is."""
    is_override: bool = False


def authorise(step: SubjectChange, how_to_approve: str, shown: dict[str, Any] | None = None) -> Authority:
    """Names the approval in the step's acceptance, or refuses. `shown` is what an approver would see."""
    if not step.needs_approval():
        return Authority()
    needs = step.needs_override()
    if approval := step.approval():
        authority = Authority(approval["id"], (), bool(approval["override_reason"]))
    elif step.policy.approved_by == "host" and not needs:
        values = approval_of(step) | (shown or {}) | {"method": "host"}
        record = approval_record(step.workspace.repository, values)
        authority = Authority(record.id, [record])
    else:
        raise _unapproved(step, needs, how_to_approve)
    step.accepted["approval"] = str(authority.approval)
    return authority


def _unapproved(step: SubjectChange, needs: dict[str, str], how_to_approve: str) -> Refusal:
    what = (
        step.accepted["proposal"] if step.action == "promote" else f"This change of {step.accepted['name']}"
    )
    lapsed = [f"{it['id']} does not hold: {step.lapses(it)[0]}." for it in step.approvals()[-3:]]
    why = [] if lapsed or step.action == "promote" else [f"Its policy is: {step.policy.describe()}."]
    unmet = [f"It needs an override, because {' and '.join(needs.values())}."] if needs else []
    return Refusal(
        " ".join([f"{what} has no valid approval.", *lapsed, *why, *unmet]),
        f"A person gives one with `{how_to_approve}{' --override REASON' * bool(needs)}`.",
    )


def with_locks(step: SubjectChange) -> SubjectChange:
    """For a direct edit. If the earlier text cannot be found, every locked section may have changed."""
    locked, accepted = step.policy.locked_sections, step.accepted
    if not (locked and any(it["digest"] for id, it in step.history.items() if id in step.parents)):
        return step
    past = PastVersions(step.workspace.inventory, accepted["kind"], accepted["path"])
    after = past.present()
    changed = set[str]()
    for parent in step.parents:
        before = past.find(step.history[parent]["digest"])
        changed.update(
            changed_sections(locked, before.content.files, after.content.files if after else {})
            if before
            else locked
        )
    return step.replace(locked=sorted(changed))


def blank_approval(
    about: SubjectRef, covers: str, target: str | None, candidate: str | None
) -> dict[str, Any]:
    lists = ("parents", "after", "unlinks", "evidence", "cases", "growth", "manifests", "waives", "overrules")
    return {
        "subject": about,
        "decision": "approved",
        "covers": covers,
        "target": target,
        "candidate": candidate,
        **{name: [] for name in lists},
        **dict.fromkeys(("approver", "reason", "override_reason", "signature")),
        "method": "person",
    }


def approval_of(step: SubjectChange) -> dict[str, Any]:
    """All that binds an approval to this step."""
    accepted = step.accepted
    about = SubjectRef(
        kind=accepted["kind"], name=accepted["name"], path=accepted["path"], digest=step.baseline
    )
    return blank_approval(about, step.covers, accepted.get("proposal"), accepted["digest"]) | {
        "parents": step.parents,
        "after": step.reverted_promotions,
        "unlinks": step.lost_links,
        "evidence": [it.cited for it in step.evidence()],
        "cases": accepted.get("cases", []),
        "waives": sorted(step.needs_override()),
        "overrules": sorted(it["id"] for it in step.rejections()),
    }


def approval_record(repository: Repository, values: dict[str, Any]) -> NewRecord:
    prefix = "APR" if values["decision"] == "approved" else "REJ"
    return named_by_content(repository, "approval", prefix, Target(values["subject"]), values)
