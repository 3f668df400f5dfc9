"""From a failing skill to a proposal with its evidence, or to a plain stop."""

import json

import pytest

from stand_in import Raw, completion, follows_the_directive

GOOD = "Begin with 'fix: ' always."


def test_the_pinned_form_ends_in_a_proposal_that_the_evidence_policy_accepts(shop):
    shop.rewrite_skill("\n---\n", "\nversion: 1.0.0\nimprovement_history: []\n---\n")
    shop.set_policy("evidence")
    before = shop.repo.read(shop.skill)
    usual = {"hypothesis": "If so.", "rounds": 5, "concurrency": 16, "budget": {"max_trials": 1000}}

    result = shop.refine(variants={"B": {"proposal": "PROP-commit-message-1a2b3c4d"}}, **usual)

    assert (result["status"], shop.outcomes(result)) == ("converged", ["kept", "converged"])
    assert (result["held_out"]["verdict"], result["held_out"]["passed_after"]) == ("better", 30)
    assert result["spend"]["trials"] == len(shop.server.requests) == 30 + 30 + 120
    assert shop.repo.read(shop.skill) == before
    assert shop.record(result["proposal"])["missing"] == []
    shop.repo.apex("approve", result["proposal"], "--yes")
    shop.repo.apex("promote", result["proposal"])
    assert shop.repo.read(shop.skill).endswith("Four.\n\nAlways begin your reply with 'fix: '.\n")
    assert shop.repo.findings() == []
    assert "protected" in shop.repo.apex("cases", "list", "commit-message").out

    head, again = shop.repo.head, shop.refine()
    assert (again["status"], again["proposal"], again["held_out"]) == ("converged", None, None)
    assert shop.repo.head == head


def test_the_proposer_sees_failures_and_no_held_out_text(shop):
    result = shop.refine(refine=shop.proposing("Be nice.", GOOD))

    assert shop.outcomes(result) == ["rejected", "kept", "converged"]
    held_out = [it["id"] for it in shop.record(result["held_out"]["experiment"])["cases"] if it["held_out"]]
    briefs = [json.dumps(it.body) for it in shop.asked("proposer")]
    assert len(held_out) == 6 and not any(bug in brief for bug in held_out for brief in briefs)
    assert json.dumps('"fix: "')[1:-1] in briefs[0] and "assistant: Fixed it" in briefs[0]
    assert "Be nice." not in briefs[0] and "Be nice." in briefs[1]
    assert all(sum(bug in it.prompt for it in shop.asked("small")) == 2 for bug in held_out)
    assert shop.record(result["proposal"])["root_cause"] == "It was not told."


def test_the_same_bytes_are_judged_once(shop):
    first = shop.refine()
    head, second = shop.repo.head, shop.refine()

    assert (second["proposal"], second["held_out"]) == (first["proposal"], first["held_out"])
    assert (shop.repo.head, second["spend"]["trials"]) == (head, 12)


def test_it_stalls_after_three_rounds_and_the_next_run_remembers(shop):
    shop.models["small"] = lambda request: "Fixed it"
    first = shop.refine(code=1)

    assert (first["status"], first["proposal"], shop.outcomes(first)) == ("stalled", None, ["rejected"] * 3)
    assert "Instructions alone may not fix this" in first["summary"]
    assert [it["goes_on"] for it in first["rounds"]] == [True, True, False]
    head = shop.repo.head
    assert shop.outcomes(shop.refine(code=1)) == ["no_directive"]
    assert shop.repo.head == head

    tried = [it["directive"]["text"] for it in first["rounds"]]
    third = shop.refine(code=1, refine=shop.proposing(tried[0]))
    assert all(text in shop.asked("proposer")[0].prompt for text in tried)
    assert shop.outcomes(third) == ["refused"] * 3 and "already tried" in third["rounds"][0]["reason"]


def test_another_clone_knows_what_was_rejected(shop, tmp_path):
    shop.models["small"] = lambda request: "Fixed it"
    shop.refine(code=1)
    assert shop.repo.findings() == []
    shop.repo.git("clone", "-q", ".", str(tmp_path / "clone"))
    shop.repo = type(shop.repo)(tmp_path / "clone")

    assert shop.outcomes(shop.refine("--no-commit", code=1)) == ["no_directive"]


def test_a_rejected_directive_that_was_redacted_stays_out_of_the_records(shop):
    shop.refine(code=1, refine=shop.proposing("Mind the Zorblax rule."))
    change = shop.repo.git("grep", "-l", "Zorblax").strip()
    shop.repo.apex("redact", shop.repo.load(change)["id"], "--text", "Zorblax", "--reason", "Private")

    shop.refine()

    assert not any("Zorblax" in shop.repo.read(it) for it in shop.repo.glob("18_registry/**/*.yaml"))
    assert shop.repo.findings() == []


