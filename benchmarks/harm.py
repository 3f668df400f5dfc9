"""What the test for harm catches and costs, summed over every outcome. Exits 1 on a missed promise.

python benchmarks/harm.py

An edit takes one target case from 10% to 90%, beside five other cases, in five rounds. Two of these
figures lie closer to their limits than the simulations in calibration.py could tell.
"""

import math
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import product

from apex_refinery.engine.trial import Trial
from apex_refinery.engine.verdicts.case_changes import CaseChange, case_changes, harm, targets_pass
from apex_refinery.engine.verdicts.design import Design

ROUNDS, OTHERS = 5, 5
DESIGN = Design(("A", "B"), ("target", *(f"c{n}" for n in range(OTHERS))), ROUNDS, ("target",), ("target",))


def outcomes(case: str) -> Iterator[CaseChange]:
    def trials(passes: int) -> dict[str, list[Trial]]:
        return {case: [Trial("", case, n, "passed" if n < passes else "failed") for n in range(ROUNDS)]}

    for before, after in product(range(ROUNDS + 1), repeat=2):
        yield from case_changes(DESIGN, trials(before), trials(after), [case])


def ways(case: CaseChange) -> int:
    return math.comb(ROUNDS, case.baseline.passed) * math.comb(ROUNDS, case.candidate.passed)


def chance(passes: int, trials: int, rate: float) -> float:
    """Of one particular order of passes and failures."""
    return rate**passes * (1 - rate) ** (trials - passes)


def other_outcomes() -> Counter[tuple[int, int, bool]]:
    """The ways to reach A's passes, B's passes and a finding of harm, with no single case broken."""
    unbroken = [it for it in outcomes("c0") if it.change != "broken"]
    # The test sees only each case's passes in all, and B's total. So one example stands for its like.
    groups: dict[tuple[tuple[int, ...], int], tuple[int, list[CaseChange]]] = {((), 0): (1, [])}
    for _ in range(OTHERS):
        earlier, groups = groups, {}
        for ((totals, own), (number, example)), case in product(earlier.items(), unbroken):
            total = case.baseline.passed + case.candidate.passed
            key = tuple(sorted((*totals, total))), own + case.candidate.passed
            groups[key] = groups.get(key, (0, []))[0] + number * ways(case), [*example, case]
    found: Counter[tuple[int, int, bool]] = Counter()
    for (totals, own), (number, example) in groups.items():
        found[sum(totals) - own, own, bool(harm(DESIGN, example))] += number
    return found


def main() -> int:
    others, trials, missed = other_outcomes(), ROUNDS * OTHERS, False
    target_passes = sum(
        ways(it) * chance(it.baseline.passed, ROUNDS, 0.1) * chance(it.candidate.passed, ROUNDS, 0.9)
        for it in outcomes("target")
        if targets_pass(DESIGN, [it])[1]
    )

    def share(before: float, after: float, *, harmed: bool) -> float:
        matching = ((a, b, number) for (a, b, found), number in others.items() if found == harmed)
        return target_passes * sum(
            n * chance(a, trials, before) * chance(b, trials, after) for a, b, n in matching
        )

    for rate in (1.0, 0.9, 0.8, 0.7, 0.6, 0.5):
        good, lost = share(rate, rate, harmed=False), share(rate, rate, harmed=True)
        bad, spared = share(rate, rate - 0.4, harmed=False), share(rate, rate - 0.4, harmed=True)
        # Lower down, where trials vary more, holding 7% would cost a good edit far more than 2 points.
        is_missed = lost > 0.02 or (rate >= 0.9 and bad > 0.07)
        missed |= is_missed
        print(
            f"the others pass {rate:.0%}: an edit that costs them 40 points is fixed {bad:.1%} of the time "
            f"({bad + spared:.1%} without the test); a good one {good:.1%}, and loses {100 * lost:.2f} points"
            + " (MISSED)"
            * is_missed
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
