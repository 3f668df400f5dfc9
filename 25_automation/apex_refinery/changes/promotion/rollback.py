"""`apex rollback`: restore the bytes from before a promotion."""

import shlex
from pathlib import Path
from typing import NamedTuple

from apex_refinery.changes.authority import authorise
from apex_refinery.changes.direct_edits import acceptance
from apex_refinery.changes.promotion import rewrites
from apex_refinery.changes.promotion.candidates import find_proposal
from apex_refinery.changes.promotion.proven import no_skill
from apex_refinery.changes.proposals.request import require_reason
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.repository.acceptance import digest_before, lineage, starts_of
from apex_refinery.repository.changes import ChangeDraft, will_commit
from apex_refinery.repository.deployment import Rollout
from apex_refinery.repository.policy.sections import changed_sections
from apex_refinery.repository.record_types import ManifestVersion
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subject_change import SubjectChange
from apex_refinery.repository.subjects.kinds import kind_of
from apex_refinery.repository.subjects.manifests import VersionBump
from apex_refinery.repository.subjects.names import exactly_named, find_subject
from apex_refinery.repository.subjects.past import PastVersions, SubjectVersion
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace, open_workspace


class RollbackOptions(Struct):
    with_later: bool = False
    commit: bool | None = None
    dry_run: bool = False


class RolledBack(Struct):
    id: str
    proposal: str
    skill: str
    digest: str | None
    later: list[str]
    """The promotions and direct edits that were built on it, and went with it."""
    created: bool = False
    commit: str | None = None
    branch: str | None = None
    files: tuple[str, ...] = ()
    manifests: tuple[ManifestVersion, ...] = ()


class RollbackPlan(NamedTuple):
    change: SubjectChange
    present: SubjectVersion
    earlier: SubjectVersion
    later: list[str]


def rollback(folder: Path, typed: str, reason: str, options: RollbackOptions, notify: Notify) -> RolledBack:
    reason = require_reason(reason, "Say why it is rolled back")
    with open_workspace(folder, notify, to_write=True, dry_run=options.dry_run) as workspace:
        repository, proposal = workspace.repository, proposal_to_undo(workspace, typed, folder)
        if done := _done_before(workspace, proposal):
            return done
        commit = will_commit(repository, options.commit, dry_run=options.dry_run)
        plan = plan_rollback(workspace, proposal, repository.worktree.author() or "")
        if plan.later and not options.with_later:
            raise Refusal(
                "\n  ".join([f"Later changes depend on {proposal}:", *plan.later]),
                "Undo them all with --with-later, or propose an edit that takes out only this one.",
            )
        bumps = rewrites.plugin_version_bumps(workspace, plan.present.subject)
        draft = _draft(plan, reason, bumps, commit=commit)
        rollout = Rollout(
            workspace, draft, plan.present, plan.earlier.content, notify, commit, options.dry_run
        )
        saved = rewrites.save_and_deploy(rollout)
        accepted = plan.change.accepted
        return RolledBack(saved.change, proposal, accepted.name, accepted.digest, plan.later).replace(
            created=not options.dry_run,
            commit=saved.commit,
            branch=saved.branch,
            files=tuple(draft.edits),
            manifests=tuple(rewrites.manifest_versions(bumps)),
        )


def proposal_to_undo(workspace: Workspace, typed: str, folder: Path) -> str:
    """A skill means its latest promotion, even if that is undone, so that a repeat undoes nothing more."""
    records, inventory = workspace.records, workspace.inventory
    records.require_readable()
    is_id = any(typed in id for id in records.proposals)
    subject = exactly_named(inventory, typed) if is_id else find_subject(inventory, typed, folder)
    if subject is None or typed in records.proposals:
        return find_proposal(workspace, typed)
    history = workspace.histories.get(subject.path, {})
    own = [id for id in history if id in records.decisions.promotions]
    if not own:
        raise Refusal(
            f"{subject.path} has no promotion to roll back.",
            f"`apex why {shlex.quote(subject.path)}` lists its changes. Undo a direct edit with git.",
        )
    latest = max(own, key=lambda id: (records.changes[id].at, len(lineage(history, id))))
    return find_proposal(workspace, history[latest].proposal or typed)


