"""What `apex test` found. Each skill's result is also kept in its run's folder, beside the trials."""

import json
from collections.abc import Sequence
from pathlib import Path

import msgspec

from apex_refinery.common import limits
from apex_refinery.common.files import write_atomically
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.engine.cases.case import Case, LeftOutCase, conversation_text
from apex_refinery.engine.scheduler.history import Run, replay
from apex_refinery.engine.trial import Trial, reported_usage
from apex_refinery.engine.verdicts.suite_design import (
    BASE,
    EDIT,
    CaseOutcome,
    CaseState,
    SuiteDesign,
    SuiteOutcome,
    SuiteStatus,
)
from apex_refinery.engine.verdicts.suite_schedule import schedule_suite
from apex_refinery.experiments.suites.commands import command_for
from apex_refinery.experiments.suites.plans import Reference, SkillPlan, SuitePlan
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.run_folders import folder_of
from apex_refinery.repository.suite_history import history_of

_RESULT = "result.json"


class CaseDetail(Struct, kw_only=True):
    """A case that did not simply pass."""

    case: str
    state: CaseState
    origin: str
    prompt: str
    failed_checks: tuple[str, ...]
    output: str | None
    output_before: str | None
    """On the base, or in the last result in which the case passed."""
    error: str | None
    replay: str

    @property
    def is_telling(self) -> bool:
        """Not so where the run stopped before the case had failed."""
        return self.output is not None or self.error is not None


class SkillTestResult(Struct, kw_only=True):
    skill: str
    runner: str
    status: SuiteStatus
    trials: int = 0
    broken: tuple[str, ...] = ()
    id: str | None = None
    path: str
    entry: str
    """The skill's main file."""
    digest: str
    base_digest: str | None
    model: str | None
    against: Reference
    tokens: int = 0
    cost: float = 0.0
    usage_is_partial: bool = False
    """A call did not report its use, so `tokens` and `cost` are lower bounds."""
    seconds: float = 0.0
    design: SuiteDesign
    outcome: SuiteOutcome | None = None
    """None if no trial was started."""
    details: tuple[CaseDetail, ...] = ()
    left_out: tuple[LeftOutCase, ...]
    warnings: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    remedy: str = ""
    replay: str
    is_accepted: bool = False
    """It failed, and `--accept` made that what later runs expect."""

    @property
    def cases(self) -> tuple[CaseOutcome, ...]:
        return self.outcome.cases if self.outcome else ()

    @property
    def passed(self) -> int:
        return sum(shown_state(it) == "passed" for it in self.cases)

    @property
    def flaky(self) -> list[str]:
        return [it.case for it in self.cases if shown_state(it) == "flaky"]


class SuiteReport(Struct):
    status: SuiteStatus
    untested: list[str]
    skills: list[SkillTestResult]
    base: str | None
    """The merge base."""
    trials: int
    left_out: int
    lost_cases: dict[str, list[str]]
    """By skill, the base's cases that the branch removed or altered."""
    is_resumable: bool
    """It stopped early, and the same command goes on from there."""


def shown_state(case: CaseOutcome) -> CaseState:
    """A case that passed its first try is flaky too, if it failed in a later round."""
    return "flaky" if case.state == "passed" and case.edit.passed < case.edit.graded else case.state


def report_of(plan: SuitePlan, skills: list[SkillTestResult], *, is_resumable: bool) -> SuiteReport:
    statuses, request = {it.status for it in skills}, plan.request
    status: SuiteStatus = "passed"
    if "failed" in statuses or (request.strict and plan.untested):
        status = "failed"
    elif "invalid" in statuses or not (skills or request.base):
        status = "invalid"
    trials, left_out = sum(it.trials for it in skills), sum(len(it.left_out) for it in skills)
    return SuiteReport(
        status, plan.untested, skills, plan.merge_base, trials, left_out, plan.lost_cases, is_resumable
    )


def result_without_trials(plan: SuitePlan, skill: SkillPlan, problem: tuple[str, str]) -> SkillTestResult:
    return SkillTestResult(
        skill=skill.name,
        runner=skill.runner.name,
        status="invalid",
        path=str(skill.target.about.path),
        entry=skill.target.subject.entry if skill.target.subject else "",
        digest=str(skill.target.about.digest),
        base_digest=skill.base_digest,
        model=skill.model,
        against=skill.against,
        design=skill.design,
        left_out=tuple(_redacted(it) for it in skill.left_out),
        warnings=skill.warnings,
        problems=(redact(problem[0]),),
        remedy=redact(problem[1]),
        replay=command_for(plan, skill),
    )