def test_a_refused_directive_can_be_shortened_or_moved(shop):
    misplaced = json.dumps({"directive": GOOD, "clarifies": "No such passage."})
    answers = (f"{GOOD} {'Truly. ' * 60}", Raw(200, {"choices": [{"message": {"content": misplaced}}]}), GOOD)
    result = shop.refine(refine=shop.proposing(*answers))
    assert shop.outcomes(result) == ["refused", "refused", "kept", "converged"]


def test_a_directive_that_luck_kept_is_not_proposed(shop):
    shop.models["small"] = lambda it: "fix: it" if 6 < len(shop.asked("small")) <= 12 else "Fixed it"
    result = shop.refine(code=1)
    assert (result["status"], result["proposal"], len(result["directives"])) == ("stalled", None, 1)


@pytest.mark.parametrize("after", [6, 12], ids=["directive", "judgement"])
def test_an_outage_costs_no_round_and_no_verdict(shop, after):
    shop.models["small"] = lambda it: (
        Raw(400, "overloaded") if len(shop.asked("small")) > after else follows_the_directive(it)
    )
    assert "HTTP 400: overloaded" in shop.refine(code=2)["error"]

    shop.models["small"] = follows_the_directive
    result = shop.refine()
    assert shop.outcomes(result) == ["kept", "converged"] and result["proposal"]


def test_a_directive_that_itself_causes_errors_is_given_up(shop):
    shop.models["small"] = lambda it: (
        Raw(400, "filtered") if "Always begin" in it.system else follows_the_directive(it)
    )
    assert "gave no usable results" in shop.refused()
    assert shop.outcomes(shop.refine()) == ["rejected", "kept", "converged"]


def test_an_answer_in_a_pattern_cannot_be_copied(shop):
    for case in shop.cases:
        case["assert"] = [{"type": "regex", "value": rf"(?i)^\bE_{case['id']}\.$"}]
    assert "copies a case's answer" in shop.refused("--directive", "Say e_pager.", code=1)


def test_what_a_person_rejected_is_shown_and_not_tried_again(shop):
    proposal = shop.refine()["proposal"]
    shop.repo.apex("reject", proposal, "--reason", "Features are no fixes", "--yes")

    assert shop.refine()["directives"] == ["You must begin your reply with 'fix: ', every time."]
    shop.refine(refine=shop.proposing(GOOD))
    assert "Features are no fixes" in shop.asked("proposer")[0].prompt


def test_a_gain_that_breaks_a_passing_case_is_rejected(shop):
    plain = {"type": "not-contains", "value": "fix: "}
    shop.cases.append({"id": "feature", "role": "regression", "prompt": "Add dark mode", "assert": [plain]})

    result = shop.refine(code=1, refine=shop.proposing(GOOD))

    assert result["rounds"][0]["reason"] == "It broke what passed: feature."
    assert (result["status"], result["proposal"]) == ("stalled", None)


def test_a_broken_guardrail_rejects_a_directive(shop):
    shop.models["small"] = lambda it: completion(it, follows_the_directive(it), tokens=(len(it.system), 5))
    result = shop.refine(code=1, guardrails={"max_token_increase": "20%"})
    assert "guardrail on tokens is broken" in result["rounds"][0]["reason"]


def test_directives_add_up_and_a_partial_gain_is_judged_when_it_stalls(shop):
    for case in shop.cases:
        case["assert"] = [shop.prefix, {"type": "contains", "value": "[ci]"}]
    shop.models["small"] = lambda it: (
        "fix: " * ("fix: " in it.system) + "it" + " [ci]" * ("[ci]" in it.system)
    )
    whole = shop.refine()
    assert shop.outcomes(whole) == ["kept", "kept", "converged"]
    assert "helped with some checks" in whole["rounds"][0]["reason"]

    shop.cases.append(
        {"id": "hard", "role": "regression", "prompt": "Sum it", "assert": [{"type": "equals", "value": "x"}]}
    )
    result = shop.refine(code=1)
    assert (result["status"], result["held_out"]["verdict"]) == ("stalled", "better")
    assert shop.record(result["proposal"])["edit"]["diff"].count("\n+Always") == 2


def test_a_gain_that_does_not_carry_over_is_not_proposed(shop):
    seen = set()

    def only_what_it_has_seen(request):
        seen.update([request.prompt] * (len(seen) < 6))
        return "fix: it" if "fix: " in request.system and request.prompt in seen else "Fixed it"

    shop.models["small"] = only_what_it_has_seen
    result = shop.refine(code=1, concurrency=1)
    assert (result["proposal"], result["held_out"]["verdict"]) == (None, "inconclusive")
    assert result["status"] == "stalled" and "did not carry over" in result["summary"]


