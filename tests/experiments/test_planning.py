import re

import pytest

from support import FAKE_TOKEN

SKILL = "plugins/git/skills/commit-message"


def test_shows_the_design_its_spend_and_what_it_can_detect(lab):
    lab.write_cases(30)
    runner = lab.runner | {"prices": {"small": {"input": 1, "output": 2}}}
    before = lab.file(rounds=5, concurrency=16, runner=runner), lab.repo.snapshot()
    shown = lab.repo.apex("experiment", "plan", before[0]).out
    assert "2 variants x 30 cases x 5 rounds = 300 trials, 16 at a time" in shown
    assert all(text in shown for text in ("300 calls, about", "cost 0.0", "18 points or more"))
    assert (lab.server.requests, lab.repo.snapshot()) == ([], before[1])


def test_says_when_no_result_could_reach_a_verdict(lab):
    lab.write_cases(3)
    assert "at least 6 cases" in lab.ask("plan", lab.file(), code=1)["reach"]["obstacle"]


def test_a_set_can_be_pinned_and_split(lab):
    whole = lab.ask("plan", lab.file())
    sides = [lab.ask("plan", lab.file(split=side), code=None)["cases"] for side in ("held_out", "tuning")]
    assert (sides[0], sum(sides)) == (whole["held_out"]["cases"], 8)
    pinned = lab.file(cases_hash=whole["case_set"])
    lab.ask("plan", pinned)
    lab.repo.replace("lab/cases.yaml", "bug 1", "bug one")
    assert "the cases have changed" in lab.repo.refused("experiment", "plan", pinned)


def test_a_selector_can_be_previewed(lab):
    lab.repo.write("sample.json", '{"answer": {"title": "fix: it"}}')
    (selection,) = lab.ask("plan", lab.file(selector={"path": "answer.title"}), "--sample", "sample.json")[
        "selections"
    ].values()
    assert selection == {"kind": "text", "text": "fix: it"}
    assert "is empty" in lab.repo.refused(
        "experiment", "plan", lab.file(selector={"path": "title"}), "--sample", "sample.json"
    )


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"variants": {}}, "1 to 4 beside A"),
        ({"variants": {name: {"append": name} for name in "BCDEF"}}, "1 to 4 beside A"),
        ({"variants": {"A": {"append": "x"}, "B": {}}}, "variants.A.append: this key is unknown"),
        ({"variants": {"B": {"apend": "x"}}}, "Did you mean `append`?"),
        ({"variants": {"B": {"append": "x", "without_skill": True}}}, "exclude each other"),
        ({"variants": {"B": {"append": f"Use {FAKE_TOKEN}"}}}, "holds a credential"),
        ({"variants": {"B": {"path": "absent"}}}, "not a folder with a SKILL.md"),
        ({"variants": {"B": {"path": "leaky.md"}}}, "holds a credential"),
        ({"variants": {"B": {"proposal": "PROP-absent"}}}, "no proposal PROP-absent"),
        ({"subject": "comit-message"}, "Did you mean commit-message?"),
        ({"hypothesis": None}, "hypothesis: it is missing"),
        ({"rounds": 3}, "3 needs a reason"),
        ({"cases": "absent.yaml"}, "absent.yaml"),
        ({"round": 5}, "experiment.yaml:14: round: this key is unknown"),
    ],
)
def test_a_bad_file_is_refused_before_anything_runs(lab, changes, said):
    lab.repo.write("lab/leaky.md", f"Use {FAKE_TOKEN}.\n")
    message = lab.repo.refused("experiment", "run", lab.file(**changes), "--yes")
    assert said in message
    assert FAKE_TOKEN not in message
    assert lab.server.requests == []


def test_a_proposal_must_carry_an_edit_of_the_skill_as_it_stands(lab):
    lab.set_default_runner()
    bare, older = lab.repo.propose("Bare", target="commit-message")["id"], lab.propose()
    assert "carries no edit" in lab.repo.refused("experiment", "plan", bare)
    lab.repo.append(f"{SKILL}/SKILL.md", "Edited.\n")
    assert "has changed since" in lab.repo.refused("experiment", "plan", older)
    applied = lab.repo.propose("Mine", "--from-worktree", target="commit-message")["id"]
    lab.repo.apex("record", "commit-message", "--reason", "Mine")
    assert "already has the edit" in lab.repo.refused("experiment", "plan", applied)


def test_a_draft_runs_and_the_same_hypothesis_is_offered_again(lab):
    lab.set_default_runner()
    arguments = (
        "new",
        "commit-message",
        "--append",
        lab.directive,
        "--without-skill",
        "--cases",
        "lab/cases.yaml",
        "--hypothesis",
    )
    draft = lab.ask(*arguments, "If it names the prefix: then it is used.")
    assert lab.ask(*arguments, "if it names the prefix, then it is used") == {
        "path": draft["path"],
        "created": False,
    }
    assert lab.ask(*arguments, "If it names the prefix, then nothing changes")["path"] != draft["path"]
    assert (lab.server.requests, lab.repo.findings()) == ([], [])
    assert list(lab.run("--rounds", "1", source=draft["path"])["variants"]) == ["A", "B", "C"]
    assert sum(request.system == "" for request in lab.server.requests) == 8


def test_select_files_a_proposal_for_a_winner_that_has_none(lab):
    result = lab.run()
    selected = lab.ask("select", result["id"], "B", "--reason", "Clear gain")
    proposal = lab.repo.apex("show", selected["proposal"], "--json").json["record"]
    assert proposal["edit"]["digest"] == result["variants"]["B"]["digest"]
    assert "A passed 0 of 8 trials; B passed 8 of 8 trials" in proposal["evidence"][0]
    assert "root_cause" in proposal["missing"]
    assert lab.ask("select", result["id"], "B", "--reason", "Clear gain")["created"] is False
    assert lab.repo.findings() == []


