"""Playing a skill's trigger cases once each, within the agents' allowance."""

from collections.abc import Sequence
from typing import Literal

from apex_refinery.changes import case_sets
from apex_refinery.changes.proposals.targets import Target
from apex_refinery.common.errors import ApexError
from apex_refinery.common.layout import SETTINGS
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.engine import run as engine
from apex_refinery.engine.cases.case import Case, trigger_check
from apex_refinery.engine.preparation import Experiment, ExperimentContext, prepare
from apex_refinery.engine.projection import require_boundable
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.scheduler.history import Run
from apex_refinery.engine.spec import parse_spec
from apex_refinery.experiments.definition import named_runners
from apex_refinery.experiments.plugin_context import freeze_plugin_context
from apex_refinery.mcp.delegation import allowance, bounds, provenance, shared_files, trusted_code
from apex_refinery.mcp.delegation.experiments import stated_budget
from apex_refinery.repository import run_folders
from apex_refinery.repository.subjects.candidate import as_it_stands
from apex_refinery.repository.workspace import Workspace

Grade = Literal["pass", "warn", "fail", "running"]
_AGENTS = ("claude-code", "codex", "pi")


class Part(Struct):
    status: Grade
    summary: str
    problems: tuple[str, ...] = ()

    @classmethod
    def not_run(cls, why: ApexError) -> "Part":
        return cls("warn", redact(f"Not run. {why.message} {why.remedy}"))


def check_routing(workspace: Workspace, target: Target, runner: str | None, id: str) -> Part:
    """Only an agent can say whether it loads a skill. With no runner for one, nothing is guessed."""
    try:
        shared_files.require_shared_cases(workspace, target)
        standing = (held.case for held in case_sets.standing_cases(workspace, target))
        cases = [_routing_only(case) for case in standing if case.should_trigger is not None]
        if not cases:
            return Part("pass", "It has no routing cases.")
        return _graded(_played(workspace, _prepared(workspace, target, cases, runner), id), cases)
    except ApexError as error:
        return Part.not_run(error)


def _routing_only(case: Case) -> Case:
    return case.replace(checks=(trigger_check(bool(case.should_trigger)),), threshold=None)


def _runner(workspace: Workspace, name: str | None) -> dict[str, object]:
    for each, options in named_runners(workspace).items():
        sees_skills = options.get("kind") in _AGENTS or "skills" in options.get("reports", ())
        if sees_skills and name in (None, each):
            return options
    called = f" called '{one_line(name, 40)}'" if name else ""
    raise ApexError(
        f"Routing cases need an agent runner, and {SETTINGS} has none{called}.",
        f"The user can name one under `agents.runners`, of kind {', '.join(_AGENTS)}.",
    )


def _prepared(workspace: Workspace, target: Target, cases: list[Case], runner: str | None) -> Experiment:
    assert target.subject
    subject, inventory, worktree = target.subject, workspace.inventory, workspace.repository.worktree
    spec = parse_spec({"runner": _runner(workspace, runner), "rounds": 1})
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
    trusted_code.require_committed_for_keys(workspace, subject, experiment)
    return experiment


def _played(workspace: Workspace, experiment: Experiment, id: str) -> Run:
    repository = workspace.repository
    bounds.require_confined(experiment)
    folder = run_folders.folder_of(repository.worktree, id)
    with allowance.sole_start(repository.worktree):
        budget = allowance.grant(repository, None, experiment.design.trials, stated_budget(repository))
        require_boundable(budget, experiment.projection)
        allowance.enrol(folder)
        return engine.run(experiment.replace(spec=experiment.spec.replace(budget=budget)), folder)


def _graded(run: Run, cases: Sequence[Case]) -> Part:
    """An error says nothing about the skill, so it only warns."""
    by_id = {case.id: case for case in cases}
    missed = [_missed(by_id[trial.case]) for trial in run.trials if trial.status == "failed"]
    errors = [f"{trial.case}: {trial.error}" for trial in run.trials if trial.status == "error"]
    passed = sum(trial.status == "passed" for trial in run.trials)
    summary = f"{passed} of {len(cases)} routing cases passed, in one round. {run.ending.reason}".strip()
    return Part("fail" if missed else "pass" if passed == len(cases) else "warn", summary, (*missed, *errors))


def _missed(case: Case) -> str:
    return f"{'Not loaded' if case.should_trigger else 'Loaded'} for: {one_line(redact(case.prompt), 200)}"
