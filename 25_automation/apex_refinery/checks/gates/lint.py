"""No skill has a lint error that it did not have when it was last recorded."""

import posixpath
from collections.abc import Iterator, Sequence

from apex_refinery.common.findings import Finding
from apex_refinery.repository.acceptance import Accepted, accepted_subjects
from apex_refinery.repository.journal import inside_own_commit
from apex_refinery.repository.record_types import ATTACHED
from apex_refinery.repository.subjects.kinds import kind_of
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace


def lint_errors(workspace: Workspace, subjects: Sequence[Subject]) -> dict[str, list[tuple[str, Finding]]]:
    """Each error with its fingerprint, by the subject's entry file."""
    subjects = [it for it in subjects if it.kind != ATTACHED]
    if not subjects:
        return {}
    from apex_refinery.checks.lint.run import skill_errors

    repository, entries = workspace.repository, [subject.entry for subject in subjects]
    return skill_errors(repository.root, entries, repository.settings.lint, _namesakes(workspace, subjects))


def _namesakes(workspace: Workspace, subjects: Sequence[Subject]) -> dict[str, str]:
    """For each of `subjects` that takes a name, the skill in the same folder that had it first."""
    inventory, changed = workspace.inventory, {subject.path for subject in subjects}
    folders = set(map(posixpath.dirname, changed))
    near = (it for it in inventory.subjects.values() if posixpath.dirname(it.path) in folders)
    beside = [it for it in near if kind_of(it).is_agent_skill]
    first: dict[tuple[str, str], str] = {}
    taken = {}
    for subject in sorted(beside, key=lambda it: (it.path in changed, it.path)):
        holder = first.setdefault((posixpath.dirname(subject.path), inventory.name(subject)), subject.entry)
        if holder != subject.entry:
            taken[subject.entry] = holder
    return taken


def findings(workspace: Workspace) -> Iterator[Finding]:
    if not workspace.changes_are_readable or inside_own_commit():
        return
    # A new error comes with new bytes, so only the skills that have drifted are read.
    drifted = [(drift.subject, drift.moved_from or drift.path) for drift in workspace.drifts if drift.subject]
    yield from _new_errors(workspace, drifted, workspace.accepted)
    if workspace.base is not None:
        yield from _accepted_on_this_branch(workspace, {subject.path for subject, _ in drifted})


def _new_errors(
    workspace: Workspace, subjects: list[tuple[Subject, str]], accepted: dict[str, Accepted]
) -> Iterator[Finding]:
    errors = lint_errors(workspace, [subject for subject, _ in subjects])
    for subject, recorded_as in subjects:
        heads = accepted[recorded_as].heads.values() if recorded_as in accepted else ()
        known = {fingerprint for head in heads for fingerprint in head.lint_errors}
        yield from (found for fingerprint, found in errors.get(subject.entry, []) if fingerprint not in known)


def _accepted_on_this_branch(workspace: Workspace, drifted: set[str]) -> Iterator[Finding]:
    """`apex record` can accept a broken skill. The branch's reviewers should still hear of it."""
    assert workspace.base is not None
    repository, subjects = workspace.repository, workspace.inventory.subjects
    at_base = workspace.base.history.tree(workspace.base.merge_base, repository.catalog["change"].folder)
    older = [
        it for id, it in workspace.records.changes.items() if repository.path_of("change", id) in at_base
    ]
    broken = [
        (subjects[path], accepted.any_head.moved_from or path)
        for path, accepted in workspace.accepted.items()
        if path in subjects and path not in drifted and accepted.any_head.lint_errors
    ]
    for found in _new_errors(workspace, broken, accepted_subjects(older)) if older else ():
        yield found.replace(
            severity="warning", message=f"{found.message} (accepted by a record on this branch)"
        )
