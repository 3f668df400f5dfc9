"""Directives that are refused before they are played."""

import pytest

from apex_refinery.engine.cases.case import Case, Check, split, user_turn
from apex_refinery.experiments.refine.cases import divide
from apex_refinery.experiments.refine.guards import CopyDetector
from support import FAKE_TOKEN


def test_each_kind_of_bad_directive_is_refused_unplayed(shop):
    shop.rewrite_skill("Two.", "## Safety\n\nTwo.\n\n## Style")
    shop.set_policy({"level": "record", "locked_sections": ["Safety"]})
    shop.cases[0]["assert"] = [shop.prefix, {"type": "contains", "value": "Ticket 4471"}]
    refusals = {
        ("When THE LOGIN broke, on login-day, be brief.",): "copies a case's text",
        ("Mention ticket #4471.",): "copies a case's answer",
        ("Be brief. " * 11,): "cap on growth",
        ("Be brief.", "--clarifies", "Two."): "locked section 'Safety'",
        ("Be brief.", "--clarifies", "Five."): "exactly once",
        ("Ask https://example.com/prefix first.",): "raises a capability (network",
        ("Use !`git log`.",): "raises a capability (scripts",
        (f"Sign with {FAKE_TOKEN}.",): "secret",
        ("Be \x1b[2Jbrief.",): "control characters",
        ("three",): "already says",
    }
    for flags, reason in refusals.items():
        assert reason in shop.refused("--directive", *flags, code=1, refine={"max_growth": 100})
    assert shop.server.requests == []


def test_a_model_is_told_why_and_neither_secrets_nor_held_out_text_travel(shop):
    quoting = " ".join(case["prompt"] for case in shop.cases)[:390]
    result = shop.refine(
        code=1, refine=shop.proposing(quoting, f"Use {FAKE_TOKEN}.", "See http://example.com.")
    )

    assert shop.outcomes(result) == ["refused"] * 3
    last = shop.asked("proposer")[-1].prompt
    assert "It quotes a case" in last and "looks like a secret" in last and quoting[-60:] not in last
    files = (it for it in shop.repo.root.rglob("*") if it.is_file())
    assert not any(FAKE_TOKEN.encode() in it.read_bytes() for it in files)


def test_a_directive_goes_below_a_locked_last_section(shop):
    shop.rewrite_skill("Four.", "## Safety\n\nFour.")
    shop.set_policy({"level": "evidence", "locked_sections": ["Safety"]})
    proposal = shop.refine()["proposal"]

    assert "+## Clarifications\n" in shop.record(proposal)["edit"]["diff"]
    shop.repo.apex("approve", proposal, "--yes")


def test_what_cases_share_is_a_format_and_no_copy():
    cases = [
        Case(str(n), user_turn(f"Please write one line about sum {n}"), (Check("contains", f"total: {n}7"),))
        for n in range(6)
    ]
    copying = CopyDetector(
        [it.replace(checks=(*it.checks, Check("starts-with", "Result"))) for it in cases], ""
    )

    assert copying.found_in("Please write one line about it, and start with Result.") is None
    assert copying.found_in("Say 'Total: 37'.") == "answer"


@pytest.mark.parametrize("size", [2, 3, 8, 12, 100])
def test_the_split_keeps_twins_together_and_follows_the_usual_one(size):
    cases = [Case(f"{n}{twin}", user_turn(f"Bug {n}")) for n in range(size) for twin in "ab"]
    tuning, held_out = divide(cases)

    assert tuning and held_out and not {it.turns for it in tuning} & {it.turns for it in held_out}
    assert size < 8 or all(case in held_out for case in split(cases).held_out)
    assert size < 12 or len(held_out) >= 12
