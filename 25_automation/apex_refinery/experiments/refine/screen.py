"""Whether a directive is kept, by the comparison that experiments use."""

from typing import NamedTuple

from apex_refinery.engine.verdicts.comparison import CaseChange, Comparison, compare
from apex_refinery.engine.verdicts.design import NO_GUARDRAILS, Design
from apex_refinery.engine.verdicts.measures import by_case
from apex_refinery.engine.verdicts.validity import reasons_invalid
from apex_refinery.experiments.refine.critique import Playthrough


class Weighed(NamedTuple):
    helps: bool
    reason: str


def why_unusable(design: Design, play: Playthrough) -> str:
    """Empty if the play says something about its text."""
    reasons = reasons_invalid(design, play.trials, {"the text": play.trials}, play.controls)
    graded = {trial.case for trial in play.trials if trial.status != "error"}
    if not reasons and play.passed == len(play.trials) - _errors(play) and len(graded) < len(design.cases):
        reasons = [f"The case {min(set(design.cases) - graded)} was never graded."]
    error = next((f"For example: {it.error}" for it in play.trials if it.error), "")
    return " ".join([*reasons, error]).strip() if reasons else ""


def weigh(design: Design, original: Playthrough, before: Playthrough, after: Playthrough) -> Weighed:
    """Any gain will do here, because the held-out cases decide. Guardrails count from the original."""
    step = _compared(design.replace(guardrails=NO_GUARDRAILS), before, after)
    if broken := [case.case for case in step.cases if _broke(case)]:
        return Weighed(False, f"It broke what passed: {', '.join(broken)}.")
    ceilings = design.guardrails.replace(min_pass_rate=None)
    if objections := _compared(design.replace(guardrails=ceilings), original, after).ineligible:
        return Weighed(False, " ".join(objections))
    gains = tuple(step.differences[it].change for it in ("pass_rate", "score") if it in step.differences)
    counts = f"{after.passed:,} of {len(after.trials):,} passed, against {before.passed:,} without it."
    helps = bool(gains) and gains > (0, 0)
    if helps and not gains[0]:
        return Weighed(True, f"It helped with some checks, though no more conversations pass: {counts}")
    return Weighed(helps, f"It {'helped' if helps else 'did not help'}: {counts}")


def _compared(design: Design, before: Playthrough, after: Playthrough) -> Comparison:
    return compare(design, by_case(before.trials), by_case(after.trials))


def _broke(case: CaseChange) -> bool:
    """Stricter than a verdict, which in a single round could never call a case broken."""
    passed = bool(case.baseline.graded) and case.baseline.rate > 0.5
    return case.change == "broken" or (passed and (not case.candidate.graded or case.candidate.rate <= 0.5))


def _errors(play: Playthrough) -> int:
    return sum(trial.status == "error" for trial in play.trials)
