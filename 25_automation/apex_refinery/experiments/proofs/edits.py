"""What a branch changes, and the version that each edited skill is tried against."""

from collections.abc import Sequence
from pathlib import Path

from apex_refinery.changes.direct_edits import named_subject
from apex_refinery.changes.promotion import proven
from apex_refinery.checks.gates.lint import lint_errors
from apex_refinery.checks.gates.skill_drift import is_inherited
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import listed
from apex_refinery.repository.acceptance import Accepted
from apex_refinery.repository.drift import Drift
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subject_change import SubjectChange
from apex_refinery.repository.subjects.candidate import as_it_stands
from apex_refinery.repository.subjects.past import PastVersions, SubjectVersion
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace


class SkillEdit(Struct):
    present: SubjectVersion
    before: SubjectVersion | None
    """None for a new skill."""
    start: str | None = None
    """The acceptance of `before`."""
    moved_from: str | None = None
    is_proposed: bool = False
    """Not so for a skill that moved, or that only loads a changed file."""

    @property
    def subject(self) -> Subject:
        return self.present.subject


class BranchChanges(Struct):
    skills: list[SkillEdit]
    others: list[Drift]
    """Moves, deletions, links and attached files. They get a reason, and no proposal."""


def changes_of(workspace: Workspace, names: Sequence[str], cwd: Path, notify: Notify) -> BranchChanges:
    drifts = {it.path: it for it in (*_recorded_without_proof(workspace), *workspace.pending)}
    chosen = _named(workspace, drifts, names, cwd) if names else _of_this_branch(workspace, drifts, notify)
    skills, others = [], []
    for drift in sorted(chosen, key=lambda it: it.path):
        edit = _edit_of(workspace, drift, drift.subject) if drift.subject and not drift.is_attached else None
        skills += [edit] if edit else []
        others += [] if edit and edit.is_proposed else [drift]
    _require_no_new_lint_errors(workspace, [it.subject for it in skills if it.is_proposed])
    return BranchChanges(skills, others)


def as_loader(workspace: Workspace, subject: Subject) -> SkillEdit:
    present = _present(workspace, subject)
    return SkillEdit(present, present)


def _present(workspace: Workspace, subject: Subject) -> SubjectVersion:
    return SubjectVersion(subject, as_it_stands(workspace.inventory, subject), workspace.inventory)


def _recorded_without_proof(workspace: Workspace) -> list[Drift]:
    """The branch's accepted edits that were only recorded, or whose evidence the base has since outrun."""
    branch, found = workspace.presumed_branch, []
    for change in branch.new_changes if branch else ():
        for accepted in change.accepts if change.action in ("record", "promote") else ():
            subject = workspace.inventory.subjects.get(accepted.path)
            if subject and list(workspace.accepted[subject.path].heads) == [change.id]:
                approval = workspace.records.approvals.get(accepted.approval)
                needs = SubjectChange(workspace, change.action, accepted).needs_override()
                lacks_evidence = "evidence" in needs and not (approval and "evidence" in approval.waives)
                if lacks_evidence or not approval:
                    found.append(Drift(subject.path, workspace.inventory.name(subject), subject))
    return [it for it in found if it.subject and _differing_starts(workspace, it.subject)]


def _named(workspace: Workspace, drifts: dict[str, Drift], names: Sequence[str], cwd: Path) -> list[Drift]:
    chosen: dict[str, Drift] = {}
    for name in names:
        path, own = named_subject(workspace, name.strip(), cwd)
        loaded = workspace.attachments.graph.loaded(path)
        chosen |= {it.path: it for it in drifts.values() if it.is_attached and it.path in loaded}
        if drift := own or drifts.get(path):
            chosen[path] = drift
    return list(chosen.values())


def _of_this_branch(workspace: Workspace, drifts: dict[str, Drift], notify: Notify) -> list[Drift]:
    """The base's own drift is taken on only by a branch that changes no skill itself."""
    repository = workspace.repository
    own = [it for it in drifts.values() if not is_inherited(workspace, it)]
    if not own or repository.worktree.branch() == repository.settings.default_branch:
        return list(drifts.values())
    if inherited := [it.name for it in drifts.values() if it not in own]:
        notify(
            f"Left out, as the base has the same drift: {listed(inherited, 5)}. Name a skill to prove it too."
        )
    return own


def _differing_starts(workspace: Workspace, subject: Subject) -> list[str]:
    history = workspace.histories.get(subject.path, {})
    return [
        it for it in proven.possible_starts(workspace, subject.path) if history[it].digest != subject.digest
    ]


def _edit_of(workspace: Workspace, drift: Drift, subject: Subject) -> SkillEdit | None:
    """None where only its links changed."""
    present, history = _present(workspace, subject), workspace.histories.get(subject.path, {})
    if drift.moved_from:
        return SkillEdit(
            present, _departed(workspace, workspace.accepted[drift.moved_from]), None, drift.moved_from
        )
    starts = _differing_starts(workspace, subject)
    if history and not starts:
        return None
    if not any(history[id].digest for id in starts):
        return SkillEdit(present, None, is_proposed=True)
    past = PastVersions(workspace.inventory, subject.kind, subject.path)
    for id in starts:
        if before := past.kept(history[id].digest):
            return SkillEdit(present, before, id, is_proposed=True)
    raise _not_in_history(subject.path)


def _departed(workspace: Workspace, accepted: Accepted) -> SubjectVersion:
    head = accepted.any_head
    if before := PastVersions(workspace.inventory, head.kind, head.path).kept(head.digest):
        return before
    raise _not_in_history(head.path)


def _not_in_history(path: str) -> ApexError:
    return ApexError(
        f"No commit of this clone holds the accepted text of {path}, so there is nothing to compare with.",
        "In a shallow clone, run `git fetch --unshallow`. Otherwise accept the edit with `apex record`.",
    )


def _require_no_new_lint_errors(workspace: Workspace, subjects: Sequence[Subject]) -> None:
    """They would stop the approval, after the trials were paid for."""
    errors, new = lint_errors(workspace, subjects), list[str]()
    for subject in subjects:
        heads = workspace.accepted[subject.path].heads.values() if subject.path in workspace.accepted else ()
        known = {it for head in heads for it in head.lint_errors}
        new += (
            f"{it.path}: {it.message} ({it.rule})"
            for key, it in errors.get(subject.entry, ())
            if key not in known
        )
    if new:
        message = "\n  ".join(["The edit has new lint errors, so nothing was run:", *new])
        raise Refusal(message, "Correct them, then rerun. `apex lint` says how.")