@pytest.mark.parametrize("size", [3, 8])
def test_a_few_cases_can_still_be_proven(shop, size):
    del shop.cases[size:]
    assert shop.refine()["held_out"]["verdict"] == "fixed"


def test_a_person_proposes_one_round_at_a_time(shop):
    asked = shop.refine("--proposer", "caller", code=1)
    assert asked["status"] == "needs_directive" and "assistant: Fixed it" in asked["brief"]
    assert "It copies a case's text" in shop.refused(
        "--directive", f"If {shop.cases[0]['prompt']} ...", code=1
    )

    second = shop.refine("--directive", "Be nice.", code=1)
    assert shop.outcomes(second) == ["rejected"] and "Be nice." in second["brief"]

    said = shop.repo.apex(*shop.arguments(), "--directive", "-", "--clarifies", "Tw", stdin=GOOD)
    assert "converged" in said.out and "apex approve PROP-" in said.out and "Round 2: kept" in said.err
    assert f"+Two. {GOOD}" in shop.repo.read(shop.repo.glob("13_skills/**/PROP-*.yaml")[0])


def test_a_caller_can_finish_early(shop):
    assert "is under way" in shop.refused("--finish", code=2)
    shop.refine("--proposer", "caller", code=1)
    result = shop.refine("--finish", code=1)
    assert (result["status"], result["spend"]["trials"]) == ("stalled", 6)
    assert "on request" in result["summary"] and "Instructions alone" not in result["summary"]


def test_errors_are_not_taken_for_failures_or_for_stalling(shop):
    healthy, proposer = (
        shop.models["small"],
        shop.proposing(Raw(400, "no"), Raw(200, {"choices": [{"message": {"content": "{oops"}}]}), GOOD),
    )
    shop.models["small"] = lambda request: Raw(400, "overloaded")
    assert "trials in a row ended in the same error" in shop.refused(refine=proposer)
    shop.models["small"] = healthy
    assert "The proposer could not be asked" in shop.refused(refine=proposer)
    assert shop.outcomes(shop.refine(refine=proposer)) == ["refused", "kept", "converged"]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"subject": "greet"}, "not about commit-message"),
        ({"refine": {"proposr": "x"}}, "Did you mean `proposer`?"),
        ({"refine": {"proposer": "nobody"}}, "Use one of: checks, caller"),
        ({"refine": {"proposer": {"kind": "openai", "model": "m", "api_key": "x"}}}, "credential"),
        ({"refine": {"turns": 9}}, "9 is above 8"),
        ({"refine": {"aim": "description"}}, "trigger cases"),
        ({"grading": "human"}, "pass or fail"),
        ({"cases": None}, "has no cases to play"),
    ],
)
def test_bad_input_is_refused_before_anything_is_spent(shop, changes, said):
    assert said in shop.refused(**changes)
    assert shop.server.requests == []


def test_nothing_is_spent_without_consent(shop):
    assert "--yes" in shop.repo.refused(*shop.arguments()[:-1])
    assert shop.server.requests == []


def test_a_single_instruction_file_is_refined_and_its_experiment_can_be_read(shop):
    shop.repo.write("agents/committer.md", "Write commit messages.\r\n")
    shop.repo.commit()
    shop.repo.apex("record", "agents/committer.md", "--reason", "Govern it")
    arguments = shop.arguments(subject=None)

    result = shop.repo.apex("refine", "agents/committer.md", *arguments[2:], "--json").json

    experiment = result["held_out"]["experiment"]
    case = shop.record(experiment)["cases"][0]["id"]
    assert "fix: it" in shop.repo.apex("experiment", "report", experiment, "--case", case).out
    shop.repo.apex("approve", result["proposal"], "--yes")
    shop.repo.apex("promote", result["proposal"])
    expected = b"Write commit messages.\r\n\r\nAlways begin your reply with 'fix: '.\r\n"
    assert (shop.repo.root / "agents/committer.md").read_bytes() == expected


def test_cases_that_cannot_run_are_left_out_with_a_warning(shop):
    shop.cases += [
        {"id": "tools", "prompt": "Run it.", "assert": [{"type": "tool-used", "value": "Bash"}]},
        {"id": "judged", "prompt": "Be kind.", "assert": [{"type": "llm-rubric", "value": "Kind."}]},
        {"id": "unread", "prompt": "Call it.", "assert": [{"type": "webhook"}]},
        {"id": "bare", "prompt": "Say anything."},
    ]
    said = shop.repo.apex(*shop.arguments())
    assert "4 cases could not run" in said.out + said.err
    (result,) = map(shop.repo.load, shop.repo.glob("13_skills/**/EXP-*.yaml"))
    assert result["verdict"] == "better" and "4 cases could not run" in result["warnings"][0]
