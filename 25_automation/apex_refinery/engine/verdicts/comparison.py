"""One candidate against the baseline."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

from apex_refinery.common.structs import Struct
from apex_refinery.engine.verdicts import statistics
from apex_refinery.engine.verdicts.case_changes import (
    CaseChange,
    case_changes,
    harm,
    movement,
    other_cases,
    targets_pass,
)
from apex_refinery.engine.verdicts.design import (
    ERROR_RATE,
    OBJECTIVES,
    QUALITY_OBJECTIVES,
    VERDICT_RULES,
    Design,
    Objective,
)
from apex_refinery.engine.verdicts.measures import ByCase, case_means, tidy, tidy_interval
from apex_refinery.engine.verdicts.schedule import Stop
from apex_refinery.engine.verdicts.statistics import Interval, mean, sign_flip_p

Label = Literal["better", "fixed", "no-harm", "worse", "inconclusive", "invalid"]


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
    # Whether the gain on the objective is significant, and whether the targets pass, whatever else happened.
    shows_gain: bool = False
    targets_pass: bool = False
    # Only in a run that may stop early. Its p-values are then those of a single look, and decide nothing.
    stop: Stop | None = None

    @property
    def eligible(self) -> bool:
        return not self.ineligible


def compare(
    design: Design, baseline: ByCase, candidate: ByCase, stop: Stop | None = None, rules: int = VERDICT_RULES
) -> Comparison:
    pairs = {name: _pairs(baseline, candidate, name) for name in OBJECTIVES}
    differences = {name: _difference(paired, name) for name, paired in pairs.items() if paired}
    sign = 1 if design.objective in QUALITY_OBJECTIVES else -1
    harm_only = set(design.harm_only)
    judged = {case: trials for case, trials in baseline.items() if case not in harm_only}
    gains = [sign * (after - before) for before, after in _pairs(judged, candidate, design.objective)]
    changes = case_changes(design, baseline, candidate) if design.claims_quality else ()
    p_better, (p_fixed, do_targets_pass) = sign_flip_p(gains), targets_pass(design, changes)
    harms = list(_harms(design, changes, pairs["score"])) if rules > 1 else []
    if not harms and design.objective != "pass_rate" and _passes_less(design, changes):
        harms = ["It passes detectably fewer trials."]
    comparison = Comparison(
        verdict="inconclusive",
        gain=tidy(mean(gains)) if gains else None,
        p_better=p_better,
        p_worse=sign_flip_p([-gain for gain in gains]),
        p_fixed=p_fixed,
        targets_fixed=do_targets_pass and not harms and _spares_the_rest(design, changes),
        ineligible=(*_failing_cases(changes), *harms, *_broken_guardrails(design, differences, changes)),
        flags=tuple(_flags(it for it in changes if not stop or stop.round or it.regression)),
        differences=differences,
        cases=changes,
        shows_gain=stop.shows_gain if stop else p_better <= design.levels.better,
        targets_pass=do_targets_pass,
        stop=stop,
    )
    if not design.claims_quality:
        return comparison
    return comparison.replace(verdict=_label(design, comparison, rules))


def _label(design: Design, found: Comparison, rules: int) -> Label:
    if found.stop:
        # This is one of several looks at the passes, so it gets a share of the level.
        level, lost = design.levels.worse / design.rounds, found.stop.shows_loss
    else:
        level = design.levels.worse
        lost = found.p_worse <= level or _passes_less(design, found.cases)
    if lost or (rules > 1 and not found.eligible and harm(design, found.cases, level)):
        return "worse"
    if found.eligible and found.shows_gain:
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


def _spares_the_rest(design: Design, changes: Sequence[CaseChange]) -> bool:
    targets = set(design.target_cases)
    others = [case for case in changes if case.case not in targets]
    return not (any(case.change == "broken" for case in changes) or _passes_less(design, others))


def _passes_less(design: Design, changes: Sequence[CaseChange]) -> bool:
    return sign_flip_p([-case.gain for case in changes]) <= design.levels.worse


def _failing_cases(changes: Sequence[CaseChange]) -> Iterator[str]:
    for case in changes:
        if case.regression and case.change == "broken":
            yield f"The regression case {case.case} newly fails: {movement([case])}."
        elif case.regression and not case.candidate.graded:
            yield f"The regression case {case.case} was never graded."


def _harms(
    design: Design, changes: Sequence[CaseChange], scores: Sequence[tuple[float, float]]
) -> Iterator[str]:
    others = other_cases(design, changes)
    harm_only = set(design.harm_only)
    if found := harm(design, [case for case in others if case.case in harm_only]):
        yield f"The rest of the suite passes detectably less often: {found}."
    elif found := harm(design, others):
        which = "The other cases" if len(others) < len(changes) else "The cases"
        yield f"{which} pass detectably less often: {found}."
    elif design.objective not in QUALITY_OBJECTIVES:
        # No gain in quality makes up for a loss here.
        if broken := [case.case for case in others if case.change == "broken" and not case.regression]:
            yield f"It saves {design.objective} at the price of breaking {', '.join(broken)}."
        elif sign_flip_p([before - after for before, after in scores]) <= ERROR_RATE:
            yield "Its scores are detectably lower."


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


def _flags(changes: Iterable[CaseChange]) -> Iterator[str]:
    for case in changes:
        if case.change == "broken" and not case.regression:
            yield f"The case {case.case} broke: {movement([case])}."
        elif case.change == "dropped" and (case.regression or not case.candidate.passed):
            yield f"The case {case.case} dropped, by no more than chance could explain: {movement([case])}."
        elif case.change == "unmeasured":
            yield f"The case {case.case} could not be compared: one variant has no graded trial of it."
