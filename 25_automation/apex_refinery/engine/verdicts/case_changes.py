"""How each case fared under a candidate, and whether the cases together show a fix or harm."""

from collections.abc import Iterable, Sequence
from typing import Literal

from apex_refinery.common.structs import Struct
from apex_refinery.engine.verdicts.design import (
    HARM_LEVEL,
    OTHER_DROP_LEVEL,
    QUALITY_OBJECTIVES,
    REGRESSION_DROP_LEVEL,
    Design,
)
from apex_refinery.engine.verdicts.measures import ByCase, tally
from apex_refinery.engine.verdicts.statistics import Tally, exact_gain_p

Change = Literal["improved", "same", "dropped", "broken", "unmeasured"]


class CaseChange(Struct):
    """`broken`: worse by an exact test, or at all if deterministic. `dropped`: worse, perhaps by chance."""

    case: str
    regression: bool
    baseline: Tally
    candidate: Tally
    change: Change

    @property
    def gain(self) -> float:
        return 0.0 if self.change == "unmeasured" else self.candidate.rate - self.baseline.rate


def case_changes(
    design: Design, baseline: ByCase, candidate: ByCase, cases: Iterable[str] | None = None
) -> tuple[CaseChange, ...]:
    guarded, changes = {*design.regression_cases, *design.target_cases}, []
    for case in design.cases if cases is None else cases:
        before, after = tally(baseline.get(case, ())), tally(candidate.get(case, ()))
        level = REGRESSION_DROP_LEVEL if case in guarded else OTHER_DROP_LEVEL
        change = _change(before, after, 1.0 if design.deterministic else level)
        changes.append(CaseChange(case, case in guarded, before, after, change))
    return tuple(changes)


def _change(before: Tally, after: Tally, level: float) -> Change:
    if not before.graded or not after.graded:
        return "unmeasured"
    if after.rate >= before.rate:
        return "improved" if after.rate > before.rate else "same"
    return "broken" if exact_gain_p([(after, before)]) <= level else "dropped"


def targets_pass(design: Design, changes: Sequence[CaseChange]) -> tuple[float | None, bool]:
    """The p-value of the target cases' gain, and whether they gained and now mostly pass."""
    named = set(design.target_cases)
    targets = [case for case in changes if case.case in named]
    if not targets or not design.levels.fixed:
        return None, False
    p = None if design.deterministic else exact_gain_p((case.baseline, case.candidate) for case in targets)
    gained = any(case.change == "improved" for case in targets) if p is None else p <= design.levels.fixed
    # Out of the planned rounds: an error is not a pass.
    return p, gained and all(2 * case.candidate.passed > design.rounds for case in targets)


def other_cases(design: Design, changes: Sequence[CaseChange]) -> list[CaseChange]:
    """Where harm is looked for. The targets' gain must not hide it, unless quality is not the objective."""
    targets = set(design.target_cases if design.objective in QUALITY_OBJECTIVES else ())
    return [case for case in changes if case.case not in targets]


def harm(design: Design, changes: Sequence[CaseChange], level: float = HARM_LEVEL) -> str | None:
    """How these cases, taken together, pass detectably less often. None if they do not.

    The test counts trials and not cases, so it finds harm to a handful of cases too.
    """
    measured = [case for case in changes if case.change != "unmeasured"]
    if sum(case.gain for case in measured) >= 0:
        return None
    if design.deterministic:
        return movement(measured)
    p = exact_gain_p(((case.candidate, case.baseline) for case in measured), mid=True)
    return f"{movement(measured)} (p = {p:.2g})" if p <= level else None


def movement(changes: Sequence[CaseChange]) -> str:
    def passes(tallies: list[Tally]) -> str:
        return f"{sum(it.passed for it in tallies)} of {sum(it.graded for it in tallies)}"

    return f"from {passes([it.baseline for it in changes])} to {passes([it.candidate for it in changes])}"
