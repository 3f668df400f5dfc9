"""The reasons for which a run is invalid."""

from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import combinations

from apex_refinery.engine.trial import Control, Trial, TrialKey
from apex_refinery.engine.verdicts import design as rules
from apex_refinery.engine.verdicts.design import Design
from apex_refinery.engine.verdicts.measures import by_case
from apex_refinery.engine.verdicts.statistics import Tally, exact_gain_p

ByVariant = Mapping[str, Sequence[Trial]]


def reasons_invalid(
    design: Design,
    planned: Set[TrialKey],
    trials: Sequence[Trial],
    variants: ByVariant,
    controls: Sequence[Control],
) -> list[str]:
    if not design.cases or design.rounds < 1 or len(design.variants) < 2:
        return ["The design has no cases, no rounds or no candidate, so nothing was compared."]
    reasons = [
        *failed_controls(controls, max(design.judge_controls, 1) if design.grading == "judge" else 0),
        *_unplanned(design, planned, trials),
        *_errors(trials, variants),
    ]
    reasons += [*incomparable(variants), *_not_deterministic(design, variants)]
    return reasons or ([] if trials else ["No trial finished."])


def failed_controls(controls: Sequence[Control], planned: int) -> Iterator[str]:
    for control in controls:
        if not control.held:
            ruling = {True: "passed it", False: "failed it", None: "gave no usable ruling"}[control.ruled]
            yield f"The judge did not hold its control ({control.name}): it {ruling}."
    if len(controls) < planned:
        yield "The judge's controls were not all run."


def _unplanned(design: Design, planned: Set[TrialKey], trials: Sequence[Trial]) -> Iterator[str]:
    if len(planned & {trial.key for trial in trials}) < len(trials):
        yield "Some trials appear twice, or are not part of the design."
    if not set(design.cases) >= {*design.regression_cases, *design.target_cases}:
        yield "The design names a regression case that is not among its cases."
    if design.claims_quality and any(trial.status == "ungraded" for trial in trials):
        yield "Some trials were never graded."


def _errors(trials: Sequence[Trial], variants: ByVariant) -> Iterator[str]:
    errors = {
        name: Tally(sum(trial.status == "error" for trial in own), len(own))
        for name, own in variants.items()
        if own
    }
    total = sum(tally.passed for tally in errors.values())
    if total > rules.MOST_ERRORS * len(trials):
        yield f"{total} of {len(trials)} trials ended in an infrastructure error."
    else:
        for name, tally in errors.items():
            count, ran = tally.passed, tally.graded
            if count > rules.MOST_ERRORS_IN_A_VARIANT * ran:
                yield f"{count} of {name}'s {ran} trials ended in an infrastructure error."
    for (first, one), (second, other) in combinations(errors.items(), 2):
        if min(exact_gain_p([(one, other)]), exact_gain_p([(other, one)])) <= rules.IMBALANCE_LEVEL:
            counts = f"{one.passed} in {first} and {other.passed} in {second}"
            yield f"Infrastructure errors are imbalanced: {counts}."


def incomparable(variants: ByVariant) -> Iterator[str]:
    found = {name: {trial.selected for trial in own if trial.selected} for name, own in variants.items()}
    for name, kinds in found.items():
        if kinds == {"nothing"}:
            yield f"The result selector found nothing in any trial of {name}."
    filled = [kinds - {"nothing"} for kinds in found.values() if kinds - {"nothing"}]
    if filled and not set.intersection(*filled):
        yield "The result selector found values of different types in different variants."


def _not_deterministic(design: Design, variants: ByVariant) -> Iterator[str]:
    for name, own in variants.items() if design.deterministic else ():
        for case, rounds in by_case(own).items():
            if len({trial.status for trial in rounds}) > 1:
                yield f"The runner was declared deterministic, yet {name} both passed and failed {case}."
                break
