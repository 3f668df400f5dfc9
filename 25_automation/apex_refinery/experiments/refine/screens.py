"""Which trials the search plays: enough to know where a text fails, and whether an edit mends that.

A case that was picked for failing often passes the next time by itself. So earlier trials only choose where
to look, and what they suggest is then settled by playing both texts afresh.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import cycle, islice

from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count
from apex_refinery.engine.scheduler.adaptive import AdaptiveSchedule, Steps
from apex_refinery.engine.trial import Trial
from apex_refinery.engine.verdicts.design import Design
from apex_refinery.engine.verdicts.statistics import Tally, exact_gain_p
from apex_refinery.experiments.refine.critique import Failure, failing_cases

BEFORE, AFTER = "A", "B"
SCREEN_CASES = 4
# After each replay of both texts: at this p-value or above, the edit is given up.
_GIVE_UP_AT = (0.5, 0.3, 0.2, 0.15, 0.0)
_MENDED_AT = 0.05
# Every case is a suspect in every round, so a break needs more proof than a gain.
_BROKEN_AT, _MOST_REPLAYS = 0.008, 6


class CaseCheck(Struct):
    case: str
    check: str

    def tally(self, trials: Iterable[Trial]) -> Tally:
        own = [it for it in trials if it.case == self.case]
        return Tally(sum(map(self._holds_in, own)), len(own))

    def _holds_in(self, trial: Trial) -> bool:
        return trial.status == "passed" or any(it.check == self.check and it.passed for it in trial.checks)


class Survey(AdaptiveSchedule[bool]):
    """Plays a text until it is clear that it has a failure worth an edit, or none."""

    def __init__(self, design: Design, known: Sequence[Trial]) -> None:
        super().__init__()
        self._design, self._known = design, list(known)

    def steps(self) -> Steps[bool]:
        while cases := _short_of(self._design.rounds, self._design, self._known) or self._in_doubt():
            self._known += yield from self.play((AFTER, case) for case in cases)
        return True

    def _in_doubt(self) -> list[str]:
        failing = failing_cases(self._known)
        failed = [it for it in self._known if it.status == "failed"]
        times = Counter(check for it in failed if it.case in failing for check in _failed_in(it))
        if self._design.deterministic or max(times.values(), default=0) > 1:
            return []
        # No check has failed twice. Where one has failed by chance, a pass may be chance too.
        return sorted(failing) or (_short_of(2, self._design, self._known) if failed else [])


class Screened(Struct):
    helps: bool
    reason: str
    mended: tuple[str, ...] = ()
    """The cases in which it does."""


class Screening(AdaptiveSchedule[Screened]):
    """Tries an edit on a few cases that it should mend, and spends more only while it survives."""

    def __init__(self, design: Design, known: Sequence[Trial], failures: Sequence[Failure]) -> None:
        super().__init__()
        self._design, self._failures = design, failures
        self._trials = {BEFORE: list(known), AFTER: list[Trial]()}

    def steps(self) -> Steps[Screened]:
        mended = yield from self._screen()
        if not mended:
            tried = count(len(self._trials[AFTER]), "failing case")
            return Screened(False, f"It did not help: it was tried on {tried}, and mended none.")
        holds, counts = yield from self._confirm(mended)
        if not holds:
            return Screened(False, f"It did not help beyond chance: {counts}")
        yield from self._play([AFTER], _short_of(self._design.rounds, self._design, self._trials[AFTER]))
        if broken := (yield from self._broken()):
            return Screened(False, f"It broke what passed: {', '.join(broken)}.")
        cases = tuple(it.case for it in mended)
        if any(it.status == "passed" and it.case in cases for it in self._trials[AFTER]):
            return Screened(True, f"It helped: {counts}", cases)
        return Screened(True, f"It helped with some checks, though no more cases pass: {counts}", cases)

    def _screen(self) -> Steps[list[CaseCheck]]:
        """The worst failure's cases first. If they show nothing, the edit may be meant for the next few."""
        failed = [CaseCheck(case.id, failure.label) for failure in self._failures for case in failure.cases]
        first = [it.case for it in failed if it.check == failed[0].check][:SCREEN_CASES]
        second = list(dict.fromkeys(it.case for it in failed if it.case not in first))[:SCREEN_CASES]
        for cases in (first, second):
            played = yield from self._play([AFTER], cases)
            if mended := [it for it in failed if it.tally(played).passed]:
                return [it for it in mended if it.check == mended[0].check]
        return []

    def _confirm(self, mended: list[CaseCheck]) -> Steps[tuple[bool, str]]:
        # Where the check has never held in any case, these cases were not picked for their bad luck.
        outcomes = (outcome for trial in self._trials[BEFORE] for outcome in trial.checks)
        has_held = any(it.check == mended[0].check and it.passed for it in outcomes)
        if self._design.deterministic or (len(mended) == SCREEN_CASES and not has_held):
            return True, f"the check now holds in the {count(len(mended), 'case')} that it was meant for."
        turns, fresh = cycle(it.case for it in mended), list[Trial]()
        for give_up_at in _GIVE_UP_AT:
            fresh += yield from self._play([BEFORE, AFTER], list(islice(turns, SCREEN_CASES)))
            pairs = _pairs(mended, fresh)
            if not _MENDED_AT < (p := exact_gain_p(pairs, mid=True)) < give_up_at:
                break
        before, after = (sum(it.passed for it in side) for side in zip(*pairs, strict=True))
        counts = f"the check held in {after} of {len(fresh) // 2} replays, against {before} without it."
        return p <= _MENDED_AT, counts

    def _broken(self) -> Steps[list[str]]:
        """One case alone can show a break, and so can the cases that share a check, together."""
        failed = (CaseCheck(it.case, check) for it in self._trials[AFTER] for check in _failed_in(it))
        lost = [it for it in dict.fromkeys(failed) if self._seems_lost(it)]
        if self._design.deterministic:
            return sorted({it.case for it in lost})
        groups = [
            [it for it in lost if it.check == check] for check in dict.fromkeys(it.check for it in lost)
        ]
        groups += [[it] for it in lost]
        fresh: list[Trial] = []
        for _ in range(_MOST_REPLAYS):
            fresh += yield from self._play([BEFORE, AFTER], _cases_in(groups))
            groups = [it for it in groups if _mean_loss(_pairs(it, fresh)) >= 0.5]
            proven = [it for it in groups if _loss_p(_pairs(it, fresh)) <= _BROKEN_AT]
            if proven:
                return _cases_in(proven)
        return []

    def _seems_lost(self, it: CaseCheck) -> bool:
        return it.tally(self._trials[BEFORE]).rate > 0.5 >= it.tally(self._trials[AFTER]).rate

    def _play(self, texts: Sequence[str], cases: Sequence[str]) -> Steps[list[Trial]]:
        played = yield from self.play((text, case) for case in cases for text in texts)
        for trial in played:
            self._trials[trial.variant].append(trial)
        return played


def _short_of(rounds: int, design: Design, trials: Sequence[Trial]) -> list[str]:
    """Each case, once for each round that it still lacks."""
    played = Counter(it.case for it in trials)
    return [case for case in design.cases for _ in range(rounds - played[case])]


def _failed_in(trial: Trial) -> list[str]:
    failed = (it.check for it in trial.checks if not it.passed and trial.status == "failed")
    return list(dict.fromkeys(failed))


def _cases_in(groups: Iterable[list[CaseCheck]]) -> list[str]:
    return sorted({it.case for group in groups for it in group})


def _pairs(checks: Iterable[CaseCheck], trials: Sequence[Trial]) -> list[tuple[Tally, Tally]]:
    before, after = ([it for it in trials if it.variant == text] for text in (BEFORE, AFTER))
    return [(it.tally(before), it.tally(after)) for it in checks]


def _mean_loss(pairs: Sequence[tuple[Tally, Tally]]) -> float:
    return sum(before.rate - after.rate for before, after in pairs) / len(pairs)


def _loss_p(pairs: Sequence[tuple[Tally, Tally]]) -> float:
    return exact_gain_p(((after, before) for before, after in pairs), mid=True)
