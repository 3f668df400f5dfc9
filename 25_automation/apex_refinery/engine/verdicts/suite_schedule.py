"""Which trials `apex test` needs next, and what the finished ones show.

Every case is played once, and once more if it fails. What failed twice is replayed on both sides until it
is settled. If many first tries failed, further rounds of all cases look for a loss that is spread thin.
Each test counts only the trials played for it, since those that raised the doubt were picked for failing.
"""

import math
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence

from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count
from apex_refinery.engine.trial import Control, Trial, TrialKey
from apex_refinery.engine.verdicts.statistics import Tally, exact_gain_p
from apex_refinery.engine.verdicts.suite_design import (
    BASE,
    EDIT,
    CaseOutcome,
    CaseState,
    PooledOutcome,
    SuiteDesign,
    SuiteOutcome,
)
from apex_refinery.engine.verdicts.validity import failed_controls

_REPLAY_ROUNDS = 12
_LEVEL = 0.005
# Shared among the suspects of one run, so that a large suite raises no more false alarms than a small one.
_LEVEL_OF_ALL_SUSPECTS = 0.02
# The pooled rounds start when more than this share of first tries failed.
_MOST_FIRST_FAILURES = 0.2
# They go on only while the p-value is under these, after rounds 1 to 4.
_POOLED_ROUNDS = (0.6, 0.3, 0.1, 0.0)
_TRIES_ON_ERROR = 3
_NONE = Tally(0, 0)

_Side = tuple[str, str]
"""A variant and a case."""
_Batches = Generator[list[TrialKey], None, None]


class SuiteSchedule(Struct):
    pending: tuple[TrialKey, ...]
    """The trials that must finish before anything more is known. Empty once the run is over."""
    outcome: SuiteOutcome
    """So far. While trials are pending it is never `passed`."""


def schedule_suite(
    design: SuiteDesign, trials: Iterable[Trial], controls: Sequence[Control] = ()
) -> SuiteSchedule:
    """A pure function, so stored trials give the same outcome again, and a trimmed or padded run does not."""
    given = list(trials)
    finished = {trial.key: trial for trial in given}
    run, planned = _SuiteRun(design, finished), set[TrialKey]()
    pending: tuple[TrialKey, ...] = ()
    for batch in run.batches():
        planned.update(batch)
        if pending := tuple(key for key in batch if key not in finished):
            break
    problems = list(failed_controls(controls, design.judge_controls))
    if len(finished) < len(given) or finished.keys() - planned:
        problems.append("Some trials appear twice, or are not part of the design.")
    if not design.cases:
        problems.append("No case was run.")
    return SuiteSchedule(pending, run.outcome(problems, is_over=not pending))


