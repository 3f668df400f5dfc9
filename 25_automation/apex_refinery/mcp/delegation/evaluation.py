"""A skill's health as it stands: its lint, its routing cases and its tests."""

import os
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from apex_refinery.changes import case_sets
from apex_refinery.changes.promotion import skill_tests
from apex_refinery.changes.proposals.targets import Target, resolve_skill
from apex_refinery.checks.lint.run import lint
from apex_refinery.common.agent_table import AGENTS
from apex_refinery.common.background import BackgroundJob
from apex_refinery.common.errors import ApexError
from apex_refinery.common.findings import Finding
from apex_refinery.common.layout import SETTINGS
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.engine.cases.case import Case, trigger_check
from apex_refinery.engine.check_types.table import should_trigger
from apex_refinery.engine.preparation import Experiment, ExperimentContext, prepare
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.scheduler import journal
from apex_refinery.engine.scheduler.history import Run
from apex_refinery.engine.spec import parse_spec
from apex_refinery.experiments.definition import named_runners
from apex_refinery.experiments.plugin_context import freeze_plugin_context
from apex_refinery.mcp.delegation import allowance, bounds, provenance
from apex_refinery.repository import run_folders
from apex_refinery.repository.session import Notify, settled_worktree
from apex_refinery.repository.subjects.candidate import as_it_stands
from apex_refinery.repository.subjects.loose import skill_file_in
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace, open_workspace

Grade = Literal["pass", "warn", "fail", "running"]
_WORST_FIRST: tuple[Grade, ...] = ("fail", "warn", "pass")
_JOBS: dict[str, "EvaluationJob"] = {}


class Part(Struct):
    status: Grade
    summary: str
    problems: tuple[str, ...] = ()

    @classmethod
    def not_run(cls, why: ApexError) -> "Part":
        return cls("warn", redact(f"Not run. {why.message} {why.remedy}"))


def _routing(workspace: Workspace, target: Target, runner: str | None, id: str) -> Part:
    """Only an agent can say whether it loads a skill. Without an agent runner, this part is not run."""
    try:
        provenance.require_shared_cases(workspace, target)
        standing = (held.case for held in case_sets.standing_cases(workspace, target))
        cases = [_routing_only(case) for case in standing if should_trigger(case) is not None]
        if not cases:
            return Part("pass", "It has no routing cases.")
        experiment = _trigger_experiment(workspace, target, cases, runner)
        return _graded(_run_trigger_cases(workspace, experiment, id), cases)
    except ApexError as error:
        return Part.not_run(error)


def _routing_only(case: Case) -> Case:
    return case.replace(checks=(trigger_check(bool(should_trigger(case))),), threshold=None)


def _agent_runner(workspace: Workspace, name: str | None) -> dict[str, object]:
    for each, options in named_runners(workspace).items():
        sees_skills = str(options.get("kind")) in AGENTS or "skills" in options.get("reports", ())
        if sees_skills and name in (None, each):
            return options
    called = f" called '{one_line(name, 40)}'" if name else ""
    raise ApexError(
        f"Routing cases need an agent runner, and {SETTINGS} has none{called}.",
        f"The user can name one under `agents.runners`, of kind {', '.join(AGENTS)}.",
    )


def _trigger_experiment(
    workspace: Workspace, target: Target, cases: list[Case], runner: str | None
) -> Experiment:
    assert target.subject
    subject, inventory, worktree = target.subject, workspace.inventory, workspace.repository.worktree
    spec = parse_spec({"runner": _agent_runner(workspace, runner), "rounds": 1})
    provenance.require_committed_settings(workspace)
    provenance.require_committed_commands(workspace, target, cases)
    skill, instructions = as_it_stands(inventory, subject), inventory.instructions(subject)
    variant = Variant(instructions_file=instructions.removeprefix(subject.prefix), skill=target.name)
    variant = variant.replace(files=skill.files, executable=skill.executable)
    plugin_context = freeze_plugin_context(inventory, subject, spec.runner.get("neighbours") is True, ())
    context = ExperimentContext(
        worktree.root, [worktree.root, worktree.git_dir], plugin_context=plugin_context
    )
    experiment = prepare(spec, {"A": variant}, cases, context, alone=True)
    provenance.require_committed_for_keys(workspace, subject, experiment)
    return experiment


def _run_trigger_cases(workspace: Workspace, experiment: Experiment, id: str) -> Run:
    repository = workspace.repository
    bounds.require_confined(experiment)
    folder = run_folders.folder_of(repository.worktree, id)
    with allowance.start_lock(repository.worktree):
        asked = allowance.stated_budget(repository)
        budget = allowance.grant(repository, None, experiment.design.trials, asked)
        return allowance.run_within(budget, experiment, folder)


