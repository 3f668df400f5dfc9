"""Where the search spends its trials, what it takes for chance, and edits that remove text."""

import json
from collections import Counter

import pytest

from apex_refinery.experiments.refine import state
from apex_refinery.experiments.refine.directive import Directive
from apex_refinery.experiments.refine.working_copy import _replaced
from stand_in import Raw, follows_the_directive

GOOD = "Begin with 'fix: ' always."
STALE = "Never use a prefix."


def with_thirty_cases(shop):
    shop.cases = [{"id": f"c{n}", "prompt": f"Bug {n}x", "assert": [shop.prefix]} for n in range(30)]


def reply(**fields):
    return Raw(200, {"choices": [{"message": {"content": json.dumps(fields)}}]})


def test_a_useless_edit_costs_a_few_trials_and_the_judgement_stops_early(shop):
    with_thirty_cases(shop)
    result = shop.refine(rounds=None, refine=shop.proposing("Be nice.", GOOD))

    assert shop.outcomes(result) == ["rejected", "kept", "converged"]
    assert sum("Be nice." in it.system for it in shop.asked("small")) == 8
    judged = shop.record(result["held_out"]["experiment"])
    assert (result["held_out"]["verdict"], judged["design"]["rounds"]) == ("better", 5)
    assert len(judged["trials"]) == 2 * 30
    assert result["held_out"]["trials"] == result["held_out"]["passed_after"]
    assert shop.repo.findings() == []


@pytest.mark.parametrize(("budget", "rounds"), [({}, 3), ({"max_trials": 200}, 7)])
def test_a_budget_lets_it_go_on_after_three_misses(shop, budget, rounds):
    misses = [f"Be {it}." for it in ("nice", "kind", "calm", "bold", "fair")]
    result = shop.refine(code=int(not budget), budget=budget, refine=shop.proposing(*misses, GOOD))
    assert (len(result["rounds"]), result["status"]) == (rounds, "converged" if budget else "stalled")


def test_a_proposer_that_only_repeats_itself_does_not_use_up_the_budget(shop):
    result = shop.refine(code=1, budget={"max_trials": 500}, refine=shop.proposing("Be nice."))
    assert (result["status"], shop.outcomes(result)) == ("stalled", ["rejected", *["refused"] * 10])


def test_a_failure_that_resists_gives_way_to_the_next(shop):
    for case in shop.cases:
        case["assert"] = [{"type": "contains", "value": "[ci]", "weight": 1.5}, shop.prefix]
    shop.refine(code=1, budget={"max_trials": 60}, refine=shop.proposing("Be nice.", "Be kind.", "Be calm."))
    worst = [it.prompt.partition("The worst failure:")[2][:60] for it in shop.asked("proposer")]
    assert "[ci]" in worst[0] and any("starts-with" in it for it in worst[1:3])


@pytest.mark.parametrize("failures", [1, 99], ids=["one flip", "a real break"])
def test_a_case_is_broken_only_if_it_keeps_failing(shop, failures):
    calm = {"type": "not-contains", "value": "!"}
    shop.cases.append({"id": "calm", "role": "regression", "prompt": "Stay calm", "assert": [calm]})
    plays = Counter()

    def answer(request):
        is_edited = GOOD in request.system and request.prompt == "Stay calm"
        plays[is_edited] += 1
        return "No!" if is_edited and plays[True] <= failures else follows_the_directive(request)

    shop.models["small"] = answer
    result = shop.refine(code=int(failures > 1), refine=shop.proposing(GOOD))
    assert shop.outcomes(result)[0] == ("kept" if failures == 1 else "rejected")


def test_an_edit_gets_no_credit_for_cases_that_only_failed_by_chance(shop):
    shop.models["small"] = lambda it: "Fixed it" if len(shop.asked("small")) <= 2 else "fix: it"
    result = shop.refine(concurrency=1, refine=shop.proposing("Be nice.", "Be kind."))
    assert "did not help beyond chance" in result["rounds"][0]["reason"]
    assert (result["status"], result["directives"]) == ("converged", [])


def test_one_stray_failure_is_replayed_and_not_mended(shop):
    shop.models["small"] = lambda it: "Fixed it" if len(shop.asked("small")) == 1 else "fix: it"
    result = shop.refine(concurrency=1, refine=shop.proposing(GOOD))
    assert (shop.outcomes(result), shop.asked("proposer")) == (["converged"], [])


@pytest.fixture
def stale(shop):
    shop.rewrite_skill("Two.\n", f"{STALE}\n")
    shop.models["small"] = lambda it: "Fixed it" if STALE in it.system else "fix: it"
    return shop


def test_a_stale_line_is_deleted(stale):
    result = stale.refine(refine=stale.proposing(reply(directive=None, replaces=STALE)))

    assert result["directives"] == [f'Delete "{STALE}"']
    assert "these cases do better without it" in stale.repo.apex("approve", result["proposal"], "--yes").out
    stale.repo.apex("promote", result["proposal"])
    assert stale.repo.read(stale.skill).endswith("One.\n\nThree.\n\nFour.\n")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--replaces", STALE, "--directive", "Be plain."), f'No case covers the removal of "{STALE}"'),
        (("--replaces", f"{STALE}\n\nThree."), f'No case covers each part of "{STALE} Three."'),
    ],
)
def test_the_approver_is_told_of_a_removal_that_no_case_covers(stale, flags, said):
    result = stale.refine(*flags)
    assert (
        said in result["remarks"][0] and result["remarks"][0] in stale.record(result["proposal"])["evidence"]
    )


def test_a_directive_may_undo_an_earlier_one(shop):
    shop.cases.append(
        {"id": "hard", "role": "regression", "prompt": "Sum it", "assert": [{"type": "equals", "value": "x"}]}
    )
    shop.refine("--directive", GOOD, code=1)
    shop.models["small"] = lambda it: (
        "Fixed it" if GOOD in it.system else "x" if "Sum" in it.prompt else "fix: it"
    )
    result = shop.refine("--replaces", GOOD)
    assert (shop.outcomes(result)[:2], result["proposal"], result["held_out"]) == (
        ["kept", "kept"],
        None,
        None,
    )


def test_a_locked_or_unclear_passage_cannot_be_removed(stale):
    assert "must occur exactly once" in stale.refused("--replaces", "e.", code=1)
    stale.set_policy({"locked_sections": ["commit-message"]})
    assert "touches the locked section" in stale.refused("--replaces", STALE, code=1)
    assert stale.server.requests == []


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("A. Gone. B.\n", "A. B.\n"),
        ("A. Gone.\nB.\n", "A.\nB.\n"),
        ("- A.\n- Gone.\n- B.\n", "- A.\n- B.\n"),
        ("- A.\n- Gone.\n\nB.\n", "- A.\n\nB.\n"),
        ("A.\n\nGone.\n", "A.\n"),
    ],
)
def test_a_deletion_leaves_no_gap(text, left):
    assert _replaced(text, Directive("", replaces="Gone.")) == left


def test_an_unfinished_refinement_of_format_version_1_goes_on_from_its_last_play(tmp_path):
    kept = [1, 6, 0, "It failed.", "kept", "It helped.", [GOOD, "", ""], True]
    stored = {
        "id": "REF-a-1",
        "rounds": [kept],
        "play": 2,
        "first_play": 1,
        "standing_play": 2,
        "pending": None,
    }
    (tmp_path / "state.json").write_text(json.dumps(stored))
    loaded = state.load(tmp_path)
    assert (loaded.kept, loaded.plays, loaded.play) == ([Directive(GOOD)], [(2, "B")], 4)
