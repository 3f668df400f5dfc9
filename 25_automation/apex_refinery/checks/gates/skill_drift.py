"""No skill was added, edited, moved or deleted without a change record."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from apex_refinery.checks import rules
from apex_refinery.checks.gates.lock_files import lock_file_update
from apex_refinery.common import limits
from apex_refinery.common.findings import Finding
from apex_refinery.common.text import count
from apex_refinery.repository.acceptance import Accepted
from apex_refinery.repository.drift import Drift
from apex_refinery.repository.journal import inside_own_commit
from apex_refinery.repository.policy.policies import Policy
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.kinds import KINDS
from apex_refinery.repository.subjects.sources import UNREADABLE, CommittedFiles
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace

_MOST_NAMED = 5
_OF_THE_BASE = (
    "This branch did not cause it. On a branch of its own, run `apex prove SKILL --reason TEXT`, "
    "then `apex approve SKILL`."
)


def findings(workspace: Workspace) -> Iterator[Finding]:
    graded = [(_graded(workspace, policies, found), path) for policies, found, path in _findings(workspace)]
    paths: dict[str, list[str]] = {}
    for found, path in graded:
        paths.setdefault(found.remedy, []).extend([path] if path else [])
    for found, _ in graded:
        yield found.replace(remedy=_naming(found.remedy, paths[found.remedy]))


def _graded(workspace: Workspace, policies: list[Policy], found: Finding) -> Finding:
    # A hook that runs during our own commit may see a skill with the user's edit stashed away.
    if inside_own_commit() or all(it.level == "observe" and not it.is_strict for it in policies):
        return found.replace(severity="warning")
    if any(it.is_strict for it in policies) and "apex record" in found.remedy:
        return found.replace(severity="error", remedy=_proof_remedy(workspace))
    return found


def _proof_remedy(workspace: Workspace) -> str:
    """It repeats a base that is another branch. One such as CI's `HEAD^1` means nothing in another clone."""
    default = workspace.repository.settings.default_branch
    name = workspace.base.name if workspace.base else default
    is_implied = name in (default, f"origin/{default}") or re.search(r"[~^@]|HEAD$|^[0-9a-f]{7,}$", name)
    base = "" if is_implied else f" --base {shlex.quote(name)}"
    return (
        f"Run `apex prove SKILL --reason TEXT{base}`, then have it approved with `apex approve SKILL{base}`. "
        "Or restore it."
    )


def _naming(remedy: str, paths: list[str]) -> str:
    """One command settles all the findings that share a remedy, so it names them all if they are few."""
    if not 0 < len(paths) <= _MOST_NAMED:
        return remedy.replace("apex prove SKILL ", "apex prove ")
    names = shlex.join(f"./{it}" if it.startswith("-") else it for it in paths)
    return re.sub(r"(?<=apex )(record|prove|approve) SKILL", lambda it: f"{it[1]} {names}", remedy)


def _findings(workspace: Workspace) -> Iterator[tuple[list[Policy], Finding, str | None]]:
    """Each with the policies that grade it, and the path that its remedy takes as SKILL."""
    own = workspace.policies.own
    if not workspace.changes_are_readable:
        path = min(item.path for item in workspace.records.items["change"] if item.state != "sound")
        message = "drift cannot be checked while this change record is unreadable"
        yield [own(None)], rules.DRIFT_PARENT.at(path, message, remedy=rules.REGISTRY_BLOCKED.remedy), None
        return
    for drift in workspace.drifts:
        if update := lock_file_update(workspace, drift):
            yield [], update, drift.path  # The settings allow it, so no policy makes it an error.
        elif workspace.repository is not workspace.as_written and is_inherited(workspace, drift):
            found = _finding(workspace, drift)
            yield (
                [],
                found.replace(message=f"in the base already, {found.message}", remedy=_OF_THE_BASE),
                drift.path,
            )
        else:
            yield _policies(workspace, drift), _finding(workspace, drift), drift.path
    for kind in KINDS.values():
        paths = (it.path for it in workspace.inventory.subjects.values() if it.row == kind.name)
        for path, found in kind.drift(workspace.as_written, workspace.repository, paths):
            yield [own(path)], found, path
    for entry in workspace.inventory.unfollowed_links:
        target = os.path.realpath(workspace.repository.root / entry)
        where = "outside the repository" if os.path.exists(target) else "nowhere"
        if os.path.exists(target) and Path(target).is_relative_to(workspace.repository.root):
            where = f"to a file that git does not list, or through more than {limits.SYMLINK_HOPS} links"
        message = f"this link leads {where}, so the skill's text is not governed"
        yield [own(None)], rules.DRIFT_OUTSIDE.at(entry, message), None


def _policies(workspace: Workspace, drift: Drift) -> list[Policy]:
    """What loads a skill tightens its policy only for a branch's own edit, so older drift fails nobody."""
    policies, paths = workspace.policies, (drift.path, drift.moved_from or drift.path)
    if not (drift.is_attached or (workspace.base and _is_of_this_branch(workspace, drift))):
        return list(map(policies.own, paths))
    is_elsewhere = drift.moved_from or not drift.subject
    heads = workspace.accepted[paths[1]].heads.values() if is_elsewhere and not drift.is_attached else ()
    lost = [*drift.lost_links, *(link for head in heads for link in head.links)]
    return [policies.of(path, lost=lost) for path in paths]