def _graded(run: Run, cases: Sequence[Case]) -> Part:
    """An error says nothing about the skill, so it only warns."""
    by_id = {case.id: case for case in cases}
    missed = [_missed(by_id[trial.case]) for trial in run.trials if trial.status == "failed"]
    errors = [f"{trial.case}: {trial.error}" for trial in run.trials if trial.status == "error"]
    passed = sum(trial.status == "passed" for trial in run.trials)
    summary = f"{passed} of {len(cases)} routing cases passed, in one round. {run.ending.reason}".strip()
    return Part("fail" if missed else "pass" if passed == len(cases) else "warn", summary, (*missed, *errors))


def _missed(case: Case) -> str:
    return f"{'Not loaded' if should_trigger(case) else 'Loaded'} for: {one_line(redact(case.prompt), 200)}"


_RUNNING = Part("running", "Not finished. Follow it with get_skill_eval_run.")


class Evaluation(Struct):
    id: str
    skill: str
    status: Grade
    """The worst of its parts. A part that could not be run is a warning."""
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
    yield _with_status(so_far.replace(routing=_routing(workspace, target, runner, id)))


def _lint_only(id: str, folder: Path, typed: str, why: ApexError) -> Evaluation:
    """Outside a governed repository no settings say what may be run."""
    place = folder / typed
    entry = skill_file_in(place) if os.path.isdir(place) else place if place.name == "SKILL.md" else None
    if entry is None:
        raise why
    provenance.require_inside(folder.resolve(), entry)
    skipped = Part.not_run(why)
    return _with_status(
        _linted(id, entry.resolve().parent.name, entry).replace(routing=skipped, tests=skipped)
    )


def _linted(id: str, name: str, entry: Path) -> Evaluation:
    report = lint([str(entry)]).report
    errors, others = len(report.errors), len(report.findings) - len(report.errors)
    linted = Part(
        "fail" if errors else "warn" if others else "pass", f"Errors: {errors}. Warnings: {others}."
    )
    return Evaluation(id, name, "running", linted, _RUNNING, _RUNNING, report.findings)


def _with_status(done: Evaluation) -> Evaluation:
    grades = (done.lint.status, done.routing.status, done.tests.status)
    return done.replace(status=min(grades, key=_WORST_FIRST.index))


def _tests(workspace: Workspace, subject: Subject) -> Part:
    try:
        candidate = as_it_stands(workspace.inventory, subject)
        commands = skill_tests.test_commands(workspace, subject, candidate)
        if not commands:
            return Part("pass", "It has no tests.")
        provenance.require_committed_settings(workspace)
        provenance.require_committed_for_tests(workspace, subject)
    except ApexError as error:
        return Part.not_run(error)
    failures = tuple(skill_tests.failures(workspace, subject, candidate, commands))
    summary = f"{len(commands) - len(failures)} of {len(commands)} test commands passed."
    return Part("fail" if failures else "pass", summary, failures)


class EvaluationJob:
    """Goes on between an agent's calls, because clients give up on a long call."""

    def __init__(self, folder: Path, skill: str, runner: str | None) -> None:
        self._id, self._folder, self._is_stopping = f"EVAL-{secrets.token_hex(4)}", folder, False
        self._notes: list[str] = []
        steps = evaluate(self._id, folder, skill, runner, self._notes.append)
        self._latest = next(steps)
        self._job = BackgroundJob(self._follow, steps)
        _JOBS[self._id] = self

    @staticmethod
    def with_id(id: str) -> "EvaluationJob":
        if id not in _JOBS:
            problem = f"This server has started no evaluation '{one_line(id, 40)}'."
            raise ApexError(problem, "Start one with skill_eval_run.")
        return _JOBS[id]

    def wait(self, seconds: float, notify: Notify) -> Evaluation:
        """Returns the evaluation so far. Raises whatever ended it."""
        if self._job.ends_within(seconds):
            self._job.result()
        while self._notes:
            notify(self._notes.pop(0))
        return self._latest

    def stop(self, notify: Notify) -> Evaluation:
        """Its routing cases end, or never begin. Tests spend nothing, and run on to their own time-out."""
        self._is_stopping = True
        while _is_routing(latest := self.wait(allowance.SECONDS_BETWEEN_STOP_REQUESTS, notify)):
            worktree = settled_worktree(self._folder, lambda note: None, dry_run=True)
            journal.request_stop(run_folders.folder_of(worktree, self._id))
        return latest

    def _follow(self, steps: Iterator[Evaluation]) -> None:
        for so_far in steps:
            self._latest = so_far
            if self._is_stopping and _is_routing(so_far):
                self._latest = _with_status(so_far.replace(routing=Part("warn", "Not run. It was stopped.")))
                return


def _is_routing(so_far: Evaluation) -> bool:
    return so_far.routing.status == "running" and so_far.tests.status != "running"
