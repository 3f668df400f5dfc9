"""One candidate against the baseline."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from apex_refinery.common.structs import Struct
from apex_refinery.engine.verdicts import design as rules
from apex_refinery.engine.verdicts import statistics
from apex_refinery.engine.verdicts.design import OBJECTIVES, QUALITY_OBJECTIVES, Design, Objective
from apex_refinery.engine.verdicts.measures import ByCase, case_means, tally, tidy, tidy_interval
from apex_refinery.engine.verdicts.statistics import Interval, Tally, exact_gain_p, mean, sign_flip_p

Label = Literal["better", "fixed", "worse", "inconclusive", "invalid"]
Change = Literal["improved", "same", "dropped", "broken", "unmeasured"]


class CaseChange(Struct):
    """`broken`: worse by an exact test, or at all if deterministic. `dropped`: worse, perhaps by chance."""

    case: str
    regression: bool
    baseline: Tally
    candidate: Tally
    change: Change


class Difference(Struct):
    """Means over the cases that both variants completed. `change` is the candidate minus the baseline."""

    cases: int
    baseline: float
    candidate: float
    change: float
    interval: Interval | None


class Comparison(Struct):
    verdict: Label
    # On the primary objective, signed so that more is better.
    gain: float | None
    p_better: float
    p_worse: float
    p_fixed: float | None
    # Whether the target cases meet the conditions for `fixed`, even where the verdict is `better`.
    targets_fixed: bool
    ineligible: tuple[str, ...]
    flags: tuple[str, ...]
    differences: Mapping[Objective, Difference]
    cases: tuple[CaseChange, ...]

    @property
    def eligible(self) -> bool:
        return not self.ineligible


def compare(design: Design, baseline: ByCase, candidate: ByCase) -> Comparison:
    pairs = {name: _pairs(baseline, candidate, name) for name in OBJECTIVES}
    differences = {name: _difference(paired, name) for name, paired in pairs.items() if paired}
    sign = 1 if design.objective in QUALITY_OBJECTIVES else -1
    gains = [sign * (after - before) for before, after in pairs[design.objective]]
    changes = _changes(design, baseline, candidate) if design.claims_quality else ()
    p_fixed, targets_fixed = _fixed(design, changes)
    comparison = Comparison(
        verdict="inconclusive",
        gain=tidy(mean(gains)) if gains else None,
        p_better=sign_flip_p(gains),
        p_worse=sign_flip_p([-gain for gain in gains]),
        p_fixed=p_fixed,
        targets_fixed=targets_fixed,
        ineligible=(*_failing_cases(design, changes), *_broken_guardrails(design, differences, changes)),
        flags=tuple(_flags(changes)),
        differences=differences,
        cases=changes,
    )
    return comparison.replace(verdict=_label(design, comparison)) if design.claims_quality else comparison


def _label(design: Design, found: Comparison) -> Label:
    if found.p_worse <= design.levels.worse or _passes_less(design, found.cases):
        return "worse"
    if found.eligible and found.p_better <= design.levels.better:
        return "better"
    if found.eligible and found.targets_fixed:
        return "fixed"
    newly_failing = any(case.regression and case.change == "broken" for case in found.cases)
    return "worse" if newly_failing and (found.gain or 0) < 0 else "inconclusive"


def _pairs(baseline: ByCase, candidate: ByCase, objective: Objective) -> list[tuple[float, float]]:
    before, after = case_means(baseline, objective), case_means(candidate, objective)
    return [(value, after[case]) for case, value in before.items() if case in after]


def _difference(pairs: Sequence[tuple[float, float]], objective: Objective) -> Difference:
    changes = [after - before for before, after in pairs]
    is_share = objective in QUALITY_OBJECTIVES
    interval = statistics.bounded_interval(changes, -1, 1) if is_share else statistics.mean_interval(changes)
    before, after = (tidy(mean(side)) for side in zip(*pairs, strict=True))
    return Difference(len(pairs), before, after, tidy(mean(changes)), tidy_interval(interval))


def _changes(design: Design, baseline: ByCase, candidate: ByCase) -> tuple[CaseChange, ...]:
    guarded, changes = {*design.regression_cases, *design.target_cases}, []
    for case in design.cases:
        before, after = tally(baseline.get(case, ())), tally(candidate.get(case, ()))
        level = rules.REGRESSION_DROP_LEVEL if case in guarded else rules.OTHER_DROP_LEVEL
        change = _change(before, after, 1.0 if design.deterministic else level)
        changes.append(CaseChange(case, case in guarded, before, after, change))
    return tuple(changes)


def _change(before: Tally, after: Tally, level: float) -> Change:
    if not before.graded or not after.graded:
        return "unmeasured"
    if after.rate >= before.rate:
        return "improved" if after.rate > before.rate else "same"
    return "broken" if exact_gain_p([(after, before)]) <= level else "dropped"


def _fixed(design: Design, changes: Sequence[CaseChange]) -> tuple[float | None, bool]:
    named = set(design.target_cases)
    targets = [case for case in changes if case.case in named]
    if not targets or not design.levels.fixed:
        return None, False
    p = None if design.deterministic else exact_gain_p((case.baseline, case.candidate) for case in targets)
    gained = any(case.change == "improved" for case in targets) if p is None else p <= design.levels.fixed
    # Out of the planned rounds: an error is not a pass.
    mostly_passes = all(2 * case.candidate.passed > design.rounds for case in targets)
    others = [case for case in changes if case.case not in named]
    harmed = any(case.change == "broken" for case in changes) or _passes_less(design, others)
    return p, gained and mostly_passes and not harmed


def _passes_less(design: Design, changes: Sequence[CaseChange]) -> bool:
    losses = [case.baseline.rate - case.candidate.rate for case in changes if case.change != "unmeasured"]
    return sign_flip_p(losses) <= design.levels.worse


def _failing_cases(design: Design, changes: Sequence[CaseChange]) -> Iterator[str]:
    for case in changes:
        if case.regression and case.change == "broken":
            yield f"The regression case {case.case} newly fails: {_movement(case)}."
        elif case.regression and not case.candidate.graded:
            yield f"The regression case {case.case} was never graded."
    if design.objective != "pass_rate" and _passes_less(design, changes):
        yield "It passes detectably fewer trials."


def _broken_guardrails(
    design: Design, differences: Mapping[Objective, Difference], changes: Sequence[CaseChange]
) -> Iterator[str]:
    limits = design.guardrails
    increases: dict[Objective, float | None] = {
        "tokens": limits.max_token_increase,
        "cost": limits.max_cost_increase,
        "duration": limits.max_duration_increase,
    }
    for name, allowed in increases.items():
        found = differences.get(name)
        if allowed is not None and found is None:
            yield f"The guardrail on {name} cannot be checked, because not every trial reported it."
        elif allowed is not None and found and found.candidate > tidy(found.baseline * (1 + allowed)):
            rise = f"{found.change / found.baseline:.1%}" if found.baseline else "from nothing"
            yield f"The guardrail on {name} is broken: up {rise}, and {allowed:.1%} is allowed."
    rate = differences["pass_rate"].candidate if "pass_rate" in differences else 0.0
    if limits.min_pass_rate is not None and rate < limits.min_pass_rate:
        yield f"The guardrail on pass rate is broken: {rate:.1%}, and {limits.min_pass_rate:.1%} is needed."
    broken = sum(case.change == "broken" for case in changes)
    if limits.max_broken_cases is not None and broken > limits.max_broken_cases:
        yield f"The guardrail on broken cases is broken: {broken}, and at most {limits.max_broken_cases}."


def _flags(changes: Sequence[CaseChange]) -> Iterator[str]:
    for case in changes:
        if case.change == "broken" and not case.regression:
            yield f"The case {case.case} broke: {_movement(case)}."
        elif case.change == "dropped" and (case.regression or not case.candidate.passed):
            yield f"The case {case.case} dropped, by no more than chance could explain: {_movement(case)}."
        elif case.change == "unmeasured":
            yield f"The case {case.case} could not be compared: one variant has no graded trial of it."


def _movement(case: CaseChange) -> str:
    before, after = case.baseline, case.candidate
    return f"from {before.passed} of {before.graded} to {after.passed} of {after.graded}"
