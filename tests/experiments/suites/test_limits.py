"""`apex test`: one budget and one scheduler over all skills, resuming, and bad input."""

import signal
import subprocess
import sys
import threading
import time

import pytest

import apex_refinery as apex
from stand_in import Raw, completion
from support import GREET, posix_only


def test_one_budget_covers_all_skills_and_the_same_command_resumes(shop):
    stopped = shop.test("--max-trials", "3", code=2)
    assert (stopped["status"], stopped["is_resumable"], len(shop.server.requests)) == ("invalid", True, 3)
    assert shop.test()["trials"] == len(shop.server.requests) == 5
    shop.test()
    assert len(shop.server.requests) == 10


def test_a_budget_of_tokens_holds_over_all_skills(shop):
    shop.repo.write("small.yaml", shop.repo.read("small.yaml") + "  max_tokens: 5\n")
    shop.server.answer = lambda request: completion(request, "did", tokens=(len(request.system), 5))
    each = shop.test("--case", "a")["skills"][0]["tokens"]
    report = shop.test("--max-tokens", 4 * each, code=2)
    assert 0 < sum(it["tokens"] for it in report["skills"]) <= 4 * each


@pytest.mark.parametrize(("concurrency", "at_once"), [(2, 2), (16, 5)])
def test_skills_share_the_limit_on_trials_at_once(shop, concurrency, at_once):
    shop.server.delay = 0.3
    shop.test("--concurrency", concurrency)
    assert shop.server.most_at_once == at_once


def test_a_refused_key_stops_the_run_and_is_no_failure(shop):
    answer, shop.server.answer = shop.server.answer, lambda request: Raw(401, {"error": "bad key"})
    assert "Could not tell" in shop.text("--concurrency", "1", code=2)
    assert len(shop.server.requests) == 1
    shop.server.answer = answer
    assert shop.test()["status"] == "passed"


def test_a_skill_that_halts_the_run_does_not_block_the_others_twice(shop):
    answer = shop.server.answer
    shop.server.answer = lambda request: Raw(401, "no") if "rule-x" in request.system else answer(request)
    runs = [shop.test("--concurrency", "1", code=2)["skills"] for _ in range(2)]
    assert [[it["status"] for it in run] for run in runs] == [["invalid", "invalid"], ["invalid", "passed"]]


def test_a_server_that_fails_is_no_failure_either(shop):
    shop.server.answer = lambda request: Raw(500, "down")
    assert {it["status"] for it in shop.test(code=2)["skills"]} == {"invalid"}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "--runner claude-code:sonnet"),
        (["--runner", "nothing"], "is no file"),
        (["--runner", "opnai:small"], "openai"),
        (["--runner", "skills/greet/evals/cases.yaml"], "cases.yaml"),
        (["--runner", "small.yaml"], "This runs 5 trials"),
        (["gret", "--runner", "small.yaml"], "Did you mean greet?"),
        (["-k", "nothing", "--runner", "small.yaml"], "No case matches"),
        (["-k", "a b", "--runner", "small.yaml"], "is not an expression"),
        (["--base", "nowhere"], "is not a commit"),
        (["--base", "main", "--accept"], "Leave out"),
        (["--summary", "no/such.md"], "does not exist"),
        (["--runner", "small.yaml", "--yes", "--max-trials", "0"], "max_trials"),
        (["--runner", "small.yaml", "--yes", "--scheduler", "nowhere"], "--scheduler"),
    ],
)
def test_bad_input_spends_nothing(shop, arguments, said):
    assert said in shop.repo.refused("test", *arguments)
    assert shop.server.requests == []


def test_from_python(shop):
    shop.repo.replace(GREET, "rule-b\n", "")
    result = apex.test(base="main", runners="small.yaml", repository=shop.repo.root)
    assert (result.passed, [(it.skill, it.broken) for it in result.skills]) == (False, [("greet", ("b",))])


def test_an_experiment_from_python(governed_shop):
    repo = governed_shop.repo
    repo.write("e.yaml", "{subject: greet, hypothesis: If so., variants: {B: {append: More.}}, rounds: 1}")
    with pytest.raises(apex.ApexError, match="out of budget"):
        apex.run_experiment("e.yaml", budget={"max_trials": 2}, repository=repo.root)
    result = apex.run_experiment("e.yaml", repository=repo.root)
    assert (result.winner, result.variants["B"].passed, len(governed_shop.server.requests)) == (None, 3, 6)
    assert repo.load(result.path)["id"] == result.id


@posix_only
def test_ctrl_c_keeps_what_finished(shop):
    answer, hold = shop.server.answer, threading.Event()
    shop.server.answer = lambda request: (request.prompt == "rule-c" and hold.wait(30), answer(request))[1]
    command = [
        sys.executable,
        "-m",
        "apex_refinery",
        "test",
        "--runner",
        "small.yaml",
        "--yes",
        "--concurrency=1",
    ]
    with subprocess.Popen(command, cwd=shop.repo.root, stderr=subprocess.PIPE, text=True) as process:
        while len(shop.server.requests) < 5 and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert "The same command resumes" in process.communicate()[1] and process.returncode == 130
    hold.set()
    assert (shop.test()["trials"], len(shop.server.requests)) == (5, 6)
