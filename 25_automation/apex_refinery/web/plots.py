"""Intervals as positions along an axis, in percent, so that a plot fits any width."""

import math
from collections.abc import Callable, Iterator

from apex_refinery.common.structs import Struct
from apex_refinery.engine.verdicts.design import QUALITY_OBJECTIVES, Objective
from apex_refinery.engine.verdicts.statistics import Interval
from apex_refinery.experiments.reports import ExperimentResult

_UNITS = {"tokens": "tokens a trial", "cost": "cost a trial", "duration": "seconds a trial"}
_Estimates = dict[str, tuple[float, Interval | None]]


class Mark(Struct):
    variant: str
    at: float
    span: tuple[float, float] | None
    value: str
    interval: str


class Plot(Struct):
    title: str
    hint: str
    marks: list[Mark]
    ticks: list[tuple[float, str]]
    zero: float | None


def plots_of(result: ExperimentResult) -> Iterator[Plot]:
    if result.record.design.harm_test:
        return  # It plays the baseline only where the edit failed, so its rates do not compare.
    summaries, comparisons = result.verdict.variants, result.verdict.comparisons.values()
    rates: _Estimates = {
        name: (it.pass_rate, it.pass_rate_interval)
        for name, it in summaries.items()
        if it.pass_rate is not None
    }
    if rates:
        yield _plot("Pass rate", "95% intervals over cases", rates, [0, 0.25, 0.5, 0.75, 1], "{:.0%}".format)
    wanted: list[Objective] = [result.record.design.objective]
    for objective in wanted if rates else dict.fromkeys([*wanted, "tokens", "duration"]):
        if any(objective in it.differences for it in comparisons):
            yield _change_plot(result, objective)


def _change_plot(result: ExperimentResult, objective: Objective) -> Plot:
    found = {name: it.differences.get(objective) for name, it in result.verdict.comparisons.items()}
    baseline = next(iter(result.verdict.variants))
    changes: _Estimates = {baseline: (0, None)}
    changes |= {name: (it.change, it.interval) for name, it in found.items() if it}
    ends = [end for _, it in changes.values() if it for end in (it.low, it.high)]
    extent = max(map(abs, [*ends, *(change for change, _ in changes.values())]))
    is_share = objective in QUALITY_OBJECTIVES
    step = min(_round_up(extent / 2), 0.5) if is_share else _round_up(extent / 2)
    title = f"Change in {objective.replace('_', ' ')} against {baseline}"
    hint = "points; right is better" if is_share else f"{_UNITS[objective]}; left is better"
    return _plot(title, hint, changes, [step * n for n in range(-2, 3)], _points if is_share else _amount)


def _plot(title: str, hint: str, values: _Estimates, ticks: list[float], say: Callable[[float], str]) -> Plot:
    def place(value: float) -> float:
        return round(100 * min(max((value - ticks[0]) / (ticks[-1] - ticks[0]), 0), 1), 2)

    marks = []
    for name, (value, ends) in values.items():
        span = (place(ends.low), place(ends.high)) if ends else None
        interval = f"{say(ends.low)} to {say(ends.high)}" if ends else ""
        marks.append(Mark(name, place(value), span, say(value), interval))
    return Plot(title, hint, marks, [(place(it), say(it)) for it in ticks], place(0) if ticks[0] else None)


def _round_up(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value or 1))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= value)


def _points(share: float) -> str:
    return _amount(round(share * 100, 1 if abs(share) < 0.02 else 0))


def _amount(value: float) -> str:
    return "0" if not value else f"{value:+,.0f}" if abs(value) >= 100 else f"{value:+.3g}"
