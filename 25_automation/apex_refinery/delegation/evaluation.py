"""A skill's health as it stands: its lint, its routing cases and its tests."""

from pathlib import Path
from typing import NamedTuple

from apex_refinery.base.errors import ApexError
from apex_refinery.base.findings import Finding
from apex_refinery.checks.inspection import Inspection, inspecting
from apex_refinery.checks.lint.run import lint
from apex_refinery.delegation import provenance
from apex_refinery.delegation.routing import Grade, Part, check_routing
from apex_refinery.promotion import skill_tests
from apex_refinery.proposals.targets import resolve_skill
from apex_refinery.store.session import Notify
from apex_refinery.subjects.candidate import as_it_stands
from apex_refinery.subjects.loose import skill_file_in
from apex_refinery.subjects.subject import Subject
from apex_refinery.trials.cases.discovery import is_case_material

_WORST_FIRST: tuple[Grade, ...] = ("fail", "warn", "pass")


class Evaluation(NamedTuple):
    skill: str
    status: Grade
    """The worst of its parts. What exists and could not be run is a warning."""
    lint: Part
    routing: Part
    tests: Part
    findings: list[Finding]


def evaluate(folder: Path, skill: str, runner: str | None, notify: Notify) -> Evaluation:
    try:
        with inspecting(folder, notify) as inspection:
            target = resolve_skill(inspection, skill, folder)
    except ApexError as error:
        return _lint_only(folder, skill, error)
    assert target.subject
    entry = inspection.repository.root / target.subject.entry
    tests = _tests(inspection, target.subject)
    return _summed(target.name, entry, check_routing(inspection, target, runner), tests)


def _lint_only(folder: Path, typed: str, why: ApexError) -> Evaluation:
    """With no `apex.yaml` over it, nobody has said what may be run."""
    place = folder / typed
    entry = skill_file_in(place) if place.is_dir() else place if place.name == "SKILL.md" else None
    if entry is None:
        raise why
    provenance.require_inside(folder.resolve(), entry)
    skipped = Part.not_run(why)
    return _summed(entry.resolve().parent.name, entry, skipped, skipped)


def _summed(name: str, entry: Path, routing: Part, tests: Part) -> Evaluation:
    report = lint([str(entry)]).report
    errors, others = len(report.errors), len(report.findings) - len(report.errors)
    linted = Part(
        "fail" if errors else "warn" if others else "pass", f"Errors: {errors}. Warnings: {others}."
    )
    status = min((linted.status, routing.status, tests.status), key=_WORST_FIRST.index)
    return Evaluation(name, status, linted, routing, tests, report.findings)


def _tests(inspection: Inspection, subject: Subject) -> Part:
    candidate = as_it_stands(inspection.inventory, subject)
    commands = skill_tests.test_commands(inspection, subject, candidate)
    if not commands:
        return Part("pass", "It has no tests.")
    try:
        _require_committed_code(inspection, subject)
    except ApexError as error:
        return Part.not_run(error)
    failures = tuple(skill_tests.failures(inspection, subject, candidate, commands))
    summary = f"{len(commands) - len(failures)} of {len(commands)} test commands passed."
    return Part("fail" if failures else "pass", summary, failures)


def _is_text(name: str) -> bool:
    return name.endswith(".md") or (name.endswith(".json") and is_case_material(name))


def _require_committed_code(inspection: Inspection, subject: Subject) -> None:
    """Tests run with the user's own access. Only prose and cases may be the agent's."""
    repository = inspection.repository
    provenance.require_committed_settings(inspection)
    changed = provenance.uncommitted(repository.worktree, [repository.root / subject.path])
    for path in (it for it in changed if not _is_text(it.removeprefix(subject.prefix))):
        raise ApexError(f"{path} is not committed, and the tests could run it.", "Ask the user to commit it.")
