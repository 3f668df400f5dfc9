"""Which trials an ablation needs, and the labels that they give. It is a pure function of the trials.

The search takes out groups of passages, and halves each group that changes a case. It only names suspects.
A label rests on fresh trials, so only the suspects share the error rate, however long the skill is.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from apex_refinery.changes.provenance.line_labels import PartStatus
from apex_refinery.common.structs import Struct
from apex_refinery.engine.scheduler.adaptive import AdaptiveSchedule, Steps
from apex_refinery.engine.trial import Trial
from apex_refinery.engine.verdicts.statistics import Tally, exact_gain_p

Group = tuple[int, ...]
"""The numbers of some passages, in order."""
Suspects = dict[Group, list[str]]
"""The cases to play without each group."""

# The chance of any false label of each kind. Together they are 5%.
_LEVELS: Mapping[PartStatus, float] = {"needed": 0.02, "harmful": 0.015, "obsolete": 0.015}
# A case is played until its passes lead its failures by this much, or trail by it.
_LEAD_WITH_ALL, _LEAD_IN_SEARCH = 3, 2
# A suspect is tested after this many trials of each side, and let go once its p-value is hopeless.
_LOOKS, _HOPELESS = (8, 16, 32), 0.3
# `obsolete` is false if the case passes no more often than the first. The test is quickest at the second.
STILL_FAILING, _PASSING = 0.7, 0.95
_OBSOLETE_BATCHES, _OBSOLETE_ROUNDS, _LOWEST_ODDS = 10, 4, 0.1
# Halving a group of this size would save nothing.
_FEW = 4


def without(group: Iterable[int]) -> str:
    """The name of the variant that lacks these passages."""
    return f"without-{sum(1 << it for it in set(group)):x}"


def missing_from(variant: str) -> Group:
    bits = f"{int(variant.removeprefix('without-'), 16):b}"
    return tuple(place for place, bit in enumerate(reversed(bits)) if bit == "1")


WHOLE = without(())


class Addition(Struct):
    """The passages that one promotion added, and the cases of the failure that it was for."""

    passages: Group
    cases: tuple[str, ...]


class AblationDesign(Struct):
    sections: tuple[int, ...]
    """For each passage, the number of its section."""
    cases: tuple[str, ...]
    additions: tuple[Addition, ...] = ()
    deterministic: bool = False

    @property
    def usual_trials(self) -> int:
        """If each case passes, and needs one passage."""
        levels = max(1, math.ceil(math.log2(len(self.sections))))
        if self.deterministic:
            return len(self.cases) * (3 + 2 * levels)
        return len(self.cases) * (_LEAD_WITH_ALL + 2 * _LEAD_IN_SEARCH * levels + 2 * _LOOKS[0])


class LabelledGroup(Struct):
    passages: Group
    status: PartStatus
    cases: tuple[str, ...]
    with_it: Tally | None
    """Of the fresh trials on which the label rests. `obsolete` needs none with it."""
    without_it: Tally


class AblationOutcome(Struct):
    labelled: list[LabelledGroup]
    """Every other passage is untested."""
    failing: list[str]
    """The cases that mostly fail with the whole skill."""


class AblationSchedule(AdaptiveSchedule[AblationOutcome]):
    def __init__(self, design: AblationDesign) -> None:
        super().__init__()
        self._design, self._all = design, tuple(range(len(design.sections)))

    def steps(self) -> Steps[AblationOutcome]:
        cases = list(self._design.cases)
        passing = (yield from self._mostly({(): cases}, passes=True, lead=_LEAD_WITH_ALL)).get((), [])
        failing = _apart_from(cases, passing)
        labelled = yield from self._confirmed((yield from self._maybe_needed(passing)), "needed")
        rest = tuple(sorted(set(self._all) - _passages_of(labelled)))
        labelled += yield from self._confirmed((yield from self._maybe_harmful(rest, failing)), "harmful")
        labelled += yield from self._obsolete(labelled)
        return AblationOutcome(labelled, failing)

    def _maybe_needed(self, cases: list[str]) -> Steps[Suspects]:
        first = dict.fromkeys(self._split(self._all), cases)
        # An added line may only override an older one, and then no case misses the two together.
        for addition in self._design.additions:
            own = [it for it in addition.cases if it in cases]
            first = {(it,): own for it in addition.passages} | first
        changed = yield from self._narrowed(first, passes=False)
        suspects = {group: its for group, its in changed.items() if len(group) == 1}
        # Where a section says a thing twice, only the loss of all of it shows.
        sections = self._sections_of(self._all)
        if len(sections) == 1 and len(self._all) > 1 and not suspects:
            changed |= yield from self._mostly({self._all: cases}, passes=False)
        plain = (it for it in sections if it in changed and not any((own,) in suspects for own in it))
        return suspects | {it: changed[it] for it in plain}

    def _maybe_harmful(self, passages: Group, cases: list[str]) -> Steps[Suspects]:
        """A failing case may need other passages too, so one halving that does not help proves nothing."""
        first = Suspects()
        for group in _crossed_halves(passages):
            if helped := (yield from self._mostly({group: cases}, passes=True)).get(group):
                for smaller in self._split(group):
                    first[smaller] = [*first.get(smaller, ()), *helped]
                cases = _apart_from(cases, helped)
        changed = yield from self._narrowed(first, passes=True)
        return {group: its for group, its in changed.items() if len(group) == 1}

    def _narrowed(self, groups: Suspects, *, passes: bool) -> Steps[Suspects]:
        """Each group, down to single passages, without which some cases pass, or fail."""
        changed = Suspects()
        while groups:
            found = yield from self._mostly(groups, passes=passes)
            changed |= {group: sorted({*changed.get(group, ()), *its}) for group, its in found.items()}
            groups = {it: its for group, its in found.items() if len(group) > 1 for it in self._split(group)}
        return changed

    def _mostly(self, groups: Suspects, *, passes: bool, lead: int = _LEAD_IN_SEARCH) -> Steps[Suspects]:
        """For each group, those of its cases that mostly pass without it, or mostly fail."""
        names = {group: without(group) for group in groups}
        scores = {(names[group], case): 0 for group, cases in groups.items() for case in cases}
        for _ in range(1 if self._design.deterministic else 2 * lead + 1):
            for trial in (yield from self.play([it for it, score in scores.items() if abs(score) < lead])):
                scores[trial.variant, trial.case] += 1 if trial.status == "passed" else -1
        found = {it: [c for c in its if (scores[names[it], c] > 0) == passes] for it, its in groups.items()}
        return {group: cases for group, cases in found.items() if cases}

    def _confirmed(self, suspects: Suspects, status: PartStatus) -> Steps[list[LabelledGroup]]:
        level = _LEVELS[status] / len(_LOOKS) / max(len(suspects), 1)
        labelled = []
        for group, cases in sorted(suspects.items()):
            if found := (yield from self._tested(group, cases, status, level)):
                labelled.append(found)
        return labelled

    def _tested(
        self, group: Group, cases: list[str], status: PartStatus, level: float
    ) -> Steps[LabelledGroup | None]:
        name, trials, rounds = without(group), list[Trial](), 0
        worse, better = (name, WHOLE) if status == "needed" else (WHOLE, name)
        for size in (1,) if self._design.deterministic else _LOOKS:
            more = max(1, math.ceil(size / len(cases)) - rounds)
            rounds += more
            trials += yield from self.play([(it, case) for case in cases for it in (WHOLE, name)] * more)
            by_case = defaultdict[str, list[Trial]](list)
            for trial in trials:
                by_case[trial.case].append(trial)
            pairs = {
                it: (_tally(by_case[it], worse, [it]), _tally(by_case[it], better, [it])) for it in cases
            }
            named = tuple(it for it, (low, high) in pairs.items() if low.passed < high.passed)
            p = exact_gain_p(pairs.values())
            if named and (self._design.deterministic or p <= level):
                return LabelledGroup(
                    group, status, named, _tally(trials, WHOLE, named), _tally(trials, name, named)
                )
            if p > _HOPELESS:
                break
        return None

    def _obsolete(self, labelled: Sequence[LabelledGroup]) -> Steps[list[LabelledGroup]]:
        """All that was added for a failure goes at once, and so does what is already known to be obsolete."""
        taken, found = _passages_of(labelled), list[LabelledGroup]()
        additions = [it for it in self._design.additions if taken.isdisjoint(it.passages)]
        for addition in additions:
            variant = without({*addition.passages, *_passages_of(found)})
            odds = len(additions) / _LEVELS["obsolete"]
            if tally := (yield from self._keeps_passing(variant, addition.cases, odds)):
                found.append(LabelledGroup(addition.passages, "obsolete", addition.cases, None, tally))
        return found

    def _keeps_passing(self, variant: str, cases: Sequence[str], odds: float) -> Steps[Tally | None]:
        """Wald's sequential test, which every case must pass."""
        trials = list[Trial]()
        if self._design.deterministic:
            tally = _tally((yield from self.play([(variant, it) for it in cases])), variant, cases)
            return tally if tally.passed == tally.graded else None
        for _ in range(_OBSOLETE_BATCHES):
            trials += yield from self.play([(variant, it) for it in cases] * _OBSOLETE_ROUNDS)
            lowest = min(_odds_of_passing(_tally(trials, variant, [it])) for it in cases)
            if lowest >= odds:
                return _tally(trials, variant, cases)
            if lowest < _LOWEST_ODDS:
                break
        return None

    def _sections_of(self, group: Group) -> list[Group]:
        return [tuple(it) for _, it in groupby(group, self._design.sections.__getitem__)]

    def _split(self, group: Group) -> list[Group]:
        """Between sections, until one is left."""
        sections = self._sections_of(group)
        units: list[Group] = sections if len(sections) > 1 else [(it,) for it in group]
        if len(units) <= _FEW:
            return units
        middle = sum(map(len, units[: len(units) // 2]))
        return [group[:middle], group[middle:]]


def _crossed_halves(passages: Group) -> Iterator[Group]:
    """For any two passages, one of these holds the first and not the second."""
    bits = (len(passages) - 1).bit_length()
    if len(passages) <= max(2 * bits, 1):
        yield from ((it,) for it in passages)
        return
    for bit in reversed(range(bits)):
        for side in (0, 1):
            yield tuple(it for place, it in enumerate(passages) if place >> bit & 1 == side)


def _apart_from(cases: list[str], others: list[str]) -> list[str]:
    gone = set(others)
    return [it for it in cases if it not in gone]


def _passages_of(labelled: Iterable[LabelledGroup]) -> set[int]:
    return {passage for it in labelled for passage in it.passages}


def _tally(trials: Iterable[Trial], variant: str, cases: Sequence[str]) -> Tally:
    wanted = set(cases)
    own = [it.status == "passed" for it in trials if it.variant == variant and it.case in wanted]
    return Tally(sum(own), len(own))


def _odds_of_passing(tally: Tally) -> float:
    failed = tally.graded - tally.passed
    return (_PASSING / STILL_FAILING) ** tally.passed * ((1 - _PASSING) / (1 - STILL_FAILING)) ** failed
