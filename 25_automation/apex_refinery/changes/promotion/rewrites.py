"""Rewriting a subject's files, for a promotion or a rollback."""

from collections.abc import Iterable
from contextlib import suppress

from apex_refinery.common.errors import ApexError, Refusal, Unreadable
from apex_refinery.common.files import content_hash
from apex_refinery.repository.changes import SavedChange, save_change
from apex_refinery.repository.deployment import Rollout, deploying
from apex_refinery.repository.record_types import ManifestVersion
from apex_refinery.repository.subjects.candidate import changed_names
from apex_refinery.repository.subjects.lines import with_line_ends_of
from apex_refinery.repository.subjects.manifests import VersionBump, version_bumps
from apex_refinery.repository.subjects.past import PastVersions, SubjectVersion
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.sync import require_views_in_sync
from apex_refinery.repository.transaction import Rewrite
from apex_refinery.repository.workspace import Workspace


def file_rewrites(present: SubjectVersion, wanted: SubjectVersion) -> dict[str, Rewrite]:
    """By path. A file keeps the line ends that it has in this checkout."""
    edits = {}
    for name in changed_names(present.content, wanted.content):
        old = present.stored(name) if name in present.content.files else None
        new = wanted.stored(name) if name in wanted.content.files else None
        if new is not None and new == wanted.content.files[name]:
            new = with_line_ends_of(old, new)
        expected = None if old is None else content_hash(old)
        edits[present.subject.prefix + name] = Rewrite(new, expected, name in wanted.content.executable)
    # Removals go first, so that a file can give way to a folder.
    return dict(sorted(edits.items(), key=lambda pair: pair[1].data is not None))


def over_the_working_tree(
    past: PastVersions, before: SubjectVersion, wanted: SubjectVersion
) -> dict[str, Rewrite]:
    """An edit that is already in the working tree is written again, so that it is committed too."""
    present = past.present()
    assert present
    prefix, edits = present.subject.prefix, file_rewrites(present, wanted)
    for name in changed_names(before.content, wanted.content):
        data = present.stored(name) if name in present.content.files else None
        edits.setdefault(prefix + name, Rewrite(data, None if data is None else content_hash(data)))
    return edits


def plugin_version_bumps(workspace: Workspace, subject: Subject) -> list[VersionBump]:
    """For the plugins that hold the subject. A manifest inside a subject is part of it, and is skipped."""
    inventory = workspace.inventory

    def lookup(path: str) -> bytes | None:
        with suppress(OSError, Unreadable):
            if inventory.lists(path) and inventory.follow(path) == path:
                return inventory.source.read(path)
        return None

    bumps = version_bumps(subject.prefix.removesuffix("/"), lookup)
    return [bump for bump in bumps if inventory.owner(bump.path) is None]


def manifest_versions(bumps: Iterable[VersionBump]) -> list[ManifestVersion]:
    return [ManifestVersion(path=it.path, before=it.before, after=it.after) for it in bumps]


def with_version_bumps(
    workspace: Workspace, edits: dict[str, Rewrite], bumps: list[VersionBump], *, commit: bool
) -> dict[str, Rewrite]:
    if commit:
        require_own_work_safe(workspace, edits, (it.path for it in bumps))
    return edits | {it.path: Rewrite(it.data, workspace.files.fingerprint(it.path)) for it in bumps}


def require_own_work_safe(workspace: Workspace, paths: Iterable[str], manifest_paths: Iterable[str]) -> None:
    """Our commit must not take in the user's other edits, nor replace what only their index holds."""
    shared = set(manifest_paths)
    for row in workspace.repository.worktree.status([*paths, *shared]):
        if row[3:] in shared or (row[0] not in " ?" and row[1] != " "):
            raise Refusal(
                f"{row[3:]} has uncommitted edits, and would be rewritten.",
                "Commit or stash them, then rerun.",
            )


def save_and_deploy(rollout: Rollout) -> SavedChange:
    workspace, notify, commit, dry_run = rollout.workspace, rollout.notify, rollout.commit, rollout.dry_run
    require_views_in_sync(workspace.repository, workspace.views, notify, commit=commit, dry_run=dry_run)
    with deploying(rollout):
        return save_change(workspace.repository, rollout.draft, notify, commit=commit, dry_run=dry_run)


def require_digest(workspace: Workspace, subject: Subject, digest: str | None) -> Workspace:
    """Checks the written subject before it is committed, or with no digest that it is gone.

    Returns the workspace that read it afresh.
    """
    fresh = Workspace(workspace.repository)
    now = fresh.inventory.same_subject(subject)
    if (now.digest if now else None) != digest:
        raise ApexError(
            f"{subject.path} does not have the expected digest once it is written. Nothing was kept.",
            "Something else may have edited it meanwhile, or a symbolic link differs. Look, then rerun.",
        )
    return fresh
