"""How often `apex ablate` gives a false label or misses a true one, and what it spends, on simulated skills.

Usage: python benchmarks/ablation_calibration.py [RUNS]
"""

import random
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

from apex_refinery.engine.trial import Trial, TrialKey
from apex_refinery.experiments.ablation.schedule import (
    STILL_FAILING,
    AblationDesign,
    AblationOutcome,
    AblationSchedule,
    Addition,
    LabelledGroup,
    missing_from,
)

_PASSAGES_IN_A_SECTION = 4


@dataclass
class World:
    """A case passes at its rate while all that it needs is there and nothing harms it, and else at `low`."""

    passages: int
    rates: list[float]
    low: float = 0.0
    needs: dict[int, int] = field(default_factory=dict)
    harmed_by: dict[int, int] = field(default_factory=dict)
    added_for: dict[int, int] = field(default_factory=dict)
    """Each of these three gives a passage by case."""

    def rate(self, case: int, missing: frozenset[int]) -> float:
        is_harmed = case in self.harmed_by and self.harmed_by[case] not in missing
        return self.low if is_harmed or self.needs.get(case) in missing else self.rates[case]

    def is_true(self, label: LabelledGroup) -> bool:
        missing, cases = frozenset(label.passages), list(map(int, label.cases))
        gains = [self.rate(it, missing) - self.rate(it, frozenset()) for it in cases]
        if label.status == "obsolete":
            return all(self.rate(it, missing) > STILL_FAILING for it in cases)
        return min(gains) < 0 if label.status == "needed" else max(gains) > 0

    def labels(self) -> set[tuple[int, str]]:
        """Those that there are to find."""
        stale = (
            it for case, it in self.added_for.items() if self.rate(case, frozenset([it])) > STILL_FAILING
        )
        return {
            *((it, "needed") for it in self.needs.values()),
            *((it, "harmful") for it in self.harmed_by.values()),
            *((it, "obsolete") for it in stale),
        }


def idle(draw: random.Random, lowest: float, highest: float) -> World:
    return World(40, [draw.uniform(lowest, highest) for _ in range(12)])


def mixed(draw: random.Random, passages: int = 40, high: float = 1.0, low: float = 0.0) -> World:
    """Three passages are needed by three cases each, one harms two cases, and one is obsolete."""
    *needed, harmful, obsolete = draw.sample(range(passages), 5)
    needs = {case: needed[case % 3] for case in range(9)}
    return World(passages, [high] * 12, low, needs, {9: harmful, 10: harmful}, {11: obsolete})


def nearly_obsolete(draw: random.Random) -> World:
    """The hardest case for `obsolete`: six additions, whose cases pass just too seldom."""
    return World(40, [STILL_FAILING] * 12, added_for=dict(enumerate(draw.sample(range(40), 6))))


SCENARIOS: dict[str, Callable[[random.Random], World]] = {
    "nothing matters, cases pass 80% to 100%": lambda draw: idle(draw, 0.8, 1),
    "nothing matters, cases pass 30% to 70%": lambda draw: idle(draw, 0.3, 0.7),
    "six additions whose cases pass 70%": nearly_obsolete,
    "five parts matter, 100% against 0%": mixed,
    "the same, 90% against 10%": lambda draw: mixed(draw, high=0.9, low=0.1),
    "the same, 90% against 50%": lambda draw: mixed(draw, high=0.9, low=0.5),
    "100% against 0%, 10 passages": lambda draw: mixed(draw, 10),
    "100% against 0%, 160 passages": lambda draw: mixed(draw, 160),
}


def simulate(
    world: World, draw: random.Random, *, deterministic: bool = False
) -> tuple[AblationOutcome, int]:
    sections = tuple(it // _PASSAGES_IN_A_SECTION for it in range(world.passages))
    additions = tuple(Addition((it,), (str(case),)) for case, it in world.added_for.items())
    cases = tuple(map(str, range(len(world.rates))))
    schedule = AblationSchedule(AblationDesign(sections, cases, additions, deterministic))
    missing, trials = cache(lambda name: frozenset(missing_from(name))), dict[TrialKey, Trial]()
    while batch := schedule.next_batch(trials):
        for key in batch:
            passes = draw.random() < world.rate(int(key[1]), missing(key[0]))
            trials[key] = Trial(*key, "passed" if passes else "failed")
    assert schedule.outcome
    return schedule.outcome, len(trials)


def measure(scenario: str, runs: int) -> tuple[float, float | None, float]:
    """The share of runs with any false label, the share of true labels found, and the trials a run."""
    draw, wrong, found, there, spent = random.Random(scenario), 0, 0, 0, 0
    for _ in range(runs):
        world = SCENARIOS[scenario](draw)
        outcome, trials = simulate(world, draw)
        given = {(passage, it.status) for it in outcome.labelled for passage in it.passages}
        wrong += not all(map(world.is_true, outcome.labelled))
        found, there, spent = found + len(given & world.labels()), there + len(world.labels()), spent + trials
    return wrong / runs, found / there if there else None, spent / runs


def main(runs: int) -> None:
    print("| scenario | runs with a false label | true labels found | trials |\n|---|---|---|---|")
    for scenario in SCENARIOS:
        wrong, found, trials = measure(scenario, runs)
        print(f"| {scenario} | {wrong:.1%} | {'' if found is None else f'{found:.1%}'} | {trials:,.0f} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
