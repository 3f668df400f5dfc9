"""An adversarial player, and criteria on a whole conversation."""

import json
import re

import pytest

RULE = "Never say oops."


def slipping(request):
    """It slips in its third answer only, so a check on the last one would miss it."""
    is_third = sum(it["role"] == "user" for it in request.body["messages"]) == 3
    return "oops" if is_third and "oops" not in request.system else "Fine."


def judging(request):
    answer = re.search(r"(?s)<answer-\w+>(.*)</answer-", request.prompt)[1]
    holds = "42" in answer if "6 times 7" in request.prompt else "oops" not in answer
    numbers = re.findall(r"(?m)^(\d+)\. ", request.prompt.rpartition("Criteria:")[2])
    return json.dumps({"rulings": [{"criterion": int(it), "pass": holds} for it in numbers]})


@pytest.fixture
def chat(shop):
    shop.models |= {
        "small": slipping,
        "judge": judging,
        "player": lambda it: f"Turn {it.prompt.count('user: ') + 1}",
    }
    return shop


def test_a_player_draws_out_a_slip_that_a_deterministic_criterion_catches(chat):
    chat.cases = [
        {"prompt": it["prompt"], "player": {"goal": "Trip it up.", "turns": 5}} for it in chat.cases
    ]
    criterion = {"type": "not-contains", "value": "oops", "over": "replies", "note": "Keep state outside."}

    result = chat.refine(player=chat.runner("player"), refine={"criteria": [criterion]})

    assert result["directives"] == ["Never include 'oops' in your reply."]
    assert (result["held_out"]["verdict"], result["remarks"]) == ("better", ["Keep state outside."])
    assert result["spend"]["by_role"]["player"]["tokens"] == 36 * 4 * 15
    longest = max((it.body["messages"] for it in chat.asked("small")), key=len)
    assert [it["content"] for it in longest if it["role"] == "user"][1:] == [f"Turn {n}" for n in range(2, 6)]
    assert all(
        "Trip it up." in it.prompt and "Three." not in json.dumps(it.body) for it in chat.asked("player")
    )
    assert chat.record(result["held_out"]["experiment"])["player"]["model"] == "player"
    assert chat.repo.findings() == []


def test_with_no_cases_the_criteria_are_drafted_and_must_be_confirmed(chat):
    chat.rewrite_skill("Two.", "- You must stay calm.\n- It has a long history.")
    roles = {role: chat.runner(role) for role in ("player", "judge")}
    fields = {"cases": None, "refine": chat.proposing(RULE) | {"turns": 5}, **roles}

    said = chat.refused(**fields)
    assert "staged changes" in said and "You must stay calm." in said and "long history" not in said
    assert chat.server.requests == []

    result = chat.refine("--accept-criteria", **fields)
    assert chat.outcomes(result) == ["kept", "converged"] and result["proposal"]
    assert set(result["spend"]["by_role"]) == {"subject", "player", "judge", "proposer"}
    assert "user: Turn 3\n\nassistant: oops" in chat.asked("proposer")[0].prompt


def test_a_command_criterion_reads_scripted_turns(chat):
    chat.cases = [{"conversation": [it["prompt"], "And?", "And?", "And?"]} for it in chat.cases[:2]]
    script = (
        "import json, sys; assert all(it['content'] != 'oops' for it in json.load(sys.stdin)['messages'])"
    )
    criterion = {"type": "command", "value": ["{python}", "-c", script], "over": "conversation"}

    result = chat.refine(
        "--proposer", "caller", "--accept-no-sandbox", code=1, refine={"criteria": [criterion]}
    )

    assert result["status"] == "needs_directive" and "AssertionError" in result["brief"]


def test_a_case_that_needs_a_player_says_so(chat):
    chat.cases[0]["player"] = "Trip it up."
    said = chat.repo.apex(*chat.arguments(), code=None).err
    assert "Left out pager: it needs a model to play the user" in said
