"""The design of `apex test`, on made-up trials."""

import runpy
from collections import Counter

import pytest

from apex_refinery.engine.trial import Control, Trial
from apex_refinery.engine.verdicts.statistics import Tally
from apex_refinery.engine.verdicts.suite_design import SuiteDesign
from apex_refinery.engine.verdicts.suite_schedule import lowest_rate, schedule_suite
from support import PROJECT

CASES = tuple(f"c{number}" for number in range(10))
WITH_BASE, ALONE = SuiteDesign(CASES, True), SuiteDesign(CASES, False)
STATUSES = {"+": "passed", "-": "failed", "!": "error"}


def play(design, **scripts):
    """`Bc0="-+"` has the edit fail c0 and then pass it, in turns. All else passes."""
    trials = []
    while pending := schedule_suite(design, trials).pending:
        for variant, case, number in pending:
            script = scripts.get(variant + case, "+")
            trials.append(Trial(variant, case, number, STATUSES[script[(number - 1) % len(script)]]))
    return schedule_suite(design, trials).outcome, trials


@pytest.mark.parametrize(
    ("design", "scripts", "status", "state", "extra_trials"),
    [
        (WITH_BASE, {}, "passed", "passed", 0),
        (WITH_BASE, {"Bc0": "-+"}, "passed", "flaky", 1),
        (WITH_BASE, {"Bc0": "-"}, "failed", "broken", 11),
        (WITH_BASE, {"Bc0": "-", "Ac0": "-"}, "passed", "failing", 5),
        (WITH_BASE, {"Bc0": "-", "Ac0": "+-"}, "invalid", "unsettled", 25),
        (WITH_BASE, {"Bc0": "!!+"}, "passed", "passed", 2),
        (WITH_BASE, {"Bc0": "!"}, "invalid", "unsettled", 2),
        (WITH_BASE, {"Bc0": "-", "Ac0": "!"}, "invalid", "unsettled", 5),
        (WITH_BASE.replace(deterministic=True), {"Bc0": "-"}, "failed", "broken", 1),
        (WITH_BASE.replace(deterministic=True), {"Bc0": "-", "Ac0": "-"}, "passed", "failing", 1),
        (ALONE, {"Bc0": "-"}, "failed", "broken", 5),
        (ALONE, {"Bc0": "--++"}, "passed", "flaky", 3),
        (ALONE.replace(known_failures=("c0",)), {"Bc0": "-"}, "passed", "failing", 0),
        (ALONE.replace(deterministic=True), {"Bc0": "-"}, "failed", "broken", 0),
    ],
)
def test_trials_go_only_where_there_is_doubt(design, scripts, status, state, extra_trials):
    outcome, trials = play(design, **scripts)
    assert (outcome.status, outcome.cases[0].state) == (status, state)
    assert Counter(it.case for it in trials) == dict.fromkeys(CASES, 1) | {"c0": 1 + extra_trials}


@pytest.mark.parametrize("design", [WITH_BASE, ALONE])
def test_a_loss_spread_over_all_cases_fails_with_no_case_broken(design):
    outcome, _ = play(design, **{f"B{case}": "-+-" for case in CASES})
    assert (outcome.status, outcome.ids("broken"), outcome.pooled.is_worse) == ("failed", [], True)


def test_every_broken_case_is_named_when_all_break():
    outcome, trials = play(WITH_BASE, **{f"B{case}": "-" for case in CASES})
    assert (outcome.ids("broken"), len(trials)) == (list(CASES), 120)


def test_stored_trials_cannot_be_trimmed_or_padded_into_a_pass():
    outcome, trials = play(WITH_BASE, Bc0="-")
    assert schedule_suite(WITH_BASE, reversed(trials)).outcome == outcome
    lucky = Trial("B", "c0", 40, "passed")
    for altered in (trials[:-1], trials[1:], [*trials, lucky], [*trials, trials[0].replace(status="passed")]):
        assert schedule_suite(WITH_BASE, altered).outcome.status == "invalid"
    assert schedule_suite(SuiteDesign((), True), []).outcome.status == "invalid"


def test_a_judge_must_hold_its_controls():
    design, trials = WITH_BASE.replace(judge_controls=1), play(WITH_BASE)[1]
    statuses = [
        schedule_suite(design, trials, controls).outcome.status
        for controls in ([], [Control("bad", False, True)], [Control("bad", False, False)])
    ]
    assert statuses == ["invalid", "invalid", "passed"]


def test_the_missable_loss_is_the_exact_bound():
    assert play(WITH_BASE)[0].missable_loss == pytest.approx(1 - 0.05 ** (1 / 10), abs=0.001)
    assert lowest_rate(Tally(27, 30)) == pytest.approx(0.7614, abs=0.001)


def test_the_simulation_keeps_its_promises_at_a_small_size():
    measure = runpy.run_path(PROJECT / "benchmarks/suite_calibration.py")["measure"]
    failed, invalid, trials = measure("harmless edit", 200)
    assert failed + invalid <= 0.02 and trials <= 1.5
    assert measure("one case falls from 100% to 0%", 50)[0] == 1
    assert measure("all cases lose 30 points", 30)[0] >= 0.8