def result_of_run(plan: SuitePlan, skill: SkillPlan, id: str, run: Run) -> SkillTestResult:
    assert skill.experiment
    outcome = schedule_suite(skill.design, run.trials, run.controls).outcome
    cases, by_case = {it.id: it for it in skill.experiment.cases}, dict[str, list[Trial]]()
    for trial in (*run.trials, *_earlier_passes(plan.worktree, skill, outcome.ids("broken"))):
        by_case.setdefault(trial.case, []).append(trial)
    doubtful = (it for it in outcome.cases if it.state != "passed" and it.case in by_case)
    errors = [it.error for it in run.trials if it.error] if outcome.status == "invalid" else []
    stated = (*outcome.problems, run.ending.reason, *(f"The last error: {it}" for it in errors[-1:]))
    usages = [*(used for it in run.trials for used in it.usage.values()), *(it.usage for it in run.controls)]
    is_partial = any(it.tokens is None for it in usages) or any(it.usage_is_partial for it in run.trials)
    # The budget counts such a call at its ceiling, which is not what it used.
    spent = reported_usage(usages) if is_partial else run.spend.total
    return result_without_trials(plan, skill, ("", run.ending.remedy)).replace(
        id=id,
        status=outcome.status,
        trials=len(run.trials),
        broken=tuple(outcome.ids("broken")),
        tokens=spent.tokens or 0,
        cost=spent.cost or 0.0,
        usage_is_partial=is_partial,
        seconds=run.spend.seconds,
        outcome=outcome,
        details=tuple(_detail(plan, skill, cases[it.case], it.state, by_case[it.case]) for it in doubtful),
        problems=tuple(filter(None, stated)),
    )


def _earlier_passes(worktree: Worktree, skill: SkillPlan, broken: list[str]) -> list[Trial]:
    """With no base, the last result in which those cases had not broken stands in for it."""
    history = (
        history_of(worktree, str(skill.target.about.path)) if broken and not skill.design.has_base else []
    )
    own = (it for it in history if it.runner == skill.runner.key and it.status != "invalid")
    last = next((it for it in own if set(broken).isdisjoint(it.broken)), None)
    run = replay(folder_of(worktree, last.id)).run() if last else None
    passes = (it for it in run.trials if (it.variant, it.status) == (EDIT, "passed")) if run else ()
    return [it.replace(variant=BASE) for it in passes if it.case in broken]


def _detail(
    plan: SuitePlan, skill: SkillPlan, case: Case, state: CaseState, trials: Sequence[Trial]
) -> CaseDetail:
    failed = next((it for it in trials if (it.variant, it.status) == (EDIT, "failed")), None)
    wanted = "failed" if state == "failing" else "passed"
    before = next((it for it in trials if (it.variant, it.status) == (BASE, wanted)), None)
    checks = (it for it in failed.checks if not it.passed) if failed else ()
    prompt = conversation_text(case.turns) if case.turns[1:] else case.prompt
    return CaseDetail(
        case=case.id,
        state=state,
        origin=skill.origins[case.id],
        prompt=redact(prompt)[: limits.TRIAL_OUTPUT_CHARACTERS],
        failed_checks=tuple(it.check + f" ({it.detail})" * bool(it.detail) for it in checks),
        output=failed.output if failed else None,
        output_before=before.output if before else None,
        error=next((it.error for it in reversed(trials) if it.error), None),
        replay=command_for(plan, skill, case.id),
    )


def _redacted(case: LeftOutCase) -> LeftOutCase:
    return case.replace(why_not=redact(case.why_not), prompt=redact(case.prompt)[:200])


def save_result(folder: Path, result: SkillTestResult) -> None:
    write_atomically(folder / _RESULT, json.dumps(msgspec.to_builtins(result)).encode())


def stored_result(worktree: Worktree, id: str) -> SkillTestResult | None:
    """Of a run that the history names. `engine.scheduler.history.read_run` gives its trials."""
    try:
        return msgspec.convert(json.loads((folder_of(worktree, id) / _RESULT).read_bytes()), SkillTestResult)
    except (FileNotFoundError, ValueError):
        return None
