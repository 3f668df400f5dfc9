"""What `apex test` would run. Nothing is spent, and nothing is written."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from apex_refinery.changes.case_sets import subject_cases
from apex_refinery.changes.proposals.targets import Target, target_of
from apex_refinery.common.errors import ApexError
from apex_refinery.common.paths import relative
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, one_line
from apex_refinery.engine.cases.case import LeftOutCase, content_of
from apex_refinery.engine.check_types.table import ANSWERS_AT_ALL, as_smoke_test
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.scheduler.budget import Budget
from apex_refinery.engine.scheduler.shared_limits import tightest
from apex_refinery.engine.verdicts.suite_design import BASE, SuiteDesign
from apex_refinery.experiments.hooks import PlanExtras
from apex_refinery.experiments.suites.branch import BranchEdits
from apex_refinery.experiments.suites.keywords import keyword_matcher
from apex_refinery.experiments.suites.preparation import prepare_suite
from apex_refinery.experiments.suites.runners import RunnerChoice, RunnerChoices
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.case_files import SubjectCases
from apex_refinery.repository.subjects.names import require_subject
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.suite_history import Expectation, expectation_for, history_of
from apex_refinery.repository.ungoverned import PlainFolder, home_of, open_skills
from apex_refinery.repository.workspace import Workspace

_SEES_NO_EDIT = (
    "This runner gets the same files on the base and on the branch, so no edit was tested. "
    "A model sees a skill's other files only by `include`, and only an agent sees its plugin."
)

Reference = Literal["base", "last result", "checks"]
CasesOf = Callable[[Workspace, Target], SubjectCases]


class SuiteRequest(Struct, kw_only=True):
    skills: Sequence[str] = ()
    base: str | None = None
    runners: Sequence[str] = ()
    judge: str | None = None
    keywords: str | None = None
    cases: Sequence[str] = ()
    """Exact ids."""
    strict: bool = False
    accept: bool = False
    """Record what fails now as failing already, so that it fails no later run."""
    overrides: Mapping[str, Any] = {}
    """`budget` and `concurrency`, as an experiment file gives them."""

    @property
    def is_partial(self) -> bool:
        return bool(self.keywords or self.cases)


class SkillPlan(Struct, kw_only=True):
    """One skill on one runner."""

    name: str
    """Its name, or its path where several share the name."""
    typed: str
    """What finds it from the working folder."""
    target: Target
    runner: RunnerChoice
    origins: Mapping[str, str]
    """Where each case is written."""
    left_out: Sequence[LeftOutCase] = ()
    experiment: Experiment | None = None
    """None if nothing can run. Then `problem` says why."""
    design: SuiteDesign = SuiteDesign((), False)
    base_digest: str | None = None
    extras: PlanExtras = PlanExtras()
    expectation: Expectation | None = None
    problem: tuple[str, str] | None = None
    """A message and its remedy."""

    @property
    def model(self) -> str | None:
        return self.runner.model

    @property
    def warnings(self) -> tuple[str, ...]:
        if self.experiment is None:
            return ()
        # One judge serves every skill, whether or not this one has a rubric.
        own = [
            it.text for it in self.experiment.cautions if it.topic not in ("unused judge", "same variants")
        ]
        has_other_plugin = any(it.plugin_context for it in self.experiment.variants.values())
        sees_no_edit = self.experiment.has_same_variants and not has_other_plugin
        if unchecked := sum(it.checks == (ANSWERS_AT_ALL,) for it in self.experiment.cases):
            own.append(
                f"Any answer passes {count(unchecked, 'case')} with no check. Add checks to learn more."
            )
        return (*own, _SEES_NO_EDIT) if sees_no_edit else tuple(own)

    @property
    def against(self) -> Reference:
        return "base" if self.design.has_base else "last result" if self.expectation else "checks"


class SuitePlan(Struct):
    request: SuiteRequest
    worktree: Worktree
    merge_base: str | None
    skills: list[SkillPlan]
    untested: list[str]
    lost_cases: dict[str, list[str]]
    """By skill, the base's cases that the branch removed or altered."""

    @property
    def experiments(self) -> list[Experiment]:
        return [it.experiment for it in self.skills if it.experiment]

    @property
    def fewest_trials(self) -> int:
        return sum(len(it.design.cases) for it in self.skills)

    @property
    def budget(self) -> Budget:
        return tightest(Budget(), *(it.runner.definition.spec.budget for it in self.skills))

    @property
    def concurrency(self) -> int:
        return min((it.spec.concurrency for it in self.experiments), default=1)


def plan_suites(folder: Path, request: SuiteRequest, notify: Notify) -> SuitePlan:
    if request.accept and (request.is_partial or request.base):
        raise ApexError("--accept is for whole suites, with no base.", "Leave out -k, --case and --base.")
    with open_skills(folder, notify, request.skills) as workspace:
        return plan_in(workspace, folder, request)


def _with_smoke_tests(workspace: Workspace, target: Target) -> SubjectCases:
    suite = subject_cases(workspace, target)
    return suite.replace(cases=[it.replace(case=as_smoke_test(it.case)) for it in suite.cases])