def is_inherited(workspace: Workspace, drift: Drift) -> bool:
    """The base has the same bytes and the same records. With no branch on it, the base itself is checked."""
    branch, attachments = workspace.presumed_branch, workspace.attachments
    if branch is None or drift.gained_links:
        return False
    paths = filter(None, (drift.path, drift.moved_from))
    if any(workspace.accepted.get(it) != branch.accepted_at_base.get(it) for it in paths):
        return False
    if drift.is_attached:
        is_same = attachments.is_as_before(drift.path, drift.subject.digest if drift.subject else None)
    else:
        is_same = not _is_of_this_branch(workspace, drift)
    return is_same and bool(branch.new_changes or branch.changed_paths)


def _is_of_this_branch(workspace: Workspace, drift: Drift) -> bool:
    earlier, subject = workspace.attachments.earlier, drift.subject
    assert earlier
    if subject is None:
        return earlier.lists(drift.path) or earlier.lists(f"{drift.path}/SKILL.md")
    before, aliases = earlier.same_subject(subject), workspace.inventory.aliases(subject.entry)
    return before is None or before.digest != subject.digest or earlier.aliases(subject.entry) != aliases


def _of_attached(workspace: Workspace, drift: Drift) -> Finding:
    """For one that has no record yet, or that is gone."""
    attachments = workspace.attachments
    if drift.subject is None:
        rule, what = rules.DRIFT_DELETED, "deleted"
    else:
        is_new = drift.path in workspace.accepted or attachments.before(drift.path) is None
        rule, what = (rules.DRIFT_ADDED, "added") if is_new else (rules.DRIFT_EDITED, "edited")
    return rule.at(drift.path, f"{drift.name} was {what} with no change record")


def _loaded_with(workspace: Workspace, path: str) -> str:
    subjects = workspace.inventory.subjects
    loaders = sorted(workspace.attachments.graph.loaders(path) & subjects.keys())
    if not loaders:
        return "; agents load it, and its path serves as SKILL"
    others = f" and {count(len(loaders) - 1, 'other skill')}" if loaders[1:] else ""
    return f"; an agent loads it with {workspace.inventory.name(subjects[loaders[0]])}{others}"


def _finding(workspace: Workspace, drift: Drift) -> Finding:
    if not drift.is_attached:
        return _of_subject(workspace, drift)
    accepted = workspace.accepted.get(drift.path)
    has_record = accepted and accepted.digests != {None} and drift.subject
    found = (_of_subject if has_record else _of_attached)(workspace, drift)
    message = found.message.replace(drift.name, "this file", 1)
    return found.replace(message=message + _loaded_with(workspace, drift.path))


def _of_subject(workspace: Workspace, drift: Drift) -> Finding:
    subject, accepted = drift.subject, workspace.accepted.get(drift.path)
    path = subject.entry if subject else drift.path
    if subject and (unreadable := [name for name, hash in subject.hashes.items() if hash == UNREADABLE]):
        return rules.DRIFT_EDITED.at(
            subject.prefix + unreadable[0], "it cannot be read", remedy="Make it readable."
        )
    if drift.moved_from:
        return rules.DRIFT_MOVED.at(path, f"{drift.name} was moved here from {drift.moved_from}")
    if accepted and accepted.missing_parents:
        missing = ", ".join(accepted.missing_parents)
        return rules.DRIFT_PARENT.at(path, f"the history of {drift.name} builds on {missing}, which is gone")
    if subject is None:
        return rules.DRIFT_DELETED.at(path, f"{drift.name} was deleted, or is now ignored by git")
    if accepted is None or accepted.digests == {None}:
        return rules.DRIFT_ADDED.at(path, f"{drift.name} was added with no change record")
    if drift.lost_links:
        return rules.DRIFT_LINK.at(drift.lost_links[0], f"this link no longer leads to {drift.path}")
    if drift.gained_links:
        message = f"this new link loads {drift.path} from a place with a stricter policy"
        return rules.DRIFT_LINK.at(drift.gained_links[0], message)
    if len(accepted.digests) > 1 and not _was_edited_on_this_branch(workspace, subject, accepted):
        return rules.DRIFT_MERGED.at(path, f"{drift.name} merges the edits of {' and '.join(accepted.heads)}")
    return rules.DRIFT_EDITED.at(path, f"{drift.name} was edited since {max(accepted.heads)} accepted it")


def _was_edited_on_this_branch(workspace: Workspace, subject: Subject, accepted: Accepted) -> bool:
    """The records cannot say what a merge gave. Where the merge is already in the base, the base can."""
    repository, base = workspace.repository, workspace.base
    heads = [repository.path_of("change", id) for id in accepted.heads]
    if base is None or len(base.history.tree(base.merge_base, *heads)) < len(heads):
        return False
    before = Inventory(repository, CommittedFiles(repository.worktree, base.merge_base)).same_subject(subject)
    return before is None or before.digest != subject.digest
