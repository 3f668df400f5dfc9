import json

import msgspec
import pytest

from apex_refinery.engine.trial import Control, Trial, Usage
from apex_refinery.engine.values import to_json
from apex_refinery.engine.verdicts.design import Design, Guardrails
from apex_refinery.engine.verdicts.power import power_of
from apex_refinery.engine.verdicts.verdict import decide

STATUS = {"+": "passed", "-": "failed", "!": "error", "?": "ungraded"}
ALL, NONE = "+++++", "-----"


def experiment(*rows, regression=0, tokens=(100, 100, 100, 100, 100), **fields):
    """Each row is a case, with one string of rounds for each variant."""
    cases, names = tuple(f"c{n}" for n in range(len(rows))), tuple("ABCDE"[: len(rows[0])])
    design = Design(names, cases, len(rows[0][0]), cases[:regression], cases[:regression]).replace(**fields)
    return design, [
        Trial(name, case, number, STATUS[mark], usage={"subject": Usage(used, 0)})
        for case, row in zip(cases, rows, strict=True)
        for name, marks, used in zip(names, row, tokens, strict=False)
        for number, mark in enumerate(marks, 1)
    ]


def verdict(*rows, **fields):
    return decide(*experiment(*rows, **fields))


@pytest.mark.parametrize(
    ("rows", "fields", "expected"),
    [
        ([(NONE, ALL)] * 6, {}, "better"),
        ([(NONE, ALL)] * 5, {}, "inconclusive"),
        ([(NONE, ALL, NONE, NONE, NONE)] * 6, {}, "inconclusive"),
        ([(NONE, ALL, NONE, NONE, NONE)] * 7, {}, "better"),
        ([(ALL, NONE)] * 6, {}, "worse"),
        ([("-" * 20, "+" * 20)] * 2, {}, "inconclusive"),
        ([(NONE, "++++-")], {"regression": 1}, "fixed"),
        ([("++---", ALL)], {"regression": 1}, "inconclusive"),
        ([(NONE, ALL), (NONE, "++---")], {"regression": 2}, "inconclusive"),
        ([(NONE, ALL), (ALL, NONE)], {"regression": 1}, "inconclusive"),
        ([(NONE, ALL), (ALL, "+++--")], {"regression": 1}, "fixed"),
        ([(ALL, NONE)], {"regression": 1}, "worse"),
        ([("-", "+")] * 5, {"regression": 5}, "inconclusive"),
        ([("-", "+"), ("+", "+")], {"regression": 1, "deterministic": True}, "fixed"),
        ([("-", "+"), ("+", "-")], {"regression": 1, "deterministic": True}, "inconclusive"),
        ([(NONE, "++++-")], {"regression": 1, "deterministic": True}, "invalid"),
        ([("!!---", "!!+++")] * 8, {}, "invalid"),
        ([("!----", ALL)] * 8 + [(NONE, ALL)] * 30, {}, "invalid"),
        ([("!----", "!++++")] * 8 + [(NONE, ALL)] * 30, {}, "better"),
        ([(NONE, ALL)] * 8, {"grading": "judge"}, "invalid"),
        ([(ALL, ALL)] * 8, {"objective": "tokens", "tokens": (100, 50)}, "better"),
        ([(ALL, NONE)] * 8, {"objective": "tokens", "tokens": (100, 50)}, "worse"),
        (
            [("?", "?")] * 8,
            {"objective": "tokens", "tokens": (100, 50), "grading": "metrics"},
            "inconclusive",
        ),
    ],
)
def test_verdicts(rows, fields, expected):
    found = verdict(*rows, **fields)
    assert (found.verdict, found.winner) == (expected, "B" if expected in ("better", "fixed") else None)
    assert found.reasons


def test_zero_cases_never_succeed():
    assert decide(Design(("A", "B"), (), 5), []).verdict == "invalid"
    assert decide(Design(("A", "B"), ("c",), 5), []).verdict == "invalid"


def test_a_better_mean_cannot_hide_a_broken_case():
    rows = [(ALL, NONE)] + [(NONE, ALL)] * 20
    guarded = verdict(*rows, regression=1)
    assert (guarded.verdict, guarded.leader, guarded.comparisons["B"].eligible) == (
        "inconclusive",
        "A",
        False,
    )
    assert "B broke 1 case: c0." in verdict(*rows).reasons
    assert verdict(*rows, guardrails=Guardrails(max_broken_cases=0)).winner is None


def test_a_lesser_drop_is_only_flagged():
    found = verdict((ALL, "+++--"), *[(NONE, ALL)] * 10, regression=1)
    assert found.winner == "B"
    assert "c0 dropped" in found.comparisons["B"].flags[0]


@pytest.mark.parametrize(("used", "winner"), [(120, "B"), (121, None), (None, None)])
def test_a_guardrail_that_is_broken_or_unmeasured_bars_the_win(used, winner):
    limits = Guardrails(max_token_increase=0.2)
    assert verdict(*[(NONE, ALL)] * 8, tokens=(100, used), guardrails=limits).winner == winner