def plan_rollback(workspace: Workspace, proposal: str, author: str | None) -> RollbackPlan:
    standing = workspace.records.decisions.standing
    promotion = next((id for id, it in standing.items() if it.proposal == proposal), None)
    if promotion is None:
        raise Refusal(
            f"{proposal} is not promoted.", f"To turn it down: `apex reject {proposal} --reason TEXT`."
        )
    path, history = standing[promotion].path, workspace.histories[standing[promotion].path]
    past = PastVersions(workspace.inventory, standing[promotion].kind, path)
    present, undone = _present(workspace, past, path), _changes_back_to(workspace, path, promotion)
    parents = starts_of(history[promotion])
    if any(history[id].digest for id in parents if id in history):
        earlier, restored = (
            _earlier(past, path, digest_before(history, parents), proposal),
            history[parents[0]],
        )
        accepted = acceptance(workspace, path, restored.name, earlier.subject)
        accepted = accepted.replace(lint_errors=restored.lint_errors)
    else:
        earlier = _without(present.subject, proposal)
        accepted = acceptance(workspace, path, history[promotion].name, None)
    accepted = accepted.replace(proposal=proposal, undoes=undone)
    later = [history[id].proposal or f"{id} (a direct edit)" for id in undone[:-1]]
    change = SubjectChange(workspace, "rollback", accepted, author)
    if not change.undoes_the_newest_promotion():
        locked = changed_sections(change.policy.locked_sections, present.content.files, earlier.content.files)
        change = change.replace(locked=locked)
    return RollbackPlan(change, present, earlier, later)


def _earlier(past: PastVersions, path: str, digest: str | None, proposal: str) -> SubjectVersion:
    if earlier := past.kept(digest):
        return earlier
    raise ApexError(
        f"This clone's history does not hold {path} as it was before {proposal}.",
        "Fetch the history with `git fetch --unshallow`, then rerun.",
    )


def _without(subject: Subject, proposal: str) -> SubjectVersion:
    """Undoing a new skill deletes its files, unless they are the whole repository or are deployed."""
    if subject.path == "." or kind_of(subject).deployer:
        raise Refusal(
            f"{proposal} added {subject.path}, so there is no earlier text to restore.",
            "Delete it, then run `apex prove --reason TEXT` and have that approved.",
        )
    return no_skill(subject)


def _present(workspace: Workspace, past: PastVersions, path: str) -> SubjectVersion:
    present = past.present()
    if present is None:
        raise Refusal(
            f"{path} has since been moved or deleted.", "Undo the edit by hand, and `apex record` it."
        )
    if past.kept(present.subject.digest) is None:
        raise Refusal(
            f"{path} has uncommitted edits, which a rollback would destroy.", "Commit or stash them first."
        )
    if not workspace.accepted[path].settles_on(present.subject.digest):
        raise Refusal(
            f"No change record accepts {path} as it stands, and a rollback would drop those edits.",
            f"Restore it, or run `apex record {path} --reason TEXT` first.",
        )
    return present


def _changes_back_to(workspace: Workspace, path: str, promotion: str) -> list[str]:
    heads = list(workspace.accepted[path].heads)
    ancestry = lineage(workspace.histories[path], heads[0]) if len(heads) == 1 else []
    if promotion not in ancestry:
        raise Refusal(
            f"{path} was since merged with another line of changes, so no earlier text is the right one.",
            "Undo the edit by hand, or with `git revert`, and `apex record` the result.",
        )
    return ancestry[: ancestry.index(promotion) + 1]


def _done_before(workspace: Workspace, proposal: str) -> RolledBack | None:
    decisions = workspace.records.decisions
    own = [id for id, it in decisions.promotions.items() if it.proposal == proposal]
    if not own or any(id in decisions.standing for id in own):
        return None
    change = workspace.records.changes[decisions.undone_by[own[-1]]]
    return RolledBack(change.id, proposal, change.accepts[0].name, change.accepts[0].digest, [])


def _draft(plan: RollbackPlan, reason: str, bumps: list[VersionBump], *, commit: bool) -> ChangeDraft:
    change, subject = plan.change, plan.present.subject
    proposal = change.accepted.proposal
    authority = authorise(change, f"apex approve {proposal} --rollback")
    edits = rewrites.file_rewrites(plan.present, plan.earlier)

    def verify() -> None:
        rewrites.require_digest(change.workspace, subject, change.accepted.digest)

    return ChangeDraft(
        action="rollback",
        title=f"roll back {proposal}",
        summary=reason,
        subject=subject.path,
        records=authority.records,
        accepts=[authority.accepted],
        edits=rewrites.with_version_bumps(change.workspace, edits, bumps, commit=commit),
        rests_on=[proposal, *filter(None, [authority.accepted.approval])],
        override=authority.is_override,
        verify=verify,
    )
