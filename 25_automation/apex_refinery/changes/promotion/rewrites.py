"""Putting other bytes in a subject's place, for a promotion or a rollback."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress

from apex_refinery.common.errors import ApexError, Refusal, Unreadable
from apex_refinery.common.files import content_hash
from apex_refinery.repository.changes import ChangeDraft
from apex_refinery.repository.record_types import ManifestVersion
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects import manifests
from apex_refinery.repository.subjects.candidate import Candidate, changed_names
from apex_refinery.repository.subjects.lines import with_line_ends_of
from apex_refinery.repository.subjects.past import PastVersions, SubjectVersion
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.transaction import Rewrite
from apex_refinery.repository.workspace import Workspace


def rewrites(present: SubjectVersion, wanted: SubjectVersion) -> dict[str, Rewrite]:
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
    """An edit that already lies in the working tree is written again, so that it is committed too."""
    present = past.present()
    assert present
    prefix, edits = present.subject.prefix, rewrites(present, wanted)
    for name in changed_names(before.content, wanted.content):
        data = present.stored(name) if name in present.content.files else None
        edits.setdefault(prefix + name, Rewrite(data, None if data is None else content_hash(data)))
    return edits


def plugin_version_bumps(workspace: Workspace, subject: Subject) -> list[manifests.VersionBump]:
    """In the manifests around the subject. Those inside any subject are that subject's own bytes."""
    inventory = workspace.inventory

    def lookup(path: str) -> bytes | None:
        with suppress(OSError, Unreadable):
            if inventory.lists(path) and inventory.follow(path) == path:
                return inventory.source.read(path)
        return None

    rises = manifests.version_bumps(subject.prefix.removesuffix("/"), lookup)
    return [rise for rise in rises if inventory.owner(rise.path) is None]


def described(rises: Iterable[manifests.VersionBump]) -> list[ManifestVersion]:
    return [ManifestVersion(path=it.path, before=it.before, after=it.after) for it in rises]


def manifest_rewrites(workspace: Workspace, rises: Iterable[manifests.VersionBump]) -> dict[str, Rewrite]:
    return {it.path: Rewrite(it.data, workspace.files.fingerprint(it.path)) for it in rises}


def require_own_work_safe(workspace: Workspace, paths: Iterable[str], manifest_paths: Iterable[str]) -> None:
    """Our commit must not take in the user's other edits, nor replace what only their index holds."""
    shared = set(manifest_paths)
    for row in workspace.repository.worktree.status([*paths, *shared]):
        if row[3:] in shared or (row[0] not in " ?" and row[1] != " "):
            raise Refusal(
                f"{row[3:]} has uncommitted edits, and would be rewritten.",
                "Commit or stash them, then rerun.",
            )


def deployed_too(
    workspace: Workspace,
    draft: ChangeDraft,
    versions: tuple[SubjectVersion, Candidate],
    notify: Notify,
    *,
    commit: bool,
    dry_run: bool,
) -> AbstractContextManager[None]:
    """Around the saving of `draft`. Only a widget lives anywhere but in its own file."""
    if not workspace.repository.is_widget(versions[0].subject.path):
        return nullcontext()
    from apex_refinery.widgets.deployment import Deployment

    return Deployment.of(workspace, *versions).alongside(draft, notify, commit=commit, dry_run=dry_run)


def confirmed(workspace: Workspace, subject: Subject, digest: str | None) -> Workspace:
    """Reads the subject afresh, after it is written and before it is committed."""
    fresh = Workspace(workspace.repository)
    now = fresh.inventory.same_subject(subject)
    if now is None or now.digest != digest:
        raise ApexError(
            f"{subject.path} does not have the expected digest once it is written. Nothing was kept.",
            "Something else may have edited it meanwhile, or a symbolic link differs. Look, then rerun.",
        )
    return fresh
