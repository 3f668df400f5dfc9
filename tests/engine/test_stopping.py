"""Runs that may stop early. Each row is a case, with the rounds that each variant would play."""

from itertools import product

import pytest

from apex_refinery.engine.verdicts.schedule import schedule_of
from apex_refinery.engine.verdicts.sequential_test import SequentialTest
from apex_refinery.engine.verdicts.verdict import decide
from engine.test_verdicts import ALL, NONE, experiment


def played(*rows, **fields):
    design, possible = experiment(*rows, stopping="early", **fields)
    by_key, trials = {it.key: it for it in possible}, []
    while pending := schedule_of(design, trials).pending:
        trials += [by_key[key] for key in pending]
    return design, trials


def rounds_of(trials, variant, case):
    return sum(it.key[:2] == (variant, case) for it in trials)


@pytest.mark.parametrize(
    ("rows", "fields", "expected", "trials"),
    [
        ([(NONE, ALL)] * 30, {}, "better", 60),
        ([(ALL, NONE)] * 30, {}, "worse", 60),
        ([(ALL, ALL)] * 30, {}, "inconclusive", 120),
        # Six cases can only just show a gain, so most of the level must be spent first.
        ([(NONE, ALL)] * 6, {}, "better", 48),
        ([(ALL, NONE)] + [(NONE, ALL)] * 30, {"regression": 1}, "worse", 10),
        # These claim that quality is unharmed, and so play every round.
        ([(NONE, ALL)] + [(ALL, ALL)] * 9, {"regression": 1}, "fixed", 100),
        ([(NONE, ALL)] * 12 + [(ALL, ALL)] * 8, {"regression": 12}, "better", 200),
        ([(ALL, ALL)] * 20, {"objective": "tokens", "tokens": (100, 50)}, "better", 200),
        ([(NONE, ALL)] * 12 + [(ALL, "+----")] * 5, {"regression": 12}, "inconclusive", 150),
    ],
)
def test_a_run_ends_once_the_answer_is_known(rows, fields, expected, trials):
    design, ran = played(*rows, **fields)
    found = decide(design, ran)
    assert (found.verdict, found.complete, len(ran)) == (expected, True, trials)


def test_an_early_win_says_that_it_overstates_and_names_a_broken_case():
    design, trials = played((ALL, NONE), ("+++++", "-++++"), *[(NONE, ALL)] * 28)
    found = decide(design, trials)
    assert [rounds_of(trials, "B", case) for case in ("c0", "c1", "c2")] == [5, 2, 1]
    assert found.winner == "B" and "B broke 1 case: c0." in found.reasons
    assert "stopped after round 1 of 5" in found.reasons[1] and "overstate" in found.reasons[1]


def test_each_candidate_is_compared_on_the_rounds_that_it_played():
    design, trials = played(*[("+----", "-++++", ALL)] * 20)
    found = decide(design, trials)
    assert [rounds_of(trials, name, "c0") for name in "ABC"] == [2, 1, 2]
    assert {name: (it.verdict, it.gain) for name, it in found.comparisons.items()} == {
        "B": ("worse", -1),
        "C": ("better", 0.5),
    }
    assert [it.completion for it in found.variants.values()] == [1, 1, 1]


def test_winners_play_on_with_the_same_doubtful_cases():
    _, trials = played((ALL, NONE, ALL), (ALL, ALL, NONE), *[(NONE, ALL, ALL)] * 28)
    assert {rounds_of(trials, name, case) for name in "ABC" for case in ("c0", "c1")} == {5}
    assert len(trials) == 3 * (30 + 2 * 4)


def test_a_result_cannot_stop_sooner_or_later_than_its_design_says():
    rows = [(NONE, ALL)] * 6
    design, trials = played(*rows)
    sooner = decide(design, [it for it in trials if it.round < 4])
    assert (sooner.verdict, sooner.complete) == ("inconclusive", False)
    assert decide(design, experiment(*rows)[1]).verdict == "invalid"
    assert decide(design.replace(stopping="fixed"), trials).winner is None


def test_no_more_than_the_level_of_all_sign_choices_ever_wins():
    histories = [[1, 1, 2], [1, 0, 1], [0, 1, 2], [1, 2, 3], [-1, 0, 1], [1, 2, 2], [1, 2, 1], [0, 0, 1]]
    wins = 0
    for signs in product((1, -1), repeat=len(histories)):
        test = SequentialTest(len(histories), 0.1, 0.1)
        for look in range(3):
            test.look([sign * it[look] for sign, it in zip(signs, histories, strict=True)], (look + 1) / 3)
        wins += test.shows_gain
    assert 0.05 < wins / 2 ** len(histories) <= 0.1
