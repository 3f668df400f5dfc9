"""`apex record`: accept a direct edit of a skill."""

import posixpath
from collections.abc import Collection, Sequence
from pathlib import Path

from apex_refinery.changes.authority import authorise, with_locks
from apex_refinery.changes.proposals.records import id_stem
from apex_refinery.changes.proposals.request import require_reason
from apex_refinery.checks.check import outcomes
from apex_refinery.checks.gates.lint import lint_errors
from apex_refinery.checks.gates.lost_fixes import findings_in
from apex_refinery.common.errors import ApexError
from apex_refinery.common.findings import Finding
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count
from apex_refinery.repository.changes import ChangeDraft, save_change, will_commit
from apex_refinery.repository.drift import Drift
from apex_refinery.repository.record_types import ATTACHED, Acceptance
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
    newly_governed: Sequence[Acceptance] = ()
    """Unchanged attached files that got their first record."""
    lost_fixes: Sequence[Finding] = ()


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
        drifts = workspace.pending if targets is None else _chosen(workspace, targets, folder)
        adopted = first_records(workspace, {drift.path for drift in drifts})
        if not (drifts or adopted):
            return Recorded(None, None, None, None, [], [], [])
        accepts, errors = acceptances(workspace, drifts)
        author = repository.worktree.author() or ""
        changes = (with_locks(SubjectChange(workspace, "record", it, author)) for it in accepts)
        granted = [authorise(it, f"apex approve {it.accepted.path}") for it in changes]
        accepts = [with_verdict(workspace, it.accepted) for it in granted]
        require_views_in_sync(repository, workspace.views, notify, commit=commit, dry_run=dry_run)
        own = [it for it in drifts if not it.is_attached] or drifts
        what = count(len(own or adopted), "skill" if own and not own[0].is_attached else "file")
        draft = ChangeDraft(
            action="record",
            title=f"record {id_stem(own[0].name) if len(own) == 1 else what}",
            summary=reason,
            subject=own[0].path if len(own) == 1 else None,
            accepts=[*accepts, *adopted],
            records=[record for it in granted for record in it.records],
            rests_on=[it.approval for it in accepts if it.approval],
            override=any(it.is_override for it in granted),
            checks=outcomes({"lint": errors}),
        )
        lost = findings_in(workspace, [it.subject for it in drifts if it.subject])
        saved = save_change(repository, draft, notify, commit=commit, dry_run=dry_run)
        path, pending = repository.path_of("change", saved.change), uncommitted(workspace, drifts)
        details = (accepts, errors, pending, adopted, lost)
        return Recorded(saved.change, path, saved.commit, saved.branch, *details)


def _chosen(workspace: Workspace, targets: Sequence[str], cwd: Path) -> list[Drift]:
    drifts = [drift for target in targets for drift in named_drifts(workspace, target, cwd)]
    if drifts and all(it.is_attached for it in drifts):
        # Files that were approved together are recorded together, whichever of them is named.
        attached = [it for it in workspace.pending if it.is_attached]
        changes = (SubjectChange(workspace, "record", it) for it in acceptances(workspace, attached)[0])
        drifts += [it for it, change in zip(attached, changes, strict=True) if with_locks(change).approval()]
    return list({drift.path: drift for drift in drifts}.values())


def first_records(workspace: Workspace, left_out: Collection[str] = ()) -> list[Acceptance]:
    """For the newly governed files that have no record yet, and are as the merge base has them."""
    attachments = workspace.attachments
    present = (attachments.now(path) for path in attachments.unrecorded if path not in left_out)
    unchanged = (it for it in present if it and attachments.is_as_before(it.path, it.digest))
    overlooked = filter(attachments.predates_its_record, workspace.inventory.subjects.values())
    return [acceptance(workspace, it.path, it.path, it) for it in (*unchanged, *overlooked)]


def with_verdict(workspace: Workspace, accepted: Acceptance) -> Acceptance:
    """Evidence belongs to bytes, however they come in."""
    return accepted.replace(verdict=SubjectChange(workspace, "record", accepted).assessment().verdict or "")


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
    kind = subject.kind if subject else latest.any_head.kind if latest else ATTACHED
    links = workspace.inventory.links_to(subject) if subject and kind != ATTACHED else []
    if subject and latest:  # A link that is on record stays there for as long as it leads to the subject.
        links += workspace.inventory.aliases(subject.entry).keys() & latest.any_head.links
    return Acceptance(
        path=path,
        name=name,
        kind=kind,
        digest=subject.digest if subject else None,
        links=sorted({*links, *workspace.policies.tightening_links(path)}) if subject else [],
        parents=sorted(latest.heads) if latest else [],
        gaps=latest.missing_parents if latest else [],
    )


def named_drifts(workspace: Workspace, target: str, cwd: Path) -> list[Drift]:
    """The named subject if it changed, and then the changed attached files that are loaded with it."""
    path, own = named_subject(workspace, target, cwd)
    loaded = workspace.attachments.graph.loaded(path)
    attached = [it for it in workspace.pending if it.is_attached and it.path in loaded - {path}]
    return [own, *attached] if own else attached


def named_subject(workspace: Workspace, target: str, cwd: Path) -> tuple[str, Drift | None]:
    """A deleted or moved skill is also found by its old name or path, and a plugin by its folder."""
    inventory, root, graph = workspace.inventory, workspace.repository.root, workspace.attachments.graph
    drifts = {drift.path: drift for drift in workspace.pending}
    spellings = [target.strip("/").removeprefix("./")]
    if (absolute := (cwd / target).resolve()).is_relative_to(root):
        spellings.append(absolute.relative_to(root).as_posix())
    spelled = {it.removesuffix("/SKILL.md") for it in spellings}
    for path in map(identity, spellings):
        if path in graph.attached and (path in drifts or path in workspace.accepted):
            return path, drifts.get(path)
    subject = find_subject(inventory, target, cwd)
    if subject and subject.path not in inventory.subjects:  # Naming an instruction file starts to govern it.
        return subject.path, Drift(subject.path, inventory.name(subject), subject)
    if subject and subject.path in drifts:
        return subject.path, drifts[subject.path]
    if drift := _by_former_name(workspace, spelled):
        return drift.path, drift
    if subject:
        return subject.path, None
    for path in (*(it or "." for it in graph.plugins), *graph.attached):
        if path in spelled or (path in graph.plugins and target == posixpath.basename(path)):
            return path, None
    raise no_such_subject(inventory, target, cwd, [drift.name for drift in drifts.values()])


def _by_former_name(workspace: Workspace, spelled: set[str]) -> Drift | None:
    for drift in (it for it in workspace.pending if not it.is_attached):
        old = drift.moved_from if drift.subject else drift.path
        if old and not spelled.isdisjoint((old, workspace.accepted[old].any_head.name)):
            return drift
    return None
