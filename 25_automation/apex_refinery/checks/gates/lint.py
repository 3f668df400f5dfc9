"""No skill has a lint error that it did not have when it was last recorded."""

import posixpath
from collections.abc import Iterator, Sequence

from apex_refinery.base.findings import Finding
from apex_refinery.checks.inspection import Inspection
from apex_refinery.store.acceptance import Accepted, accepted_subjects
from apex_refinery.store.session import inside_own_commit
from apex_refinery.subjects.subject import Subject


def lint_errors(inspection: Inspection, subjects: Sequence[Subject]) -> dict[str, list[tuple[str, Finding]]]:
    """Each error with its fingerprint, by the subject's entry file."""
    if not subjects:
        return {}
    from apex_refinery.checks.lint.gate import skill_errors

    repository, entries = inspection.repository, [subject.entry for subject in subjects]
    return skill_errors(repository.root, entries, repository.settings.lint, _namesakes(inspection, subjects))


def _namesakes(inspection: Inspection, subjects: Sequence[Subject]) -> dict[str, str]:
    """For each of `subjects` that takes a name, the skill in the same folder that had it first."""
    inventory, changed = inspection.inventory, {subject.path for subject in subjects}
    folders = set(map(posixpath.dirname, changed))
    beside = [
        it
        for it in inventory.subjects.values()
        if it.kind == "skill" and posixpath.dirname(it.path) in folders
    ]
    first: dict[tuple[str, str], str] = {}
    taken = {}
    for subject in sorted(beside, key=lambda it: (it.path in changed, it.path)):
        holder = first.setdefault((posixpath.dirname(subject.path), inventory.name(subject)), subject.entry)
        if holder != subject.entry:
            taken[subject.entry] = holder
    return taken


def findings(inspection: Inspection) -> Iterator[Finding]:
    if not inspection.changes_are_readable or inside_own_commit():
        return
    # A new error comes with new bytes, so only the skills that have drifted are read.
    drifted = [
        (drift.subject, drift.moved_from or drift.path) for drift in inspection.drifts if drift.subject
    ]
    yield from _new_errors(inspection, drifted, inspection.accepted)
    if inspection.base is not None:
        yield from _accepted_on_this_branch(inspection, {subject.path for subject, _ in drifted})


def _new_errors(
    inspection: Inspection, subjects: list[tuple[Subject, str]], accepted: dict[str, Accepted]
) -> Iterator[Finding]:
    errors = lint_errors(inspection, [subject for subject, _ in subjects])
    for subject, recorded_as in subjects:
        heads = accepted[recorded_as].heads.values() if recorded_as in accepted else ()
        known = {fingerprint for head in heads for fingerprint in head.get("lint_errors", [])}
        yield from (found for fingerprint, found in errors.get(subject.entry, []) if fingerprint not in known)


def _accepted_on_this_branch(inspection: Inspection, drifted: set[str]) -> Iterator[Finding]:
    """`apex record` can accept a broken skill. The branch's reviewers should still hear of it."""
    assert inspection.base is not None
    repository, subjects = inspection.repository, inspection.inventory.subjects
    at_base = inspection.base.history.tree(inspection.base.merge_base, repository.catalog["change"].folder)
    older = [
        it for id, it in inspection.records.changes.items() if repository.path_of("change", id) in at_base
    ]
    broken = [
        (subjects[path], accepted.any_head.get("moved_from", path))
        for path, accepted in inspection.accepted.items()
        if path in subjects and path not in drifted and "lint_errors" in accepted.any_head
    ]
    for found in _new_errors(inspection, broken, accepted_subjects(older)) if older else ():
        yield found._replace(
            severity="warning", message=f"{found.message} (accepted by a record on this branch)"
        )
