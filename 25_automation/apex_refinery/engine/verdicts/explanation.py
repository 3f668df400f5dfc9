"""A verdict's reasons, in words."""

import math
from collections.abc import Iterator

from apex_refinery.common.text import count
from apex_refinery.engine.verdicts.case_changes import movement
from apex_refinery.engine.verdicts.comparison import Comparison
from apex_refinery.engine.verdicts.design import QUALITY_OBJECTIVES, REGRESSION_DROP_LEVEL, Design
from apex_refinery.engine.verdicts.power import cases_to_settle
from apex_refinery.engine.verdicts.statistics import exact_gain_p

_CASES_NAMED = 3
_WHY_STOPPED = {
    "won": "its gain was clear. An early win tends to overstate the gain",
    "lost": "it had lost",
    "ineligible": "it could no longer win",
    "futile": "a win had become unlikely",
}


def explain(design: Design, name: str, found: Comparison, rules: int) -> Iterator[str]:
    if design.claims_quality:
        yield _finding(design, name, found)
    # The first rules did not look for harm, so a result of theirs cannot say that there was none.
    if rules > 1 and found.verdict == "better" and design.objective not in QUALITY_OBJECTIVES:
        yield _loss_ruled_out(name, found)
    if found.stop and found.stop.reason in _WHY_STOPPED:
        yield f"{name} stopped {found.stop.when(design.rounds)}, because {_WHY_STOPPED[found.stop.reason]}."
    yield from (f"{name} is ineligible. {reason}" for reason in found.ineligible)
    if broken := [case.case for case in found.cases if case.change == "broken" and not case.regression]:
        yield f"{name} broke {count(len(broken), 'case')}: {', '.join(broken)}."


def _finding(design: Design, name: str, found: Comparison) -> str:
    objective, baseline = design.objective.replace("_", " "), design.variants[0]
    if found.verdict == "better":
        # A p-value assumes one look, so a run that took several can only name its level.
        odds = f"p ≤ {design.levels.better:.2g} over all looks" if found.stop else f"p = {found.p_better:.2g}"
        return f"{name} is very likely better than {baseline} on {objective} ({odds})."
    if found.verdict == "fixed" and found.p_fixed is None:
        return (
            f"{name} passes the regression cases that {baseline} fails. This rests on the runner being "
            f"declared deterministic, and on no statistical test ({count(design.rounds, 'round')})."
        )
    if found.verdict == "fixed":
        return (
            f"{name} very likely fixes the regression cases (p = {found.p_fixed:.2g}), and nothing else got "
            "detectably worse. This does not show that it is better in general."
        )
    if found.verdict == "worse":
        return f"{name} is likely worse than {baseline}."
    if found.gain is None:
        return f"{name} cannot be compared on {objective}, which no case has measured for both."
    if found.shows_gain or found.targets_fixed or (found.targets_pass and found.ineligible):
        return f"{name} shows a gain, but cannot win."
    odds = "" if found.stop else f" (p = {found.p_better:.2g})"
    undecided = f"{name} shows no detectable gain on {objective}{odds}."
    seen = _what_was_seen(design, found) if design.objective in QUALITY_OBJECTIVES else ()
    return " ".join([undecided, *seen])


def _what_was_seen(design: Design, found: Comparison) -> Iterator[str]:
    measured = [case for case in found.cases if case.change != "unmeasured"]
    improved = sorted((case for case in measured if case.gain > 0), key=lambda case: -case.gain)
    fell = sum(case.gain < 0 for case in measured)
    ties = len(measured) - len(improved) - fell
    yield f"It passed more often on {count(len(improved), 'case')}, less on {fell:,} and equally on {ties:,}."
    clear = [
        case
        for case in improved
        if design.deterministic or exact_gain_p([(case.baseline, case.candidate)]) <= REGRESSION_DROP_LEVEL
    ]
    if clear and len(clear) > fell:
        named = [f"{case.case} {movement([case])}" for case in clear[:_CASES_NAMED]]
        more = f", and {len(clear) - _CASES_NAMED:,} more" if clear[_CASES_NAMED:] else ""
        yield f"The gain is large on {'; '.join(named)}{more}."
        if not {case.case for case in clear} <= set(design.target_cases):
            yield "If the edit is meant for those, make them its regression cases, which can show `fixed`."
    if needed := cases_to_settle(design, [case.gain for case in measured]):
        yield f"A general gain of the size seen would take about {needed:,} cases like these to settle."
    elif interval := found.differences[design.objective].interval:
        yield f"The 95% interval rules out a gain of more than {_points(interval.high)}."


def _loss_ruled_out(name: str, found: Comparison) -> str:
    rate = found.differences.get("pass_rate")
    if not (rate and rate.interval):
        return f"No loss of quality is ruled out for {name}: no case was graded for both."
    loss = f"a loss of more than {_points(-rate.interval.low)}" if rate.interval.low < 0 else "any loss"
    return f"{name} shows no detectable harm to quality. The 95% interval rules out {loss} in pass rate."


def _points(share: float) -> str:
    return count(math.ceil(round(100 * max(share, 0), 6)), "point")
