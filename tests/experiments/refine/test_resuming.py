"""One budget over every role, and going on after it, Ctrl-C or a kill."""

import os
import signal
import subprocess
import sys

import pytest

from stand_in import completion, follows_the_directive
from support import posix_only

GOOD = "Begin with 'fix: ' always."


def test_a_spent_budget_stops_each_stage_and_a_raised_one_goes_on(shop):
    proposer = shop.proposing(GOOD)
    for limit in (6, 10, 20):  # Before the proposer, within its directive's play, and within the judgement.
        result = shop.refine("--max-trials", limit, code=1, refine=proposer)
        assert (result["status"], result["proposal"]) == ("out_of_budget", None)
        assert len(shop.server.requests) == result["spend"]["trials"] == limit
    assert shop.repo.glob("13_skills/**/EXP-*") == []

    result = shop.refine("--max-trials", 37, refine=proposer)
    assert result["proposal"] and len(shop.server.requests) == 37
    assert {role: it["tokens"] for role, it in result["spend"]["by_role"].items()} == {
        "proposer": 15,
        "subject": 540,
    }


@pytest.mark.parametrize("bound", [("--max-trials", 42), ("--max-tokens", 11000)], ids=["trials", "tokens"])
def test_what_was_kept_is_judged_within_the_budget(shop, bound):
    hard = {"type": "contains", "value": "[ci]"}
    shop.cases.append({"id": "hard", "role": "regression", "prompt": "Sum it", "assert": [hard]})
    refine = shop.proposing(GOOD, "Be nice.", "Be brief.", "Be kind.")
    shop.models["small"] = lambda it: completion(it, follows_the_directive(it), tokens=(150, 50))

    result = shop.refine(*bound, code=1, refine=refine)

    assert (result["status"], result["held_out"]["verdict"]) == ("out_of_budget", "better")
    tokens = sum(it["tokens"] for it in result["spend"]["by_role"].values())
    assert (tokens if bound[0] == "--max-tokens" else len(shop.server.requests)) <= bound[1]
    resumed = shop.refine(code=1, refine=refine)
    assert resumed["status"] == "stalled" and resumed["proposal"] == result["proposal"] is not None
    assert len(shop.repo.glob("13_skills/**/EXP-*.yaml")) == 1


def test_the_proposer_reserves_from_the_same_tokens(shop):
    result = shop.refine("--max-tokens", 700, code=1, refine=shop.proposing(GOOD))
    assert (result["status"], len(shop.asked("small")), shop.asked("proposer")) == ("out_of_budget", 6, [])


@posix_only
@pytest.mark.parametrize(("name", "at"), [("SIGINT", 9), ("SIGKILL", 16)])
def test_an_interrupted_run_repeats_only_the_call_in_flight(shop, name, at):
    def interrupt(request):
        if len(shop.asked("small")) == at:
            os.kill(child.pid, getattr(signal, name))
            child.wait(30)
        return follows_the_directive(request)

    shop.models["small"], changes = interrupt, {"refine": shop.proposing(GOOD), "concurrency": 1}
    command = [sys.executable, "-m", "apex_refinery", *shop.arguments(**changes)]
    # A test run in the background ignores Ctrl-C, and its children would too.
    heeding = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    child = subprocess.Popen(command, cwd=shop.repo.root, stderr=subprocess.DEVNULL, preexec_fn=heeding)  # noqa: PLW1509
    assert child.wait(60) in (130, -signal.SIGKILL)

    result = shop.refine(**changes)

    assert shop.outcomes(result) == ["kept", "converged"] and result["proposal"]
    assert (len(shop.asked("small")), len(shop.asked("proposer"))) == (36 + 1, 1)
    assert shop.repo.findings() == []


def test_a_subject_that_changes_meanwhile_gets_no_proposal(shop):
    def edit_meanwhile(request):
        if len(shop.asked("small")) == 8:
            shop.repo.append(shop.skill, "Five.\n")
        return follows_the_directive(request)

    shop.models["small"] = edit_meanwhile
    assert "has changed since this refinement began" in shop.refine(code=1, concurrency=1)["error"]
    shop.repo.git("restore", shop.skill)
    assert shop.refine(concurrency=1)["spend"]["trials"] == len(shop.server.requests) == 36
