"""How often `apex test` raises an alarm, and what it spends, on simulated cases.

Usage: python benchmarks/suite_calibration.py [RUNS]
"""

import random
import sys
from collections.abc import Callable

from apex_refinery.engine.trial import Trial
from apex_refinery.engine.verdicts.suite_design import BASE, SuiteDesign, SuiteOutcome
from apex_refinery.engine.verdicts.suite_schedule import schedule_suite

# A case's pass rate on the base, and after the edit.
Rates = list[tuple[float, float]]


def steady(draw: random.Random, cases: int = 30, lowest: float = 0.8, loss: float = 0.0) -> Rates:
    return [(rate, rate - loss) for rate in (draw.uniform(lowest, 1) for _ in range(cases))]


SCENARIOS: dict[str, Callable[[random.Random], Rates]] = {
    "harmless edit": steady,
    "one case falls from 100% to 0%": lambda draw: [(1, 0), *steady(draw, 29)],
    "one case falls from 90% to 10%": lambda draw: [(0.9, 0.1), *steady(draw, 29)],
    "all cases lose 30 points": lambda draw: steady(draw, loss=0.3),
    "one case falls from 100% to 50%": lambda draw: [(1, 0.5), *steady(draw, 29)],
    "harmless edit, 5 cases": lambda draw: steady(draw, 5),
    "5 cases lose 30 points": lambda draw: steady(draw, 5, loss=0.3),
    "harmless edit, cases pass 0-100%": lambda draw: steady(draw, lowest=0),
}


def simulate(rates: Rates, draw: random.Random, *, has_base: bool = True) -> tuple[SuiteOutcome, int]:
    design, trials = SuiteDesign(tuple(map(str, range(len(rates)))), has_base), list[Trial]()
    while (schedule := schedule_suite(design, trials)).pending:
        for variant, case, number in schedule.pending:
            passes = draw.random() < rates[int(case)][variant != BASE]
            trials.append(Trial(variant, case, number, "passed" if passes else "failed"))
    return schedule.outcome, len(trials)


def measure(scenario: str, runs: int, *, has_base: bool = True) -> tuple[float, float, float]:
    """The share of runs that failed, the share that could not tell, and the trials a case."""
    draw = random.Random(scenario)
    played = [simulate(SCENARIOS[scenario](draw), draw, has_base=has_base) for _ in range(runs)]
    failed, invalid = (sum(it.status == status for it, _ in played) for status in ("failed", "invalid"))
    return failed / runs, invalid / runs, sum(trials / len(it.cases) for it, trials in played) / runs


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 2000
    print("| scenario | against | fails | cannot tell | trials a case |\n|---|---|---|---|---|")
    for has_base, against in ((True, "the base"), (False, "own checks")):
        for scenario in list(SCENARIOS)[: None if has_base else 4]:
            failed, invalid, trials = measure(scenario, runs, has_base=has_base)
            print(f"| {scenario} | {against} | {failed:.1%} | {invalid:.1%} | {trials:.2f} |", flush=True)
