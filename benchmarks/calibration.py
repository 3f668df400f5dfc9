"""How often the verdicts are wrong, by simulation. Exits 1 if a promised figure is missed.

python benchmarks/calibration.py [EXPERIMENTS]
"""

import random
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

from apex_refinery.engine.trial import Trial
from apex_refinery.engine.verdicts.design import Design
from apex_refinery.engine.verdicts.power import smallest_gain
from apex_refinery.engine.verdicts.verdict import Verdict, decide

# From the baseline's chance of passing each case, to variant B's.
Effect = Callable[[list[float]], list[float]]


class Scenario(NamedTuple):
    title: str
    variants: int
    cases: int
    regression: int
    difficulty: Callable[[random.Random, int], float]
    effect: Effect = list
    rounds: int = 5

    def design(self) -> Design:
        cases = tuple(f"c{number:02}" for number in range(self.cases))
        named = cases[: self.regression]
        return Design(tuple("ABCDE"[: self.variants]), cases, self.rounds, named, named)


def uneven(regression: int) -> Callable[[random.Random, int], float]:
    """Flaky regression cases first, then anything from hopeless to trivial."""
    return lambda chance, index: chance.uniform(0.3, 0.7) if index < regression else chance.random()


def with_room(chance: random.Random, _: int) -> float:
    return chance.uniform(0, 0.8)


def first_is(rate: float) -> Callable[[random.Random, int], float]:
    return lambda chance, index: rate if index == 0 else chance.uniform(0, 0.8)


def gain(points: float) -> Effect:
    return lambda rates: [rate + points for rate in rates]


def breaks_first(rates: list[float]) -> list[float]:
    return [0.0, *gain(0.2)(rates[1:])]


def simulate(scenario: Scenario, experiments: int) -> Iterator[Verdict]:
    chance, design = random.Random(f"{scenario.title} {scenario[1:4]}"), scenario.design()
    for _ in range(experiments):
        baseline = [scenario.difficulty(chance, index) for index in range(scenario.cases)]
        trials = [
            Trial(variant, case, number, "passed" if chance.random() < rate else "failed")
            for variant in design.variants
            for case, rate in zip(
                design.cases, scenario.effect(baseline) if variant == "B" else baseline, strict=True
            )
            for number in range(1, scenario.rounds + 1)
        ]
        yield decide(design, trials)


class Figure(NamedTuple):
    name: str
    happened: Callable[[Verdict], bool]
    at_most: float = 1
    at_least: float = 0


def remarks(verdict: Verdict) -> tuple[str, ...]:
    return (*verdict.comparisons["B"].ineligible, *verdict.comparisons["B"].flags)


WINS = Figure("some variant wins", lambda verdict: verdict.winner is not None, at_most=0.05)
INELIGIBLE = Figure("B ineligible", lambda verdict: not verdict.comparisons["B"].eligible)
WORSE = Figure("B worse", lambda verdict: verdict.comparisons["B"].verdict == "worse")
FOUND = Figure("B wins", lambda verdict: verdict.winner == "B", at_least=0.85)
MISSED = Figure("not called broken", lambda verdict: verdict.comparisons["B"].cases[0].change != "broken")
SILENT = Figure("not even flagged", lambda verdict: not any("c00" in line for line in remarks(verdict)))


def table() -> Iterator[tuple[Scenario, list[Figure]]]:
    for variants, cases, regression in ((2, 30, 0), (2, 30, 3), (5, 30, 0), (5, 30, 3), (2, 3, 3), (5, 3, 3)):
        yield (
            Scenario("identical", variants, cases, regression, uneven(regression)),
            [WINS, INELIGIBLE, WORSE],
        )
    for variants, regression in ((2, 0), (2, 3), (5, 0), (5, 3)):
        yield Scenario("B gains 20 points", variants, 30, regression, with_room, gain(0.2)), [FOUND]
    for rate, regression in ((1.0, 3), (0.9, 3), (1.0, 0), (0.9, 0)):
        title = f"B gains, and breaks a case that passed {rate:.0%}"
        yield Scenario(title, 2, 30, regression, first_is(rate), breaks_first), [MISSED, SILENT]
    planned = smallest_gain(Scenario("", 2, 30, 0, with_room).design()) or 0
    title = f"B gains the plan's smallest gain, {planned:.0%}"
    yield (
        Scenario(title, 2, 30, 0, lambda *_: (1 - planned) / 2, gain(planned)),
        [FOUND._replace(at_least=0.78)],
    )


def main(experiments: int) -> int:
    missed = 0
    print(f"{experiments:,} experiments a row, 5 rounds each")
    for scenario, figures in table():
        outcomes = [
            [each.happened(verdict) for each in figures] for verdict in simulate(scenario, experiments)
        ]
        cells = []
        for figure, column in zip(figures, zip(*outcomes, strict=True), strict=True):
            share = sum(column) / experiments
            holds = figure.at_least <= share <= figure.at_most
            missed += not holds
            cells.append(f"{figure.name} {share:.1%}{'' if holds else ' (MISSED)'}")
        size = f"{scenario.variants} variants, {scenario.cases} cases, {scenario.regression} regression"
        print(f"{scenario.title}; {size}: {', '.join(cells)}", flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000))
