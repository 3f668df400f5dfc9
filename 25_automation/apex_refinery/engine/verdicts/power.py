"""What a design can show, before anything is spent."""

import math
from collections.abc import Sequence

from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count
from apex_refinery.engine.verdicts.design import QUALITY_OBJECTIVES, Design
from apex_refinery.engine.verdicts.statistics import Tally, exact_gain_p, mean, t_quantile

POWER = 0.8


class Power(Struct):
    better: bool
    fixed: bool
    # The gain in pass rate that `better` finds four times in five; None if there is no such gain.
    smallest_gain: float | None
    # Why neither verdict can be reached, with what to change.
    obstacle: str | None


def power_of(design: Design) -> Power:
    return Power(
        can_show_better(design), can_show_fixed(design), smallest_gain(design), why_out_of_reach(design)
    )


def can_show_better(design: Design) -> bool:
    """Whether a candidate that gains on every case would be called better."""
    level = design.levels.better
    return design.claims_quality and level > 0 and 0.5**design.judged_cases <= level


def can_show_fixed(design: Design) -> bool:
    """Whether going from no pass to all passes on the target cases would be called fixed."""
    if not design.claims_quality or not design.levels.fixed:
        return False
    # Ten such cases are enough at any level, and more would only take longer.
    best = [(Tally(0, design.rounds), Tally(design.rounds, design.rounds))] * min(
        len(design.target_cases), 10
    )
    return design.deterministic or exact_gain_p(best) <= design.levels.fixed


def why_out_of_reach(design: Design) -> str | None:
    if not design.claims_quality:
        return f"With {design.grading} grading the verdict makes no claim about quality, and names no winner."
    if can_show_better(design) or can_show_fixed(design):
        return None
    needed = math.ceil(-math.log2(design.levels.better or design.levels.fixed / 2))
    other_way = "run 5 rounds or more" if design.target_cases else "name a regression case and run 5 rounds"
    size = f"{count(design.judged_cases, 'case')} and {count(design.rounds, 'round')}"
    return f"No result of {size} can reach `better` or `fixed`. Use at least {needed} cases, or {other_way}."


def smallest_gain(design: Design) -> float | None:
    """Assumes the noisiest cases (pass rates around a half), and a gain spread evenly over them."""
    if not can_show_better(design) or design.objective not in QUALITY_OBJECTIVES:
        return None
    cases, rounds = design.judged_cases, 1 if design.deterministic else design.rounds
    needed = t_quantile(design.levels.better, cases - 1) + t_quantile(1 - POWER, cases - 1)
    for points in range(1, 101):
        gain = points / 100
        error = math.sqrt((1 - gain * gain) / (2 * rounds * cases))
        # The exact test counts whole trials, which costs it about one.
        if gain - 1 / (cases * rounds) >= needed * error:
            return gain
    return None


def cases_to_settle(design: Design, gains: Sequence[float]) -> int | None:
    """How many cases like these would show their mean gain, four times in five. None if there is no gain."""
    if not gains or (gain := mean(gains)) < 0.01:
        return None
    level = design.levels.better or design.levels.fixed / 2
    needed = t_quantile(level, 200) + t_quantile(1 - POWER, 200)
    return max(math.ceil(needed**2 * mean([it * it for it in gains]) / gain**2), len(gains) + 1)
