"""Which trials a design calls for, given those that have finished.

The scheduler follows this to run an experiment, and the verdict follows it again over the stored trials.
So a result cannot stop at a moment that its author liked.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

from apex_refinery.common.structs import Struct
from apex_refinery.engine.trial import Trial, TrialKey
from apex_refinery.engine.verdicts.case_changes import (
    CaseChange,
    case_changes,
    harm,
    other_cases,
    targets_pass,
)
from apex_refinery.engine.verdicts.design import QUALITY_OBJECTIVES, Design
from apex_refinery.engine.verdicts.measures import ByCase, by_case, case_means
from apex_refinery.engine.verdicts.power import can_show_better
from apex_refinery.engine.verdicts.sequential_test import SequentialTest

# Harm is looked for after every round, so it ends a run only when it is beyond doubt.
_CERTAIN_HARM = 0.001

StopReason = Literal["won", "lost", "ineligible", "futile", "last_round"]


class Stop(Struct):
    """When and why a candidate left a run that may stop early."""

    round: int
    """0 if only the regression cases ran."""
    reason: StopReason
    shows_gain: bool = False
    shows_loss: bool = False

    def when(self, rounds: int) -> str:
        return f"after round {self.round} of {rounds}" if self.round else "after the regression cases"


class Schedule(Struct):
    planned: frozenset[TrialKey]
    """Every trial that has been called for so far."""
    pending: tuple[TrialKey, ...]
    """Those that must finish before anything more is known. Empty once the run is over."""
    stops: Mapping[str, Stop]


class DesignSchedule:
    """Follows a design from batch to batch. It remembers its place, so each look is computed once."""

    def __init__(self, design: Design) -> None:
        self.planned: set[TrialKey] = set()
        """Every trial that has been called for so far."""
        self.stops: dict[str, Stop] = {}
        self._finished: dict[TrialKey, Trial] = {}
        self._batch: list[TrialKey] = []
        if design.stops_early:
            self._batches = _early_batches(design, self._finished, self.stops)
        else:
            self._batches = iter([_keys(design.variants, design.cases, range(1, design.rounds + 1))])

    def next_batch(self, finished: Mapping[TrialKey, Trial]) -> tuple[TrialKey, ...]:
        self._finished.update(finished)
        while not (pending := tuple(key for key in self._batch if key not in finished)):
            if (batch := next(self._batches, None)) is None:
                break
            self._batch = batch
            self.planned.update(batch)
        return pending


def schedule_of(design: Design, trials: Iterable[Trial]) -> Schedule:
    schedule = DesignSchedule(design)
    pending = schedule.next_batch({trial.key: trial for trial in trials})
    return Schedule(frozenset(schedule.planned), pending, schedule.stops)


def expected_trials(design: Design) -> int:
    """In simulation, a run that may stop early plays about half of the ordinary cases' rounds."""
    # `fixed` and a saving both say that quality did not suffer, which takes every round.
    if not design.stops_early or design.levels.fixed or design.objective not in QUALITY_OBJECTIVES:
        return design.trials
    saved = len(design.variants) * len(design.ordinary_cases) * (design.rounds // 2)
    return design.trials - saved


def _keys(variants: Sequence[str], cases: Sequence[str], rounds: Iterable[int]) -> list[TrialKey]:
    return [(variant, case, number) for number in rounds for case in cases for variant in variants]


def _early_batches(
    design: Design, finished: Mapping[TrialKey, Trial], stops: dict[str, Stop]
) -> Iterator[list[TrialKey]]:
    """The caller resumes this only once a whole batch is in `finished`. It fills in `stops`."""
    baseline, ordinary = design.variants[0], design.ordinary_cases
    candidates = [_Contender(design, name, finished) for name in design.variants[1:]]
    guarded = sorted(set(design.cases).difference(ordinary))
    # Regression cases come first and in full, because they can rule a candidate out on their own.
    cases, rounds = guarded, range(1, design.rounds + 1)
    for number in range(design.rounds + 1):
        if not (running := [it for it in candidates if it.name not in stops]):
            break
        yield _keys([baseline, *(it.name for it in running)], cases, rounds)
        for candidate in running:
            candidate.add(cases, rounds)
            if stop := candidate.stop_after(number):
                stops[candidate.name] = stop
        cases, rounds = ordinary, range(number + 1, number + 2)
    # A win after one round cannot tell a broken case from bad luck, so such cases play on.
    winners = [it for it in candidates if stops[it.name].reason == "won"]
    for number in range(2, design.rounds + 1):
        running = [it for it in winners if stops[it.name].round < number]
        cases = sorted({case.case for it in running for case in it.changes(ordinary) if _may_be_broken(case)})
        yield _keys([baseline, *(it.name for it in running)], cases, [number])
        for winner in running:
            winner.add(cases, [number])


def _may_be_broken(case: CaseChange) -> bool:
    baseline_failures = case.baseline.graded - case.baseline.passed
    return case.change != "broken" and not case.candidate.passed and baseline_failures <= 1


class _Contender:
    """One candidate's trials so far, and the baseline's on the same cases and rounds."""

    def __init__(self, design: Design, name: str, finished: Mapping[TrialKey, Trial]) -> None:
        self.name, self._design, self._finished = name, design, finished
        self._played: list[tuple[str, int]] = []
        self._test = SequentialTest(len(design.cases), design.levels.better, design.levels.worse)
        self._may_be_fixed = False
        self._baseline: ByCase = {}
        self._own: ByCase = {}

    def add(self, cases: Sequence[str], rounds: Sequence[int]) -> None:
        self._played += [(case, number) for case in cases for number in rounds]
        self._baseline, self._own = (
            by_case(self._finished[variant, case, number] for case, number in self._played)
            for variant in (self._design.variants[0], self.name)
        )

    def changes(self, cases: Iterable[str] | None = None) -> tuple[CaseChange, ...]:
        return case_changes(self._design, self._baseline, self._own, cases)

    def stop_after(self, number: int) -> Stop | None:
        reason = self._after_round(number) if number else self._after_regression_cases()
        return Stop(number, reason, self._test.shows_gain, self._test.shows_loss) if reason else None

    def _after_regression_cases(self) -> StopReason | None:
        design, changes = self._design, self.changes()
        if any(it.regression and (it.change == "broken" or not it.candidate.graded) for it in changes):
            return "ineligible"
        self._may_be_fixed = targets_pass(design, changes)[1]
        # A design that can show nothing still runs: its trials are all that it was started for.
        return (
            "futile" if design.levels.fixed and not (self._may_be_fixed or can_show_better(design)) else None
        )

    def _after_round(self, number: int) -> StopReason | None:
        design, progress, gains = self._design, number / self._design.rounds, self._gains()
        others = other_cases(design, self.changes())
        self._test.look(gains, progress)
        if number == design.rounds:
            return "last_round"
        if self._test.shows_loss:
            return "lost"
        if harm(design, others, _CERTAIN_HARM):
            return "ineligible"
        if self._test.shows_gain:
            # Fewer trials find less harm. Where the gain could hide some, the other cases must be ahead too.
            exposed = [[it for it in others if it.case in design.harm_only]]
            exposed += [others] if design.target_cases or design.objective != "pass_rate" else []
            return (
                "won"
                if all(_z_score([it.gain for it in cases]) >= 1.5 for cases in exposed if cases)
                else None
            )
        is_futile = not self._may_be_fixed and _z_score(gains) < _futility_bound(progress)
        return "futile" if is_futile else None

    def _gains(self) -> list[float]:
        objective = self._design.objective
        before, after = case_means(self._baseline, objective), case_means(self._own, objective)
        sign = 1 if objective in QUALITY_OBJECTIVES else -1
        judged = (before.keys() & after.keys()).difference(self._design.harm_only)
        return [sign * (after[case] - before[case]) if case in judged else 0.0 for case in self._design.cases]


def _z_score(gains: Sequence[float]) -> float:
    return math.fsum(gains) / math.sqrt(math.fsum(gain * gain for gain in gains) or 1)


def _futility_bound(progress: float) -> float:
    """Below this z-score a candidate rarely goes on to win. Dropping it costs power, and never validity."""
    return (2.1 * progress - 0.66) / math.sqrt(progress)