def plan_in(
    workspace: Workspace, cwd: Path, request: SuiteRequest, cases_of: CasesOf = _with_smoke_tests
) -> SuitePlan:
    """`cases_of` gives a subject's suite. By default, any answer passes a case that has no check."""
    worktree, edits = workspace.repository.worktree, _edits(workspace, request.base)
    workspace.records.require_readable()
    runners = RunnerChoices(workspace, cwd, request.runners, request.judge, request.overrides)
    matches, plans, untested = keyword_matcher(request.keywords or ""), list[SkillPlan](), list[str]()
    has_cases, lost = False, dict[str, list[str]]()
    finds_names = home_of(cwd)[0] == worktree.root
    for name, subject in _subjects(workspace, cwd, request, edits).items():
        target = target_of(workspace, subject)
        suite = cases_of(workspace, target)
        if not (suite.cases or suite.left_out):
            untested.append(name)
        if edits and (ids := edits.lost_cases(subject)):
            lost[name] = ids
        has_cases |= bool(suite.cases or suite.left_out)
        suite = _selected(suite, name, request.cases, matches)
        if suite.cases or suite.left_out:
            origins = {it.case.id: it.origin for it in suite.cases}
            typed = name if finds_names else relative(worktree.root / subject.path, cwd)
            typed = f"./{relative(worktree.root / subject.path, cwd)}" if typed.startswith("-") else typed
            for runner in runners.of(subject):
                plan = SkillPlan(name=name, typed=typed, target=target, runner=runner, origins=origins)
                plans.append(_prepared(workspace, plan, suite, edits))
    if has_cases and not plans:
        asked = one_line(request.keywords or ", ".join(request.cases), 80)
        raise ApexError(f"No case matches '{asked}'.", "`apex cases list SKILL` shows the ids.")
    if not (plans or untested or edits):
        remedy = "Run this in or above a folder with a SKILL.md, or give that folder's path."
        raise ApexError(f"There is no skill in {worktree.root}.", remedy)
    return SuitePlan(request, worktree, edits.merge_base if edits else None, plans, untested, lost)


def _edits(workspace: Workspace, base: str | None) -> BranchEdits | None:
    if base is not None and isinstance(workspace.repository.worktree, PlainFolder):
        message = f"--base needs git history, and {workspace.repository.root} is in no repository."
        raise ApexError(message, "Leave --base out, to compare with the last result.")
    return None if base is None else BranchEdits(workspace, base)


def _subjects(
    workspace: Workspace, cwd: Path, request: SuiteRequest, edits: BranchEdits | None
) -> dict[str, Subject]:
    """By name, or by path where several share a name."""
    inventory = workspace.inventory
    if request.skills:
        chosen = [require_subject(inventory, it.strip(), cwd) for it in request.skills]
    else:
        chosen = edits.subjects() if edits else list(inventory.subjects.values())
    known = {it.path: it for it in (*inventory.subjects.values(), *chosen)} if chosen else {}
    uses = Counter(name for it in known.values() for name in {inventory.name(it), inventory.own_name(it)})

    def name_of(subject: Subject) -> str:
        name, path = inventory.name(subject), subject.path
        return name if uses[name] == 1 and "/" not in name else path if "/" in path else f"./{path}"

    return dict(sorted((name_of(it), it) for it in chosen))


def _selected(
    suite: SubjectCases, skill: str, ids: Sequence[str], matches: Callable[[str], bool]
) -> SubjectCases:
    def is_wanted(id: str, description: str = "") -> bool:
        return (not ids or id in ids) and matches(f"{skill} {id} {description}")

    return suite.replace(
        cases=[it for it in suite.cases if is_wanted(it.case.id, it.case.description)],
        left_out=[it for it in suite.left_out if is_wanted(it.id)],
    )


def _prepared(
    workspace: Workspace, plan: SkillPlan, suite: SubjectCases, edits: BranchEdits | None
) -> SkillPlan:
    """Whatever is wrong with one skill keeps no other from running."""
    target, runner, plan = plan.target, plan.runner, plan.replace(left_out=suite.left_out)
    try:
        prepared = prepare_suite(workspace, target, suite.cases, runner.definition, edits)
    except ApexError as error:
        return plan.replace(problem=(error.message, error.remedy))
    plan = plan.replace(left_out=[*suite.left_out, *prepared.left_out], base_digest=prepared.base_digest)
    if prepared.experiment is None:
        return plan.replace(problem=("None of its cases can run.", ""))
    history = history_of(workspace.repository.worktree, str(target.about.path))
    expectation = expectation_for(history, runner.key, runner.model)
    design = _design(prepared.experiment, expectation or Expectation())
    return plan.replace(
        experiment=prepared.experiment, design=design, expectation=expectation, extras=prepared.extras
    )


def _design(experiment: Experiment, expected: Expectation) -> SuiteDesign:
    own = experiment.design
    design = SuiteDesign(own.cases, BASE in own.variants, own.deterministic, own.judge_controls)
    if design.has_base:
        return design
    known = (it.id for it in experiment.cases if content_of(it) in expected.known_failures)
    return design.replace(known_failures=tuple(sorted(known)), expected_rate=expected.pass_rate)
