"""No skill has a lint error that it did not have when it was last recorded."""

from collections.abc import Iterable, Iterator

from apex_refinery.base.findings import Finding
from apex_refinery.checks.inspection import Inspection
from apex_refinery.store.acceptance import Accepted, accepted_subjects
from apex_refinery.store.session import inside_own_commit
from apex_refinery.subjects.subject import Subject


def lint_errors(inspection: Inspection, subjects: Iterable[Subject]) -> dict[str, list[tuple[str, Finding]]]:
    """Each error with its fingerprint, by the subject's entry file."""
    entries = [subject.entry for subject in subjects]
    if not entries:
        return {}
    from apex_refinery.checks.lint.gate import skill_errors

    return skill_errors(inspection.repository.root, entries, inspection.repository.settings.lint)


def findings(inspection: Inspection) -> Iterator[Finding]:
    if not inspection.changes_are_readable or inside_own_commit():
        return
    # A skill that still has its recorded bytes can have no new error, so only the others are read.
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
