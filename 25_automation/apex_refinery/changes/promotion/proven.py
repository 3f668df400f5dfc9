"""An edit that `apex prove` filed. It is in the working tree already, and is promoted from there."""

from collections.abc import Sequence
from functools import partial

from apex_refinery.changes.promotion.rewrites import plugin_version_bumps
from apex_refinery.common.files import content_hash
from apex_refinery.repository.drift import Drift
from apex_refinery.repository.subjects import manifests, versions
from apex_refinery.repository.subjects.candidate import Candidate, hashes_after
from apex_refinery.repository.subjects.manifests import VersionBump
from apex_refinery.repository.subjects.past import SubjectVersion
from apex_refinery.repository.subjects.subject import Subject, digest_of
from apex_refinery.repository.transaction import Rewrite
from apex_refinery.repository.workspace import Workspace


def possible_starts(workspace: Workspace, path: str) -> list[str]:
    """The acceptances that an edit may be tried against: the base's latest, or else the branch's."""
    branch, history = workspace.presumed_branch, workspace.histories.get(path, {})
    of_base = [id for id in branch.heads_of(path) if id in history] if branch else []
    own = sorted(workspace.accepted[path].heads) if path in workspace.accepted else []
    return list(dict.fromkeys([*of_base, *own]))


def no_skill(subject: Subject) -> SubjectVersion:
    """What a new skill is compared with."""
    return SubjectVersion(subject._replace(hashes={}, digest=""), Candidate({}, frozenset(), ""))


def with_version_raised(before: SubjectVersion, present: SubjectVersion, reason: str | None) -> Candidate:
    subject, content = present.subject, present.content
    raised = versions.raised(subject.entry_name, before.content.files, content.files, reason)
    files = content.files | {name: data for name, data in raised.items() if f"{name}/" not in subject.hashes}
    return content._replace(files=files, digest=digest_of(hashes_after(subject, content, files)))


def filed_proposal(workspace: Workspace, subject: Subject) -> str | None:
    """The one that `apex prove` filed for these bytes, unless it is promoted or superseded."""
    records = workspace.records
    same = (
        id
        for id, it in records.proposals.items()
        if (it.subject.path, it.edited_digest) == (subject.path, subject.digest)
        if id not in records.superseded_by and records.is_proven(id)
    )
    waiting = (id for id in same if records.decisions.statuses.get(id) != "promoted")
    return max(waiting, key=records.filed_at.__getitem__, default=None)


def filed_reason(workspace: Workspace, drift: Drift) -> str | None:
    """What `apex prove` was told about this move, deletion or attached file."""
    wanted = drift.path, drift.subject.digest if drift.subject else None
    changes = reversed(workspace.records.changes.values())
    return next(
        (it.summary for it in changes if any((ref.path, ref.digest) == wanted for ref in it.proves)), None
    )


def owed_version_bumps(workspace: Workspace, subject: Subject) -> list[VersionBump]:
    """A branch raises its plugin's version once, however many skills it changes, and maybe by hand."""
    bumps, branch = plugin_version_bumps(workspace, subject), workspace.presumed_branch
    if not (bumps and branch):
        return bumps
    read = partial(branch.base.history.text, branch.base.tip)
    at_base = manifests.version_bumps(
        subject.prefix.removesuffix("/"), lambda path: (read(path) or "").encode()
    )
    unraised = {(it.path, it.before) for it in at_base}
    return [it for it in bumps if (it.path, it.before) in unraised]


def uncommitted_files(workspace: Workspace, places: Sequence[str]) -> dict[str, Rewrite]:
    """Each is written again as it is, so that the edit and its cases are committed with their record."""
    repository, edits = workspace.repository, {}
    for path in (row[3:] for row in repository.worktree.status(places)) if places else ():
        file, owner = repository.root / path, workspace.inventory.owner(path)
        is_of_nested_skill = owner is not None and not {owner.path, path} & set(places)
        if is_of_nested_skill or file.is_symlink() or file.is_dir() or "__pycache__" in file.parts:
            continue
        data = file.read_bytes() if file.exists() else None
        edits[path] = Rewrite(data, None if data is None else content_hash(data))
    return edits
