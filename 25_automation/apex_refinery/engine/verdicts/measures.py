"""Trials summed up by variant and by case."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from apex_refinery.common.structs import Struct
from apex_refinery.engine.trial import NOT_REPORTED, OWN_ROLES, Trial, Usage, total_usage
from apex_refinery.engine.verdicts.design import Objective
from apex_refinery.engine.verdicts.statistics import Interval, Tally, bounded_interval, mean

# One variant's trials, by case, without infrastructure errors.
ByCase = Mapping[str, Sequence[Trial]]

_MEASURES: dict[Objective, Callable[[Trial], float | None]] = {
    "pass_rate": lambda trial: None if trial.status == "ungraded" else trial.status == "passed",
    "score": lambda trial: trial.score,
    "tokens": lambda trial: own_usage(trial.usage).tokens,
    "cost": lambda trial: own_usage(trial.usage).cost,
    "duration": lambda trial: trial.seconds,
}


class Summary(Struct):
    planned: int
    passed: int
    failed: int
    errors: int
    ungraded: int
    truncated: int
    # The share of planned trials that ended without an infrastructure error.
    completion: float
    # Means over cases, so that a case with errors weighs as much as any other.
    pass_rate: float | None
    pass_rate_interval: Interval | None
    score: float | None
    mean_seconds: float | None
    usage: Mapping[str, Usage]


def own_usage(by_role: Mapping[str, Usage]) -> Usage:
    """The variant's usage, without the judge's or the simulated user's."""
    return next((by_role[role] for role in OWN_ROLES if role in by_role), NOT_REPORTED)


def by_case(trials: Iterable[Trial]) -> ByCase:
    grouped: dict[str, list[Trial]] = {}
    for trial in trials:
        if trial.status != "error":
            grouped.setdefault(trial.case, []).append(trial)
    return grouped


def case_means(cases: ByCase, objective: Objective) -> dict[str, float]:
    """Empty unless every trial has the measure: a mean of the reported part could mislead."""
    measure, means = _MEASURES[objective], {}
    for case, trials in cases.items():
        values = [value for trial in trials if (value := measure(trial)) is not None]
        if len(values) < len(trials):
            return {}
        means[case] = mean(values)
    return means


def tally(trials: Sequence[Trial]) -> Tally:
    statuses = [trial.status for trial in trials]
    return Tally(statuses.count("passed"), statuses.count("passed") + statuses.count("failed"))


def summarise(trials: Sequence[Trial], planned: int) -> Summary:
    statuses, cases = Counter(trial.status for trial in trials), by_case(trials)
    rates = list(case_means(cases, "pass_rate").values())
    return Summary(
        planned=planned,
        passed=statuses["passed"],
        failed=statuses["failed"],
        errors=statuses["error"],
        ungraded=statuses["ungraded"],
        truncated=sum(trial.truncated for trial in trials),
        completion=tidy((len(trials) - statuses["error"]) / max(planned, 1)),
        pass_rate=tidy(mean(rates)) if rates else None,
        pass_rate_interval=tidy_interval(bounded_interval(rates, 0, 1) if rates else None),
        score=_overall(cases, "score"),
        mean_seconds=_overall(cases, "duration"),
        usage=usage_by_role(trials),
    )


def usage_by_role(trials: Sequence[Trial]) -> dict[str, Usage]:
    roles = sorted({role for trial in trials for role in trial.usage})
    return {role: total_usage(trial.usage[role] for trial in trials if role in trial.usage) for role in roles}


def _overall(cases: ByCase, objective: Objective) -> float | None:
    means = list(case_means(cases, objective).values())
    return tidy(mean(means)) if means else None


def tidy(value: float) -> float:
    """Without the last digits, which differ between maths libraries, and without a negative zero."""
    return round(value, 9) + 0.0 if math.isfinite(value) else value


def tidy_interval(interval: Interval | None) -> Interval | None:
    return interval and Interval(tidy(interval.low), tidy(interval.high))