def test_trials_cannot_be_left_out_repeated_or_added():
    design, trials = experiment(*[(NONE, ALL)] * 8)
    assert decide(design, trials[:-1]).verdict == "inconclusive"
    assert decide(design, [*trials[:-1], trials[0]]).verdict == "invalid"
    assert decide(design, [*trials, trials[0].replace(round=6)]).verdict == "invalid"


def test_the_verdict_is_recomputed_from_json_in_any_order():
    design, trials = experiment(
        *[("+--!-", "++-++")] + [("+----", "++-++")] * 8, regression=2, grading="judge"
    )
    controls = [Control("good", True, True, usage=Usage(1, 2, 0.1))]
    stored = json.loads(json.dumps(to_json([design, trials, controls])))
    read = msgspec.convert(stored, tuple[Design, list[Trial], list[Control]])
    again = decide(read[0], read[1][::-1], read[2])
    assert again == decide(design, trials, controls)
    assert json.loads(json.dumps(to_json(again), allow_nan=False))["verdict"] == "better"


@pytest.mark.parametrize("variants", [2, 5])
@pytest.mark.parametrize("regression", [0, 1])
@pytest.mark.parametrize("rounds", [1, 3, 5])
def test_the_plan_says_exactly_when_a_design_is_too_small(variants, regression, rounds):
    for cases in range(1, 10):
        row = ("-" * rounds, *["+" * rounds] * (variants - 1))
        design, trials = experiment(*[row] * cases, regression=regression)
        assert (power_of(design).obstacle is None) == (decide(design, trials).winner is not None)


def test_outputs_left_to_people_reach_no_verdict():
    design, trials = experiment(*[("?", "?")] * 12, grading="human")
    assert decide(design, trials).as_tuple()[:5] == ("inconclusive", None, None, True, False)


def test_an_objective_that_nothing_measured_gets_no_p_value():
    reasons = " ".join(verdict(*[(ALL, ALL)] * 8, objective="cost").reasons)
    assert "B cannot be compared on cost" in reasons and "p = " not in reasons


def test_a_fix_cannot_stand_beside_harm_to_a_few_other_cases():
    design, trials = experiment((NONE, ALL), *[(ALL, "+----")] * 5, regression=1)
    found = decide(design, trials)
    assert (found.verdict, found.winner) == ("worse", None)
    assert "The other cases pass detectably less often: from 25 of 25 to 5 of 25" in " ".join(found.reasons)
    assert decide(design, trials, rules=1).verdict == "fixed"


def test_a_large_gain_on_the_targets_does_not_hide_harm_to_the_rest():
    found = verdict(*[(NONE, ALL)] * 20, *[(ALL, "++---")] * 3, regression=20)
    assert found.winner is None and "B shows a gain, but cannot win." in found.reasons


@pytest.mark.parametrize(
    ("rows", "fields"),
    [
        ([(ALL, ALL)] + [(ALL, NONE)] * 5, {}),
        ([(ALL, "+++--")] * 5 + [(ALL, ALL)] * 3, {}),
        ([(ALL, NONE), (NONE, ALL)] + [(ALL, ALL)] * 6, {}),
        ([("+", "-")] + [("+", "+")] * 7, {"deterministic": True}),
    ],
)
def test_fewer_tokens_do_not_make_up_for_harm(rows, fields):
    design, trials = experiment(*rows, objective="tokens", tokens=(100, 50), **fields)
    assert (decide(design, trials).winner, decide(design, trials, rules=1).winner) == (None, "B")


def test_a_win_on_tokens_says_what_loss_it_rules_out():
    found = verdict(*[(ALL, ALL)] * 8, objective="tokens", tokens=(100, 50))
    assert "rules out a loss of more than 37 points in pass rate" in found.reasons[1]


def test_a_large_gain_on_a_few_cases_is_described_with_what_would_settle_it():
    (said,) = verdict(*[(NONE, ALL)] * 3, *[(ALL, ALL)] * 27).reasons
    assert "more often on 3 cases, less on 0 and equally on 27" in said and "c0 from 0 of 5 to 5 of 5" in said
    assert "make them its regression cases" in said and "about 80 cases" in said
    assert verdict(*[(NONE, ALL)] * 3, *[(ALL, ALL)] * 27, regression=3).verdict == "fixed"
    assert verdict(*[(NONE, ALL)] * 8, *[(ALL, ALL)] * 72).verdict == "better"


def test_a_harm_only_case_can_show_a_loss_and_no_gain():
    tuned = tuple(f"c{n}" for n in range(6, 12))
    assert verdict(*[(ALL, ALL)] * 6, *[(NONE, ALL)] * 6, harm_only=tuned).verdict == "inconclusive"
    assert verdict(*[(NONE, ALL)] * 6, *[(ALL, ALL)] * 6, harm_only=tuned).verdict == "better"
    harmed = verdict(*[(NONE, ALL)] * 6, *[(ALL, "+++--")] * 6, harm_only=tuned)
    assert harmed.winner is None and "rest of the suite" in harmed.comparisons["B"].ineligible[0]
