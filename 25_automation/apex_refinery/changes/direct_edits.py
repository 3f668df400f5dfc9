"""`apex record`: accept a direct edit of a skill."""

from collections.abc import Sequence
from pathlib import Path

from apex_refinery.changes.authority import authorise, with_locks
from apex_refinery.changes.proposals.records import id_stem
from apex_refinery.changes.proposals.request import require_reason
from apex_refinery.checks.check import outcomes
from apex_refinery.checks.gates.lint import lint_errors
from apex_refinery.common.errors import ApexError
from apex_refinery.common.findings import Finding
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count
from apex_refinery.repository.changes import ChangeDraft, save_change, will_commit
from apex_refinery.repository.drift import Drift
from apex_refinery.repository.record_types import Acceptance
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subject_change import SubjectChange
from apex_refinery.repository.subjects.names import find_subject, no_such_subject
from apex_refinery.repository.subjects.sources import UNREADABLE
from apex_refinery.repository.subjects.subject import Subject, identity
from apex_refinery.repository.sync import require_views_in_sync
from apex_refinery.repository.workspace import Workspace, open_workspace


class Recorded(Struct):
    id: str | None
    """None where every named skill already matched its record."""
    path: str | None
    commit: str | None
    branch: str | None
    accepted: list[Acceptance]
    lint_errors: list[Finding]
    uncommitted: list[str]


def record(
    folder: Path,
    targets: Sequence[str] | None,
    reason: str,
    notify: Notify,
    *,
    commit: bool | None = None,
    dry_run: bool = False,
) -> Recorded:
    """Accept the named skills as they are on disk, or with no `targets` all that have drifted."""
    reason = require_reason(reason, "Say why the skill changed")
    with open_workspace(folder, notify, to_write=True, dry_run=dry_run) as workspace:
        repository = workspace.repository
        commit = will_commit(repository, commit, dry_run=dry_run)
        workspace.records.require_readable()
        drifts = workspace.drifts
        if targets is not None:
            chosen = (named_drift(workspace, target, folder) for target in targets)
            drifts = list({drift.path: drift for drift in chosen if drift}.values())
        if not drifts:
            return Recorded(None, None, None, None, [], [], [])
        accepts, errors = acceptances(workspace, drifts)
        author = repository.worktree.author() or ""
        changes = (with_locks(SubjectChange(workspace, "record", it, author)) for it in accepts)
        granted = [authorise(it, f"apex approve {it.accepted.path}") for it in changes]
        accepts = [it.accepted for it in granted]
        require_views_in_sync(repository, workspace.views, notify, commit=commit, dry_run=dry_run)
        draft = ChangeDraft(
            action="record",
            title=f"record {id_stem(drifts[0].name) if len(drifts) == 1 else count(len(drifts), 'skill')}",
            summary=reason,
            subject=drifts[0].path if len(drifts) == 1 else None,
            accepts=accepts,
            records=[record for it in granted for record in it.records],
            rests_on=[it.approval for it in accepts if it.approval],
            override=any(it.is_override for it in granted),
            checks=outcomes({"lint": errors}),
        )
        saved = save_change(repository, draft, notify, commit=commit, dry_run=dry_run)
        path, pending = repository.path_of("change", saved.change), uncommitted(workspace, drifts)
        return Recorded(saved.change, path, saved.commit, saved.branch, accepts, errors, pending)


def acceptances(workspace: Workspace, drifts: Sequence[Drift]) -> tuple[list[Acceptance], list[Finding]]:
    """What a change record says to accept `drifts`, and the lint errors that it accepts with them."""
    errors = lint_errors(workspace, [drift.subject for drift in drifts if drift.subject])
    accepts = []
    for drift in drifts:
        if drift.moved_from:
            accepts.append(acceptance(workspace, drift.moved_from, drift.name, None))
        accepted = acceptance(workspace, drift.path, drift.name, drift.subject)
        found = errors.get(drift.subject.entry, ()) if drift.subject else ()
        fingerprints = sorted({fingerprint for fingerprint, _ in found})
        accepts.append(accepted.replace(moved_from=drift.moved_from or "", lint_errors=fingerprints))
    return accepts, [found for pairs in errors.values() for _, found in pairs]


def uncommitted(workspace: Workspace, drifts: Sequence[Drift]) -> list[str]:
    """The subjects among `drifts` that differ from HEAD: CI will not see them until they are committed."""
    dirty = set()
    for row in workspace.repository.worktree.status(["."]):
        path = identity(row[3:])
        while path and path not in dirty:
            dirty.add(path)
            path = path.rpartition("/")[0]

    def files_of(drift: Drift) -> list[str]:
        subject = drift.subject
        return [identity(subject.prefix + name) for name in subject.hashes] if subject else []

    return [it.path for it in drifts if not dirty.isdisjoint((it.path, it.moved_from, *files_of(it)))]


def acceptance(workspace: Workspace, path: str, name: str, subject: Subject | None) -> Acceptance:
    for file, hash in subject.hashes.items() if subject else ():
        if hash == UNREADABLE:
            raise ApexError(f"{file} in {path} cannot be read.", "Make it readable, or have git ignore it.")
    latest = workspace.accepted.get(path)
    kind = subject.kind if subject else workspace.accepted[path].any_head.kind
    return Acceptance(
        path=path,
        name=name,
        kind=kind,
        digest=subject.digest if subject else None,
        links=workspace.inventory.links_to(subject) if subject else [],
        parents=sorted(latest.heads) if latest else [],
        gaps=latest.missing_parents if latest else [],
    )


def named_drift(workspace: Workspace, target: str, cwd: Path) -> Drift | None:
    """A deleted or moved skill is also found by its old name or path."""
    inventory, root, drifts = workspace.inventory, workspace.repository.root, workspace.drifts
    spelled = {target.strip("/").removeprefix("./").removesuffix("/SKILL.md")}
    if (absolute := (cwd / target).resolve()).is_relative_to(root):
        spelled.add(absolute.relative_to(root).as_posix().removesuffix("/SKILL.md"))
    subject = find_subject(inventory, target, cwd)
    if subject and subject.path not in inventory.subjects:  # Naming an instruction file starts to govern it.
        return Drift(subject.path, inventory.name(subject), subject)
    for drift in drifts:
        if subject and drift.path == subject.path:
            return drift
    for drift in drifts:
        old = drift.moved_from if drift.subject else drift.path
        if old and not spelled.isdisjoint((old, workspace.accepted[old].any_head.name)):
            return drift
    if subject is None:
        raise no_such_subject(inventory, target, cwd, [drift.name for drift in drifts])
    return None
