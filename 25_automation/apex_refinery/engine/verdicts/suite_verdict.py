"""The verdict of a test for harm, which plays the trials that `schedule_suite` calls for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from apex_refinery.common.text import count
from apex_refinery.engine.trial import Control, Trial, TrialKey
from apex_refinery.engine.verdicts.case_changes import CaseChange, Change, movement
from apex_refinery.engine.verdicts.comparison import Label
from apex_refinery.engine.verdicts.design import Design
from apex_refinery.engine.verdicts.measures import summarise
from apex_refinery.engine.verdicts.suite_design import BASE, EDIT, CaseOutcome, SuiteDesign, SuiteOutcome
from apex_refinery.engine.verdicts.suite_schedule import SuiteSchedule, schedule_suite
from apex_refinery.engine.verdicts.verdict import Verdict, decide

NO_HARM: Label = "no-harm"
_CHANGES: dict[str, Change] = {"broken": "broken", "unsettled": "dropped"}


def next_suite_batch(design: Design, done: Mapping[TrialKey, Trial]) -> tuple[TrialKey, ...]:
    return _schedule(design, done.values(), ()).pending


def decide_harm(design: Design, trials: Sequence[Trial], controls: Sequence[Control]) -> Verdict:
    """It claims no gain. Most cases are played with the edit alone, so no means are compared."""
    schedule = _schedule(design, trials, controls)
    outcome, label = schedule.outcome, _label(schedule, trials)
    changes = tuple(map(_change, outcome.cases))
    harms, usual = tuple(_harms(outcome, changes)), decide(design, trials, controls)
    comparison = usual.comparisons[EDIT].replace(
        verdict=label, gain=None, p_better=1.0, p_worse=1.0, ineligible=harms, flags=(), differences={}
    )
    sides = {name: [it for it in trials if it.variant == name] for name in (BASE, EDIT)}
    return usual.replace(
        verdict=label,
        winner=None,
        leader=None,
        complete=not schedule.pending,
        reasons=(*harms, *outcome.problems) or (_no_harm_text(design, outcome),),
        variants={name: summarise(own, len(own)) for name, own in sides.items()},
        comparisons={EDIT: comparison.replace(cases=changes, shows_gain=False)},
    )


def counts_text(verdict: Verdict) -> str:
    """Only doubtful cases are played on the baseline, so its total is left out."""
    own, found = verdict.variants[EDIT], " ".join(verdict.reasons[:3]).removesuffix(".")
    return f"{own.passed:,} of {own.passed + own.failed:,} trials passed. {found}"


def _schedule(design: Design, trials: Iterable[Trial], controls: Sequence[Control]) -> SuiteSchedule:
    if design.variants != (BASE, EDIT) or not design.claims_quality:
        raise ValueError("a test for harm grades two variants, A and B")
    planned = max(design.judge_controls, 1) if design.grading == "judge" else 0
    return schedule_suite(SuiteDesign(design.cases, True, design.deterministic, planned), trials, controls)


def _label(schedule: SuiteSchedule, trials: Sequence[Trial]) -> Label:
    """Doubt that the replays left is a valid verdict. Otherwise it would buy another try."""
    outcome = schedule.outcome
    if outcome.status != "invalid":
        return NO_HARM if outcome.status == "passed" else "worse"
    unsettled = set(outcome.ids("unsettled"))
    erred = {it.case for it in trials if it.status not in ("passed", "failed")}
    is_only_doubt = len(outcome.problems) == 1 and bool(unsettled - erred) and not schedule.pending
    return "inconclusive" if is_only_doubt else "invalid"


def _change(case: CaseOutcome) -> CaseChange:
    return CaseChange(case.case, False, case.base, case.edit, _CHANGES.get(case.state, "same"))


def _harms(outcome: SuiteOutcome, changes: Sequence[CaseChange]) -> Iterator[str]:
    yield from (f"The case {it.case} broke: {movement([it])}." for it in changes if it.change == "broken")
    if (pooled := outcome.pooled) and pooled.is_worse:
        before, after = (f"{it.passed} of {it.graded}" for it in (pooled.base, pooled.edit))
        yield f"The cases pass detectably less often: from {before} to {after}."


def _no_harm_text(design: Design, outcome: SuiteOutcome) -> str:
    missed = f" A loss of up to {outcome.missable_loss * 100:.0f} points could have been missed."
    return f"No harm was found on {count(len(design.cases), 'case')}." + missed * bool(outcome.missable_loss)
