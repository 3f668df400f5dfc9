"""`apex rollback`: restore the bytes from before a promotion."""

from pathlib import Path
from typing import NamedTuple

from apex_refinery.changes.authority import authorise
from apex_refinery.changes.direct_edits import acceptance
from apex_refinery.changes.promotion import rewrites
from apex_refinery.changes.promotion.candidates import find_proposal
from apex_refinery.changes.proposals.request import clean_text
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.repository.acceptance import digest_before, lineage
from apex_refinery.repository.changes import ChangeDraft, save_change, will_commit
from apex_refinery.repository.policy.sections import changed_sections
from apex_refinery.repository.record_types import ManifestVersion
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subject_change import SubjectChange
from apex_refinery.repository.subjects.past import PastVersions, SubjectVersion
from apex_refinery.repository.sync import require_views_in_sync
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
    step: SubjectChange
    present: SubjectVersion
    earlier: SubjectVersion
    later: list[str]


def rollback(folder: Path, typed: str, reason: str, options: RollbackOptions, notify: Notify) -> RolledBack:
    reason = redact(clean_text(reason))
    if not reason:
        raise ApexError("The reason is empty.", "Say why it is rolled back: --reason TEXT.")
    with open_workspace(folder, notify, to_write=True, dry_run=options.dry_run) as workspace:
        repository, proposal = workspace.repository, find_proposal(workspace, typed)
        if done := _done_before(workspace, proposal):
            return done
        commit = will_commit(repository, options.commit, dry_run=options.dry_run)
        undoing = prepare_undoing(workspace, proposal, repository.worktree.author() or "")
        if undoing.later and not options.with_later:
            raise Refusal(
                "\n  ".join([f"Later changes depend on {proposal}:", *undoing.later]),
                "Undo them all with --with-later, or propose an edit that takes out only this one.",
            )
        rises = rewrites.plugin_version_bumps(workspace, undoing.present.subject)
        draft = _draft(undoing, reason)
        if commit:
            rewrites.require_own_work_safe(workspace, draft.edits, (it.path for it in rises))
        draft.edits = {**draft.edits, **rewrites.manifest_rewrites(workspace, rises)}
        require_views_in_sync(repository, workspace.views, notify, commit=commit, dry_run=options.dry_run)
        versions = undoing.present, undoing.earlier.content
        with rewrites.deployed_too(
            workspace, draft, versions, notify, commit=commit, dry_run=options.dry_run
        ):
            saved = save_change(repository, draft, notify, commit=commit, dry_run=options.dry_run)
        accepted = undoing.step.accepted
        written = (saved.commit, saved.branch, tuple(draft.edits), tuple(rewrites.described(rises)))
        return RolledBack(
            saved.change,
            proposal,
            accepted.name,
            accepted.digest,
            undoing.later,
            not options.dry_run,
            *written,
        )


def prepare_undoing(workspace: Workspace, proposal: str, author: str | None) -> RollbackPlan:
    standing = workspace.records.decisions.standing
    promotion = next((id for id, step in standing.items() if step.proposal == proposal), None)
    if promotion is None:
        raise Refusal(
            f"{proposal} is not promoted.", f"To turn it down: `apex reject {proposal} --reason TEXT`."
        )
    path, history = standing[promotion].path, workspace.histories[standing[promotion].path]
    past = PastVersions(workspace.inventory, standing[promotion].kind, path)
    present, undone = _present(workspace, past, path), _back_to(workspace, path, promotion)
    parents = history[promotion].parents
    earlier = past.kept(digest_before(history, parents))
    if earlier is None:
        raise ApexError(
            f"This clone's history does not hold {path} as it was before {proposal}.",
            "Fetch the history with `git fetch --unshallow`, then rerun.",
        )
    restored = history[parents[0]]
    accepted = acceptance(workspace, path, restored.name, earlier.subject)
    accepted = accepted.replace(proposal=proposal, undoes=undone, lint_errors=restored.lint_errors)
    later = [history[id].proposal or f"{id} (a direct edit)" for id in undone[:-1]]
    step = SubjectChange(workspace, "rollback", accepted, author)
    if not step.undoes_the_newest_promotion():
        step = step.replace(
            locked=changed_sections(step.policy.locked_sections, present.content.files, earlier.content.files)
        )
    return RollbackPlan(step, present, earlier, later)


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


def _back_to(workspace: Workspace, path: str, promotion: str) -> list[str]:
    heads = list(workspace.accepted[path].heads)
    steps = lineage(workspace.histories[path], heads[0]) if len(heads) == 1 else []
    if promotion not in steps:
        raise Refusal(
            f"{path} was since merged with another line of changes, so no earlier text is the right one.",
            "Undo the edit by hand, or with `git revert`, and `apex record` the result.",
        )
    return steps[: steps.index(promotion) + 1]


def _done_before(workspace: Workspace, proposal: str) -> RolledBack | None:
    decisions = workspace.records.decisions
    own = [id for id, step in decisions.promotions.items() if step.proposal == proposal]
    if not own or any(id in decisions.standing for id in own):
        return None
    change = workspace.records.changes[decisions.undone_by[own[-1]]]
    return RolledBack(change.id, proposal, change.accepts[0].name, change.accepts[0].digest, [])


def _draft(undoing: RollbackPlan, reason: str) -> ChangeDraft:
    step, subject = undoing.step, undoing.present.subject
    proposal = step.accepted.proposal
    authority = authorise(step, f"apex approve {proposal} --rollback")

    def verify() -> None:
        rewrites.confirmed(step.workspace, subject, step.accepted.digest)

    return ChangeDraft(
        action="rollback",
        title=f"roll back {proposal}",
        summary=reason,
        subject=subject.path,
        records=authority.records,
        accepts=[authority.accepted],
        edits=rewrites.rewrites(undoing.present, undoing.earlier),
        rests_on=[proposal, *filter(None, [authority.accepted.approval])],
        override=authority.is_override,
        verify=verify,
    )