class _SuiteRun:
    """Each generator is resumed only once the batch that it yielded is in `finished`."""

    def __init__(self, design: SuiteDesign, finished: Mapping[TrialKey, Trial]) -> None:
        self._design, self._finished = design, finished
        self._variants = (BASE, EDIT) if design.has_base else (EDIT,)
        self._states = dict[str, CaseState]()
        self._rounds = Counter[_Side]()
        self._first_tries = dict[_Side, Tally]()
        self._pooled: PooledOutcome | None = None
        self._out_of_tries = set[str]()

    def batches(self) -> _Batches:
        yield from self._play([EDIT], self._design.cases, self._first_tries)
        self._settle_by(self._first_tries, "passed")
        if not self._design.has_base:
            self._states |= dict.fromkeys(set(self._open()) & set(self._design.known_failures), "failing")
        if self._design.deterministic:
            yield from self._replay_once()
            return
        second_tries = dict[_Side, Tally]()
        yield from self._play([EDIT], self._open(), second_tries)
        self._settle_by(second_tries, "flaky")
        yield from self._replay_suspects()
        yield from self._pool()

    def _open(self) -> list[str]:
        return [it for it in self._design.cases if it not in self._states and it not in self._out_of_tries]

    def _settle_by(self, tallies: Mapping[_Side, Tally], state: CaseState) -> None:
        self._states |= {case: state for (_, case), tally in tallies.items() if tally.passed}

    def _play(self, variants: Sequence[str], cases: Sequence[str], tallies: dict[_Side, Tally]) -> _Batches:
        """Adds one graded trial of each to `tallies`. A trial that ends in an error is played again."""
        wanted = [(variant, case) for case in cases for variant in variants]
        for _ in range(_TRIES_ON_ERROR):
            self._rounds.update(wanted)
            keys = [(*side, self._rounds[side]) for side in wanted]
            yield keys
            wanted = []
            for trial in map(self._finished.__getitem__, keys):
                side = trial.variant, trial.case
                if trial.status in ("passed", "failed"):
                    tallies[side] = _total([tallies.get(side, _NONE), _tally_of(trial)])
                else:
                    wanted.append(side)
        self._out_of_tries.update(case for _, case in wanted)

    def _replay_once(self) -> _Batches:
        tallies = dict[_Side, Tally]()
        if self._design.has_base:
            yield from self._play([BASE], self._open(), tallies)
        for case in self._open():
            self._states[case] = "failing" if tallies.get((BASE, case)) == Tally(0, 1) else "broken"

    def _replay_suspects(self) -> _Batches:
        tallies, suspects, low = dict[_Side, Tally](), len(self._open()), set[str]()
        for _ in range(_REPLAY_ROUNDS):
            yield from self._play(self._variants, self._open(), tallies)
            p_values = {case: self._loss_p(tallies, [case]) for case in self._open()}
            low.update(case for case, p in p_values.items() if p <= _LEVEL)
            # Benjamini and Hochberg's rule: the more suspects look broken, the less each must show.
            level = min(_LEVEL, _LEVEL_OF_ALL_SUSPECTS * len(low) / max(suspects, 1))
            for case, p in p_values.items():
                if p <= level:
                    self._states[case] = "broken"
                elif state := self._acquittal(tallies.get((BASE, case)), tallies[EDIT, case]):
                    self._states[case] = state

    def _acquittal(self, base: Tally | None, edit: Tally) -> CaseState | None:
        """A suspect is let go once the edit trails by clearly less than half of the rounds."""
        rounds = edit.graded
        if base is None:
            return "flaky" if edit.passed >= (2 if rounds <= 4 else 3) else None
        is_plain = rounds >= 2 and (base.passed == 0 or edit.passed == rounds)
        margin = 2 if rounds == _REPLAY_ROUNDS else 3
        if not is_plain and (rounds < 3 or 2 * (base.passed - edit.passed) > rounds - margin):
            return None
        return "failing" if 2 * max(base.passed, edit.passed) < rounds else "flaky"

    def _pool(self) -> _Batches:
        cases, tallies, first = self._working_cases(), dict[_Side, Tally](), self._working_first_tries()
        if first.graded - first.passed <= max(1, _MOST_FIRST_FAILURES * first.graded):
            return
        for highest_p in _POOLED_ROUNDS:
            yield from self._play(self._variants, cases, tallies)
            cases = [case for case in cases if case not in self._out_of_tries]
            p = self._loss_p(tallies, cases)
            edit, base = (_total(tallies.get((it, case), _NONE) for case in cases) for it in (EDIT, BASE))
            self._pooled = PooledOutcome(edit, base, p <= _LEVEL)
            if p <= _LEVEL or p > highest_p:
                return

    def _loss_p(self, tallies: Mapping[_Side, Tally], cases: Sequence[str]) -> float:
        if self._design.has_base:
            return exact_gain_p((tallies[EDIT, case], tallies[BASE, case]) for case in cases)
        # A single case that passes half the time is flaky, however poor the whole suite was.
        rate = max(self._design.expected_rate, 0.5 * (len(cases) == 1))
        return _binomial_p(_total(tallies[EDIT, case] for case in cases), rate)

    def _working_cases(self) -> list[str]:
        return [it for it in self._design.cases if self._states.get(it) in ("passed", "flaky")]

    def _working_first_tries(self) -> Tally:
        return _total(self._first_tries[EDIT, case] for case in self._working_cases())

    def outcome(self, problems: list[str], *, is_over: bool) -> SuiteOutcome:
        tallies = dict[_Side, Tally]()
        for (variant, case, _), trial in self._finished.items():
            tallies[variant, case] = _total([tallies.get((variant, case), _NONE), _tally_of(trial)])
        states = {case: it for case, it in self._states.items() if case not in self._out_of_tries}
        cases = tuple(
            CaseOutcome(it, states.get(it, "unsettled"), *(tallies.get((v, it), _NONE) for v in (EDIT, BASE)))
            for it in self._design.cases
        )
        is_harmed = "broken" in states.values() or bool(self._pooled and self._pooled.is_worse)
        doubts = [*problems, *self._doubts(is_over)]
        return SuiteOutcome(
            "failed" if is_harmed and not problems else "invalid" if doubts else "passed",
            cases,
            self._pooled,
            self._working_first_tries(),
            round(self._missable_loss(), 3) if is_over else 1.0,
            tuple(doubts),
        )

    def _doubts(self, is_over: bool) -> Iterator[str]:
        if self._out_of_tries:
            cases = count(len(self._out_of_tries), "case")
            yield f"{cases} ended in an error {_TRIES_ON_ERROR} times in a row."
        if not is_over:
            yield "The run did not finish."
        elif open_cases := self._open():
            cases = count(len(open_cases), "case")
            yield f"{cases} may have broken: {_REPLAY_ROUNDS} replays did not settle it."

    def _missable_loss(self) -> float:
        """The base passes at most every time, so the edit's own lowest likely rate bounds the loss."""
        first, pooled = self._working_first_tries(), self._pooled
        if self._design.deterministic and first.graded:
            return 0.0
        loss = 1 - lowest_rate(pooled.edit if pooled else first)
        if pooled and pooled.base.graded:
            spread = math.sqrt(0.5 / pooled.base.graded)  # The widest that two rates' difference can have.
            return max(0.0, min(loss, pooled.base.rate - pooled.edit.rate + 1.645 * spread))
        return loss


def lowest_rate(tally: Tally) -> float:
    """The lowest pass rate that fits these trials: Clopper and Pearson's one-sided 95% bound."""
    failures, low, high = Tally(tally.graded - tally.passed, tally.graded), 0.0, 1.0
    for _ in range(12 if tally.passed else 0):
        rate = (low + high) / 2
        low, high = (rate, high) if _binomial_p(failures, 1 - rate) < 0.05 else (low, rate)
    return low


def _binomial_p(tally: Tally, rate: float) -> float:
    """The chance of this few passes. Rounded, because the last digits differ between maths libraries."""
    if not 0 < rate < 1:
        return float(rate <= 0 or tally.passed == tally.graded)
    n, log_pass, log_fail = tally.graded, math.log(rate), math.log1p(-rate)
    logs = (
        math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1) + k * log_pass + (n - k) * log_fail
        for k in range(tally.passed + 1)
    )
    return round(math.fsum(map(math.exp, logs)), 9)


def _tally_of(trial: Trial) -> Tally:
    return Tally(int(trial.status == "passed"), int(trial.status in ("passed", "failed")))


def _total(tallies: Iterable[Tally]) -> Tally:
    passed, graded = zip(*map(Tally.as_tuple, (_NONE, *tallies)), strict=True)
    return Tally(sum(passed), sum(graded))
