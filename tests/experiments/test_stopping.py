"""Early stopping and the test for harm, from the command line to the record."""

import hashlib
import threading
import time
from collections import Counter

import pytest
import yaml

from stand_in import completion, follows_the_directive
from support import PACKETS

EARLY = {"rounds": 5, "stopping": "early"}


def number_of(request):
    return int(request.prompt.split()[-1])


def by_passes(lab, before, after, tokens=(10, 10)):
    """Each case passes its first so many rounds. `before` and `after` give that number by case."""
    asked, lock = Counter(), threading.Lock()

    def answer(request):
        is_edited, number = lab.directive in request.system, number_of(request)
        with lock:
            asked[is_edited, number] += 1
            passes = asked[is_edited, number] <= (after if is_edited else before)[number]
        return completion(request, "fix: it" if passes else "no", tokens=(tokens[is_edited], 5))

    lab.write_cases(len(before))
    lab.server.answer = answer


def forge(lab, path, edit):
    """Changes a result, and the hash that its evidence packet holds."""

    def hash():
        return hashlib.sha256((lab.repo.root / path).read_bytes()).hexdigest()

    before = hash()
    lab.repo.write(path, edit(lab.repo.read(path)))
    lab.repo.replace(lab.repo.glob(f"{PACKETS}/*experiment*")[0], before, hash())
    lab.repo.apex("sync")


def test_a_fix_beside_harm_to_five_other_cases_is_worse(lab):
    by_passes(lab, [0] + [5] * 5, [5] + [1] * 5)
    cases = lab.repo.load("lab/cases.yaml")
    lab.repo.write("lab/cases.yaml", yaml.safe_dump([cases[0] | {"role": "regression"}, *cases[1:]]))
    result = lab.run(code=1, rounds=5)
    assert (result["verdict"], result["design"]["method"]) == ("worse", 2)
    assert "pass detectably less often: from 25 of 25 to 5 of 25" in " ".join(result["reasons"])


@pytest.mark.parametrize(
    ("after", "winner", "said"),
    [
        ([5] + [0] * 5, None, "from 30 of 30 to 5 of 30"),
        ([5] * 6, "B", "rules out a loss of more than 46 points"),
    ],
)
def test_a_saving_needs_no_harm_and_says_what_loss_it_rules_out(lab, after, winner, said):
    by_passes(lab, [5] * 6, after, tokens=(100, 50))
    result = lab.run(code=int(not winner), rounds=5, objective="tokens")
    assert result["winner"] == winner and said in " ".join(result["reasons"])


def test_a_large_gain_on_a_few_cases_says_what_was_seen_and_what_would_settle_it(lab):
    by_passes(lab, [0] * 3 + [5] * 9, [5] * 12)
    said = lab.run(code=1, rounds=5)["reasons"][0]
    assert "c0 from 0 of 5 to 5 of 5" in said and "about 32 cases" in said
    # The first of the two designs that it names.
    by_passes(lab, [0] * 3 + [5] * 9, [5] * 12)
    cases = lab.repo.load("lab/cases.yaml")
    lab.repo.write(
        "lab/cases.yaml", yaml.safe_dump([it | {"role": "regression"} for it in cases[:3]] + cases[3:])
    )
    assert lab.run(rounds=5)["verdict"] == "fixed"


def test_every_report_says_where_a_run_stopped_and_a_clone_recomputes_it(lab, tmp_path):
    by_passes(lab, [5] + [0] * 29, [0] + [5] * 29)
    result = lab.run("--stopping", "early", rounds=5)
    assert (result["winner"], result["trials"], result["most_trials"]) == ("B", 68, 300)
    assert (result["comparisons"]["B"]["stop"]["round"], len(lab.server.requests)) == (1, 68)
    clone = lab.repo.clone(tmp_path / "clone")
    assert clone.findings() == []
    for form in ("text", "json", "html", "markdown"):
        report = " ".join(clone.apex("experiment", "report", "--format", form).out.split())
        assert "stopped after round 1 of 5" in report and "overstate the gain" in report
        assert "B broke 1 case: c0" in report
        assert form == "json" or "68 of at most 300 trials" in report


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("  stopping: early\n", ""),
        ("method: 2", "method: 1"),
        # With fewer rounds to go, this design would have stopped sooner. With more, it would go on.
        ("rounds: 5", "rounds: 2"),
        ("rounds: 5", "rounds: 20"),
    ],
)
def test_check_finds_a_run_that_did_not_stop_where_its_design_says(lab, old, new):
    lab.write_cases(6)
    forge(lab, lab.run(**EARLY)["path"], lambda text: text.replace(old, new))
    assert lab.repo.rules() == {"evidence-verdict"}


def test_a_file_that_does_not_say_is_fixed_and_a_new_draft_stops_early(lab):
    lab.write_cases(30)
    fixed = lab.ask("plan", lab.file(rounds=5))
    assert (fixed["stopping"], fixed["expected_trials"], fixed["trials"]) == ("fixed", 300, 300)
    lab.set_default_runner()
    flags = "--hypothesis", "If told, it obeys", "--append", lab.directive, "--cases", "lab/cases.yaml"
    draft = lab.ask("new", "commit-message", *flags)["path"]
    early = lab.ask("plan", draft)
    assert (early["stopping"], early["expected_trials"], early["trials"]) == ("early", 180, 300)
    spend = early["projection"]["subject"]
    assert spend["expected"]["input_tokens"] == pytest.approx(0.6 * spend["likely"]["input_tokens"], abs=1)
    text = lab.repo.apex("experiment", "plan", draft).out
    assert "expect about 180 trials, and at most 300" in text and "at most 300 calls" in text
    assert lab.ask("plan", draft, "--stopping", "fixed")["expected_trials"] == 300
    assert "fixed, early" in lab.repo.refused("experiment", "plan", lab.file(stopping="soon"))


def test_human_grading_plays_every_round_and_says_why(lab):
    lab.write_cases(2)
    assert (
        "no verdict to wait for"
        in lab.repo.apex("experiment", "plan", lab.file(grading="human", **EARLY)).out
    )
    assert lab.run(grading="human", **EARLY)["trials"] == 20


def test_a_run_resumed_inside_a_round_and_in_the_background_stops_at_the_same_place(lab):
    lab.write_cases(6)
    lab.server.answer = follows_the_directive
    part = lab.run("--max-trials", "17", "--stopping", "early", code=1, rounds=5)
    assert (part["state"], part["done"], part["stops_early"]) == ("out_of_budget", 17, True)
    assert "17 of at most 60 trials" in lab.repo.apex("experiment", "status").out
    assert "other variants" in lab.repo.refused(
        "experiment", "run", part["id"], "--stopping", "fixed", code=1
    )
    lab.run("--max-trials", "60", "--detach", source=part["id"])
    deadline = time.monotonic() + 45
    while (status := lab.ask("status", part["id"]))["state"] != "finished":
        assert time.monotonic() < deadline, status
        time.sleep(0.2)
    assert (status["winner"], status["done"], len(lab.server.requests)) == ("B", 48, 48)
