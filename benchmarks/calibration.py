"""How often verdicts are wrong, and how many trials they take, by simulation. Exits 1 on a missed promise.

python benchmarks/calibration.py [EXPERIMENTS [WORD]]      WORD picks the rows whose title holds it
"""

import random
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

from apex_refinery.engine.trial import Trial, Usage
from apex_refinery.engine.verdicts.design import Design, Objective, Stopping
from apex_refinery.engine.verdicts.power import smallest_gain
from apex_refinery.engine.verdicts.schedule import schedule_of
from apex_refinery.engine.verdicts.verdict import Verdict, decide

# From a case's number, to the chance that the baseline passes it and the chance that variant B does.
World = Callable[[random.Random, int], tuple[float, float]]


class Scenario(NamedTuple):
    title: str
    world: World
    variants: int = 2
    cases: int = 30
    regression: int = 0
    stopping: Stopping = "fixed"
    objective: Objective = "pass_rate"

    def design(self) -> Design:
        cases = tuple(f"c{number:02}" for number in range(self.cases))
        named = cases[: self.regression]
        variants = tuple("ABCDE"[: self.variants])
        return Design(variants, cases, 5, named, named, self.objective, stopping=self.stopping)

    def __str__(self) -> str:
        size = f"{self.variants} variants, {self.cases} cases, {self.regression} regression"
        return f"{self.title}; {size}, {self.stopping}"


class Outcome(NamedTuple):
    verdict: Verdict
    under_first_rules: Callable[[], Verdict]
    share_of_trials: float


def alike(regression: int) -> World:
    """Flaky regression cases first, then anything from hopeless to trivial."""
    return lambda chance, index: (chance.uniform(0.3, 0.7) if index < regression else chance.random(),) * 2


def gain(points: float, most: float = 0.8) -> World:
    return lambda chance, _: (rate := chance.uniform(max(0, -points), most), min(1, rate + points))


def mixed(chance: random.Random, _: int) -> tuple[float, float]:
    return (rate := chance.uniform(0.3, 0.7)), rate + chance.choice((-0.3, 0.3))


def with_first(first: tuple[float, float], rest: World) -> World:
    return lambda chance, index: rest(chance, index) if index else first


def steady(before: float, after: float) -> World:
    return lambda *_: (before, after)


def simulate(scenario: Scenario, experiments: int) -> Iterator[Outcome]:
    """Plays whichever trials the product's own schedule calls for."""
    chance, design = random.Random(str(scenario)), scenario.design()
    for _ in range(experiments):
        rates = {case: scenario.world(chance, index) for index, case in enumerate(design.cases)}
        possible = {
            (variant, case, number): Trial(
                variant,
                case,
                number,
                "passed" if chance.random() < rates[case][variant == "B"] else "failed",
                usage={"subject": Usage(50 if variant == "B" else 100, 0)},
            )
            for variant in design.variants
            for case in design.cases
            for number in range(1, design.rounds + 1)
        }
        trials = [possible[key] for key in sorted(schedule_of(design, possible.values()).planned)]
        yield Outcome(
            decide(design, trials), partial(decide, design, trials, rules=1), len(trials) / design.trials
        )


class Figure(NamedTuple):
    name: str
    measure: Callable[[Outcome], float]
    at_most: float = 1
    at_least: float = 0


def remarks(outcome: Outcome) -> str:
    found = outcome.verdict.comparisons["B"]
    return " ".join((*found.ineligible, *found.flags))


def lost_power(outcome: Outcome) -> bool:
    return outcome.verdict.winner is None and outcome.under_first_rules().winner is not None


WINS = Figure("some variant wins", lambda it: it.verdict.winner is not None, at_most=0.05)
INELIGIBLE = Figure("B ineligible", lambda it: not it.verdict.comparisons["B"].eligible)
WORSE = Figure("B worse", lambda it: it.verdict.comparisons["B"].verdict == "worse")
FOUND = Figure("B wins", lambda it: it.verdict.winner == "B")
MISSED = Figure("not called broken", lambda it: it.verdict.comparisons["B"].cases[0].change != "broken")
SILENT = Figure("not even flagged", lambda it: "c00" not in remarks(it))
UNNAMED = Figure("wins, and the case is not named", lambda it: FOUND.measure(it) and SILENT.measure(it))
TRIALS = Figure("trials used", lambda it: it.share_of_trials)
POWER_LOST = Figure("wins lost to the test for harm", lost_power)
Row = tuple[Scenario, list[Figure]]