@pytest.mark.parametrize(
    ("variant", "changes", "said"),
    [("A", {}, "The leader is B"), ("B", {"guardrails": {"min_pass_rate": 1}}, "The leader is A")],
)
def test_going_against_the_evidence_needs_an_override_reason(lab, variant, changes, said):
    if changes:
        lab.server.answer = lambda request: (
            "fix: it" if "fix: " in request.system and "7" not in request.prompt else "no"
        )
    proposal = lab.propose()
    id = lab.run(code=None, variants={"B": {"proposal": proposal}}, **changes)["id"]
    assert said in lab.repo.refused("experiment", "select", id, variant, "--reason", "Taste", code=1)
    selected = lab.ask("select", id, variant, "--reason", "Taste", "--override-reason", "The case is wrong")
    assert (selected["proposal"], selected["proposal_created"]) == (proposal if changes else None, False)
    assert lab.repo.ledger()[-1]["summary"] == "Override: The case is wrong"


@pytest.mark.parametrize("grading", ["human", "metrics"])
def test_ungraded_runs_make_no_claim_about_quality(lab, grading):
    result = lab.run(grading=grading)
    assert (result["verdict"], result["winner"], result["claims_quality"]) == ("inconclusive", None, False)
    assert "no claim about quality" in lab.repo.apex("experiment", "report").out
    assert lab.repo.findings() == []


def test_case_files_inside_the_skill_never_reach_the_subject(lab):
    lab.write_cases(8, f"{SKILL}/mine.yaml")
    lab.repo.write(f"{SKILL}/notes.yaml", "shown: true\n")
    lab.run(cases=f"../{SKILL}/mine.yaml", runner=lab.runner | {"include": ["*.yaml"]})
    assert all("shown" in it.system and "starts-with" not in it.system for it in lab.server.requests)


def test_a_later_proposal_replaces_its_drafts_case_and_trigger_cases_can_be_left_out(lab):
    lab.set_default_runner()
    lab.repo.write(f"{SKILL}/tests/routing.json", '{"should_trigger": ["Commit this"]}')
    proposal = lab.propose()
    for value in ("WRONG", "fix: "):
        proposal = lab.propose("--supersedes", proposal, "--evidence", value)
        case = ("--id", "k", "--prompt", "Bug", "--assert", f"contains:{value}")
        lab.repo.apex("cases", "add", "commit-message", "--proposal", proposal, *case)
    assert (
        "Use a runner that sees which skill is picked"
        in lab.repo.apex("experiment", "plan", proposal, "--json").out
    )
    assert lab.run("--no-trigger-cases", source=proposal)["verdict"] == "fixed"


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"hypothesis": "If named, it is used, at no more than 20% extra tokens."}, "nothing enforces it"),
        ({"cases": "copies.yaml"}, "7 cases ask what another does"),
        ({"runner": {"kind": "command", "command": ["{python}", "typo.py"]}}, "names typo.py"),
    ],
)
def test_a_design_that_could_mislead_gets_a_warning(lab, changes, said):
    lab.repo.write("lab/copies.yaml", re.sub(r"bug \d", "bug", lab.repo.read("lab/cases.yaml")))
    assert said not in str(lab.ask("plan", lab.file())["warnings"])
    assert said in str(lab.ask("plan", lab.file(**changes))["warnings"])


def test_the_default_run_is_the_newest_not_an_abandoned_one(lab):
    stopped = lab.run("--max-trials", "2", code=1, rounds=5)
    assert "--max-trials N" in lab.repo.apex("experiment", "status").out
    finished = lab.run()
    assert lab.ask("status")["id"] == lab.ask("report")["id"] == finished["id"] != stopped["id"]
    assert "not a regular file" in lab.repo.refused("experiment", "plan", lab.file(), "--sample", "lab")


def test_a_person_who_grades_needs_no_override_to_select(lab):
    assert lab.ask("select", lab.run(grading="human")["id"], "B", "--reason", "Read them all")["created"]


def test_selecting_another_model_says_that_there_is_no_edit(lab):
    result = lab.run(variants={"B": {"model": "large"}}, code=1)
    said = lab.repo.apex("experiment", "select", result["id"], "B", "--reason", "R", "--override-reason", "O")
    assert "there is no edit" in said.err and "cannot be approved without" not in said.out


def test_cases_that_cannot_run_are_left_out_and_the_approver_sees_them(lab):
    lab.set_default_runner()
    lab.repo.write(f"{SKILL}/evals/evals.json", '{"evals": [{"id": 1, "prompt": "a", "graders": [1]}]}')
    lab.repo.write(f"{SKILL}/evals/tools/case.yaml", "prompt: b\ngraders: [{type: tool_used, tool: Bash}]")
    lab.repo.write(f"{SKILL}/evals/judged/case.yaml", "prompt: d\ngraders: [{type: llm, criteria: Kind}]")
    lab.repo.write(f"{SKILL}/evals/text/case.yaml", "prompt: c\ngraders: [{type: regex, pattern: .}]")
    proposal = lab.propose()
    case = ("--id", "k", "--prompt", "Bug", "--assert", "contains:fix: ")
    lab.repo.apex("cases", "add", "commit-message", "--proposal", proposal, *case)
    result = lab.run(source=proposal)
    assert result["verdict"] == "fixed"
    assert "3 cases could not run, and no such case counts as a pass." in result["warnings"]
    shown = lab.repo.apex("approve", proposal, "--yes", code=None)
    for said in ("1 of the subject's 4 cases ran", "`tool-used`: tools", "cannot read it: eval-1"):
        assert said in shown.out + shown.err
