"""A skill's health as it stands: its lint, its routing cases and its tests."""

import os
from collections.abc import Iterator
from pathlib import Path

from apex_refinery.changes.promotion import skill_tests
from apex_refinery.changes.proposals.targets import resolve_skill
from apex_refinery.checks.lint.run import lint
from apex_refinery.common.errors import ApexError
from apex_refinery.common.findings import Finding
from apex_refinery.common.structs import Struct
from apex_refinery.mcp.delegation import provenance, trusted_code
from apex_refinery.mcp.delegation.trigger_cases import Grade, Part, check_routing
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.candidate import as_it_stands
from apex_refinery.repository.subjects.loose import skill_file_in
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace, open_workspace

_WORST_FIRST: tuple[Grade, ...] = ("fail", "warn", "pass")
_RUNNING = Part("running", "Not finished. Follow it with get_skill_eval_run.")


class Evaluation(Struct):
    id: str
    skill: str
    status: Grade
    """The worst of its parts. What exists and could not be run is a warning."""
    lint: Part
    routing: Part
    tests: Part
    findings: list[Finding]


def evaluate(id: str, folder: Path, skill: str, runner: str | None, notify: Notify) -> Iterator[Evaluation]:
    """Yields it as each part is done. `id` names the run of its routing cases."""
    try:
        with open_workspace(folder, notify) as workspace:
            target = resolve_skill(workspace, skill, folder)
    except ApexError as error:
        yield _lint_only(id, folder, skill, error)
        return
    assert target.subject
    yield (so_far := _linted(id, target.name, workspace.repository.root / target.subject.entry))
    yield (so_far := so_far.replace(tests=_tests(workspace, target.subject)))
    yield summed(so_far.replace(routing=check_routing(workspace, target, runner, id)))


def _lint_only(id: str, folder: Path, typed: str, why: ApexError) -> Evaluation:
    """With no `apex.yaml` over it, nobody has said what may be run."""
    place = folder / typed
    entry = skill_file_in(place) if os.path.isdir(place) else place if place.name == "SKILL.md" else None
    if entry is None:
        raise why
    provenance.require_inside(folder.resolve(), entry)
    skipped = Part.not_run(why)
    return summed(_linted(id, entry.resolve().parent.name, entry).replace(routing=skipped, tests=skipped))


def _linted(id: str, name: str, entry: Path) -> Evaluation:
    report = lint([str(entry)]).report
    errors, others = len(report.errors), len(report.findings) - len(report.errors)
    linted = Part(
        "fail" if errors else "warn" if others else "pass", f"Errors: {errors}. Warnings: {others}."
    )
    return Evaluation(id, name, "running", linted, _RUNNING, _RUNNING, report.findings)


def summed(done: Evaluation) -> Evaluation:
    grades = (done.lint.status, done.routing.status, done.tests.status)
    return done.replace(status=min(grades, key=_WORST_FIRST.index))


def _tests(workspace: Workspace, subject: Subject) -> Part:
    try:
        candidate = as_it_stands(workspace.inventory, subject)
        commands = skill_tests.test_commands(workspace, subject, candidate)
        if not commands:
            return Part("pass", "It has no tests.")
        provenance.require_committed_settings(workspace)
        trusted_code.require_committed_for_tests(workspace, subject)
    except ApexError as error:
        return Part.not_run(error)
    failures = tuple(skill_tests.failures(workspace, subject, candidate, commands))
    summary = f"{len(commands) - len(failures)} of {len(commands)} test commands passed."
    return Part("fail" if failures else "pass", summary, failures)