def fixed_designs() -> Iterator[Row]:
    for variants, cases, regression in ((2, 30, 0), (2, 30, 3), (5, 30, 0), (5, 30, 3), (2, 3, 3), (5, 3, 3)):
        yield Scenario("identical", alike(regression), variants, cases, regression), [WINS, INELIGIBLE, WORSE]
    for variants, regression in ((2, 0), (2, 3), (5, 0), (5, 3)):
        yield (
            Scenario("B gains 20 points", gain(0.2), variants, 30, regression),
            [FOUND._replace(at_least=0.85)],
        )
    for rate, regression in ((1.0, 3), (0.9, 3), (1.0, 0), (0.9, 0)):
        title = f"B gains, and breaks a case that passed {rate:.0%}"
        yield Scenario(title, with_first((rate, 0), gain(0.2)), regression=regression), [MISSED, SILENT]
    planned = smallest_gain(Scenario("", mixed).design()) or 0
    world = steady((1 - planned) / 2, (1 + planned) / 2)
    yield Scenario(f"B gains the plan's smallest gain, {planned:.0%}", world), [FOUND._replace(at_least=0.78)]


def harm(stopping: Stopping) -> Iterator[Row]:
    beside_a_fix = partial(Scenario, cases=6, regression=1, stopping=stopping)
    # harm.py has the exact figures of the rows that name no limit here.
    for before, most in ((1.0, 0.07), (0.9, 1)):
        world = with_first((0.1, 0.9), steady(before, before - 0.4))
        title = f"harm: B fixes one case, and five fall 40 points from {before:.0%}"
        yield beside_a_fix(title, world), [FOUND._replace(at_most=most)]
    for others in (0.9, 0.6) if stopping == "fixed" else ():
        world = with_first((0.1, 0.9), steady(others, others))
        yield (
            beside_a_fix(f"harm: B fixes one case, and five stay at {others:.0%}", world),
            [FOUND, POWER_LOST],
        )
    title = "harm: B halves the tokens, and falls from 100% to 17%"
    yield Scenario(title, steady(1, 0.17), cases=6, stopping=stopping, objective="tokens"), [WINS]


def early_designs() -> Iterator[Row]:
    early = partial(Scenario, stopping="early")
    for variants in (2, 5):
        yield early("identical", gain(0), variants), [WINS, WORSE, TRIALS._replace(at_most=0.55)]
    yield early("identical", alike(3), regression=3), [WINS, WORSE, TRIALS]
    yield early("some cases gain 30 points and others lose 30", mixed), [WINS, TRIALS._replace(at_most=0.55)]
    yield early("B gains 20 points", gain(0.2)), [FOUND._replace(at_least=0.88), TRIALS._replace(at_most=0.6)]
    yield early("B gains 50 points", gain(0.5, 0.5)), [FOUND, TRIALS._replace(at_most=0.3)]
    yield early("B loses 50 points", gain(-0.5, 1)), [WORSE, TRIALS._replace(at_most=0.3)]
    for rate in (1.0, 0.9):
        title = f"B gains 50 points, and breaks a case that passed {rate:.0%}"
        unnamed = UNNAMED._replace(at_most=0 if rate == 1 else 1)
        yield early(title, with_first((rate, 0), gain(0.5, 0.5))), [unnamed, TRIALS]


ROWS = [*fixed_designs(), *harm("fixed"), *harm("early"), *early_designs()]


def measure(experiments: int, row: int) -> tuple[str, bool]:
    scenario, figures = ROWS[row]
    outcomes = [[it.measure(outcome) for it in figures] for outcome in simulate(scenario, experiments)]
    shares = [sum(column) / experiments for column in zip(*outcomes, strict=True)]
    cells = [
        f"{it.name} {share:.1%}{'' if it.at_least <= share <= it.at_most else ' (MISSED)'}"
        for it, share in zip(figures, shares, strict=True)
    ]
    return f"{scenario}: {', '.join(cells)}", "MISSED" in "".join(cells)


def main(experiments: int = 2000, word: str = "") -> int:
    print(f"{experiments:,} experiments a row, 5 rounds each")
    chosen, missed = [row for row, (scenario, _) in enumerate(ROWS) if word in str(scenario)], False
    with ProcessPoolExecutor() as pool:
        for line, is_missed in pool.map(partial(measure, experiments), chosen):
            print(line, flush=True)
            missed |= is_missed
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:2]), *sys.argv[2:3]))
