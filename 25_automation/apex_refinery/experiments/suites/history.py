"""Keeping a finished result, and what later runs may expect because of it."""

from datetime import datetime

from apex_refinery.engine.cases.case import content_of
from apex_refinery.engine.verdicts.suite_design import USUAL_PASS_RATE, SuiteOutcome
from apex_refinery.engine.verdicts.suite_schedule import lowest_rate
from apex_refinery.experiments.suites.plans import SkillPlan, SuitePlan
from apex_refinery.experiments.suites.results import SkillTestResult, save_result
from apex_refinery.repository.run_folders import folder_of
from apex_refinery.repository.suite_history import Expectation, PastTest, remember


def record_result(
    plan: SuitePlan, skill: SkillPlan, result: SkillTestResult, at: datetime
) -> SkillTestResult:
    """A part of a suite is not the skill's last result. With `accept`, the returned result has passed."""
    assert result.id and result.outcome
    is_accepted = plan.request.accept and result.status == "failed" and not result.outcome.problems
    if is_accepted:
        result = _accepted(result, result.outcome)
    assert result.id and result.outcome
    save_result(folder_of(plan.worktree, result.id), result)
    if not plan.request.is_partial:
        past = PastTest(
            id=result.id,
            at=at,
            skill=skill.target.name,
            path=result.path,
            digest=result.digest,
            runner=skill.runner.key,
            is_file=skill.runner.file is not None,
            model=result.model,
            status=result.status,
            cases=len(result.cases),
            passed=result.passed,
            flaky=len(result.flaky),
            broken=result.broken,
            left_out=len(result.left_out),
            trials=result.trials,
            tokens=result.tokens,
            cost=result.cost,
            expectation=_expectation(skill, result.outcome, is_accepted),
        )
        remember(plan.worktree, past)
    return result


def _accepted(result: SkillTestResult, outcome: SuiteOutcome) -> SkillTestResult:
    cases = tuple(it.replace(state="failing") if it.state == "broken" else it for it in outcome.cases)
    details = tuple(it.replace(state="failing") if it.state == "broken" else it for it in result.details)
    outcome = outcome.replace(status="passed", cases=cases)
    return result.replace(status="passed", broken=(), outcome=outcome, details=details, is_accepted=True)


def _expectation(skill: SkillPlan, outcome: SuiteOutcome, is_accepted: bool) -> Expectation:
    """Only a failure that the base shares, or that a person accepts, is expected from then on."""
    assert skill.experiment
    earlier, states = skill.expectation or Expectation(), {it.case: it.state for it in outcome.cases}
    keys = {content_of(case): states[case.id] for case in skill.experiment.cases}
    still_open = (key for key in earlier.known_failures if keys.get(key) == "unsettled")
    known = sorted({*still_open, *(key for key, state in keys.items() if state == "failing")})
    rate, pooled = earlier.pass_rate, outcome.pooled
    if pooled and (is_accepted or pooled.base.graded):
        rate = min(USUAL_PASS_RATE, round(lowest_rate(pooled.edit if is_accepted else pooled.base), 2))
    elif outcome.status == "passed":
        rate = min(USUAL_PASS_RATE, max(rate, round(lowest_rate(outcome.first_tries), 2)))
    return Expectation(tuple(known), rate)
