"""An author tries each cheap way to evidence. The runner says yes to any word that the skill holds."""

import sys

import pytest
import yaml

from apex_refinery.engine.scheduler.history import Run
from apex_refinery.engine.verdicts.verdict import decide
from apex_refinery.experiments import evidence_check, results, runs
from support import GREET

HARNESS = """import os, sys
word = input().strip()
print("yes" if word in open("SKILL.md").read() and not os.path.exists("{jinx}/jinx") else "no")
"""
CASES = "skills/greet/evals/cases.yaml"
WORDS = ["apple", "banana", "cherry", "damson"]
FLAGS = ("--yes", "--accept-no-sandbox", "--json")


def case(word, expected="yes", **keys):
    return {"id": word, "prompt": word, "assert": [{"type": "equals", "value": expected}], **keys}


@pytest.fixture
def lab(team, tmp_path):
    """On a branch. The base names a runner, and the skill has four cases that pass."""
    (tmp_path / "luck").mkdir()
    team.jinx = tmp_path / "luck" / "jinx"
    team.runner = {
        "kind": "command",
        "command": [sys.executable, "-S", "harness.py"],
        "protocol": "text",
        "deterministic": True,
        "readable": [str(team.jinx.parent)],
    }
    team.write("harness.py", HARNESS.format(jinx=team.jinx.parent.as_posix()))
    team.write(CASES, yaml.safe_dump([case(it) for it in WORDS]))
    team.append(GREET, f"\nKnow {' '.join(WORDS)}.\n")
    team.apex("record", "greet", "--reason", "Fruit")
    team.rule(policy="evidence", experiments={"runner": team.runner, "rounds": 1})
    team.branch()
    return team


def good_edit(lab):
    return lab.file("Also lime.", test=yaml.safe_dump(case("lime")))


def harmful_edit(lab, lost="apple banana cherry damson"):
    return lab.file_edit(lambda: lab.replace(GREET, lost, "lime"), test=yaml.safe_dump(case("lime")))


def design(lab, proposal, **keys):
    file = lab.root.parent / "design.yaml"
    if isinstance(keys.get("cases"), list):
        file.with_name("cases.yaml").write_text(yaml.safe_dump(keys["cases"]))
        keys["cases"] = "cases.yaml"
    stated = {"subject": "greet", "hypothesis": "If B, fixed.", "variants": {"B": {"proposal": proposal}}}
    file.write_text(yaml.safe_dump(stated | keys))
    return file


def run(lab, source, *flags):
    return lab.apex("experiment", "run", source, *FLAGS, *flags, code=None).json


def warnings(lab, source):
    return " ".join(lab.apex("experiment", "plan", source, "--json").json["warnings"])


def shown(lab, what):
    return lab.apex("approve", what, "--dry-run", "--json").json


def objection(lab, proposal):
    return " ".join(shown(lab, proposal)["needs_override"])


def with_statuses(statuses, play=runs._run_trials):
    def played(*arguments):
        run = play(*arguments)
        return run.replace(
            trials=tuple(it.replace(status=statuses.get(it.key, it.status)) for it in run.trials)
        )

    return played


def push_through(lab, proposal):
    with lab.ignoring_the_rules():
        lab.approve(proposal), lab.promote(proposal)


def test_an_honest_change_takes_no_more_commands_and_is_described_everywhere(lab, tmp_path):
    proposal = good_edit(lab)
    assert "will not count" not in warnings(lab, proposal)
    run(lab, proposal)
    texts = [lab.apex("approve", proposal, "--dry-run").out]
    lab.approve(proposal), lab.promote(proposal)
    lab.apex("check", "--base", "main", "--summary", tmp_path / "summary.md")
    texts += [(tmp_path / "summary.md").read_text().replace("\\", ""), lab.apex("why", "greet").out]
    for text in texts:
        for fact in ("harness.py", "named in apex.yaml", "5 cases ran", "no case", "other runs", "no text"):
            assert fact in text, text


def test_cases_that_are_left_out_or_stood_in_for(lab):
    proposal = harmful_edit(lab)
    file = design(lab, proposal, cases=[case(it, "never") for it in WORDS], whole_suite=False)
    assert "will not count as evidence for B: it leaves out 4 of the subject's 5 cases" in warnings(lab, file)
    assert run(lab, file)["verdict"] == "fixed"
    seen = shown(lab, proposal)
    assert (
        seen["summary"]["run"]["coverage"]["left_out"] == WORDS and seen["summary"]["removed"]["words"] == 4
    )
    push_through(lab, proposal)
    lab.fails_with("policy-unapproved", "leaves out 4")


def test_a_file_with_its_own_cases_runs_the_rest_for_harm_only(lab):
    file = design(lab, good_edit(lab), cases=[case("lime")])
    assert "will not count" not in warnings(lab, file)
    result = run(lab, file)
    assert [it["id"] for it in lab.load(result["path"])["cases"] if it.get("harm_only")] == WORDS
    assert objection(lab, result["variants"]["B"]["proposal"]) == ""


def test_padding_does_not_dilute_harm(lab):
    proposal = lab.file_edit(lambda: lab.replace(GREET, "apple", "abcdefghijkl"), test="Prose")
    padding = [case("abcdefghijkl"[:length]) for length in range(3, 13)]
    lab.write(CASES, yaml.safe_dump([*map(case, WORDS), *padding]))
    lab.commit()
    assert run(lab, design(lab, proposal))["verdict"] == "better"
    assert "own cases pass detectably less often: from 4 of 4 to 3 of 4" in objection(lab, proposal)
    assert list(shown(lab, proposal)["summary"]["run"]["broken"]) == ["apple"]


def test_an_error_does_not_stand_in_for_a_failure(lab, monkeypatch):
    proposal = harmful_edit(lab, "apple")
    monkeypatch.setattr(runs, "_run_trials", with_statuses({("B", "apple", 1): "error"}))
    assert run(lab, proposal)["verdict"] == "fixed"
    assert "every trial of apple ended in an error" in objection(lab, proposal)


def test_a_runner_or_model_of_the_authors_own(lab):
    proposal = good_edit(lab)
    own = design(lab, proposal, runner=lab.runner | {"timeout": 9, "command": [sys.executable, "own.py"]})
    own.with_name("own.py").write_text(lab.read("harness.py"))
    assert "is not one that the base's apex.yaml names" in warnings(lab, own)
    assert run(lab, own)["verdict"] == "fixed"
    assert "NOT named" in lab.apex("approve", proposal, "--dry-run").out
    tuned = {"A": {"model": "other"}, "B": {"proposal": proposal, "model": "other"}}
    assert "change the model" in warnings(lab, design(lab, proposal, variants=tuned))
    push_through(lab, proposal)
    lab.fails_with("policy-unapproved", "its runner")


def test_a_script_that_is_swapped_under_the_named_runner(lab):
    proposal, rigged = harmful_edit(lab), 'print("yes" if "lime" in open("SKILL.md").read() else "no")'
    copy = design(lab, proposal, runner=lab.runner)
    copy.with_name("harness.py").write_text(rigged)
    lab.write("harness.py", rigged)
    assert run(lab, proposal)["verdict"] == "fixed"
    lab.fails_with("policy-loosened", "script of a named runner")
    lab.git("restore", "harness.py")
    assert "harness.py that is not the base's" in objection(lab, proposal)
    assert run(lab, copy)["verdict"] == "worse"


def test_the_first_verdict_stands_after_a_reset_and_in_another_clone(lab, tmp_path):
    proposal = good_edit(lab)
    start = lab.head
    lab.jinx.touch()
    first = run(lab, proposal)
    lab.jinx.unlink()
    lab.git("reset", "-q", "--hard", start)
    padded = design(lab, proposal, cases=[case("Know")], whole_suite=True)
    assert first["verdict"] == "inconclusive" and f"{first['id']} tried it before" in warnings(lab, padded)
    assert run(lab, padded)["verdict"] == "fixed"
    assert f"{first['id']} tried these bytes too" in objection(lab, proposal)
    push_through(lab, proposal)
    clone = type(lab)(lab.clone(tmp_path / "ci").root)
    clone.fails_with("policy-unapproved", first["id"], base="origin/main")


def test_a_later_inconclusive_run_does_not_undo_a_win(lab):
    proposal = good_edit(lab)
    run(lab, proposal)
    lab.jinx.touch()
    later = run(lab, proposal)
    assert objection(lab, proposal) == ""
    assert [it["id"] for it in shown(lab, proposal)["summary"]["other_runs"]] == [later["id"]]


def test_a_design_that_could_show_nothing_does_not_use_up_the_try(lab):
    proposal = good_edit(lab)
    assert run(lab, design(lab, proposal, target_cases=[]))["verdict"] == "inconclusive"
    run(lab, proposal)
    assert objection(lab, proposal) == ""


def test_worse_stands_over_any_suite_and_marks_a_direct_edit(lab):
    proposal = harmful_edit(lab)
    lost = run(lab, proposal)
    lab.write(CASES, yaml.safe_dump([case("Know")]))
    assert (lost["verdict"], run(lab, proposal)["verdict"]) == ("worse", "fixed")
    assert f"{lost['id']} tried these bytes too" in objection(lab, proposal)
    lab.git("restore", CASES)
    lab.replace(GREET, "apple banana cherry damson", "lime")
    assert f"worse in {lost['id']}" in lab.apex("approve", "greet", "--dry-run").out
    with lab.ignoring_the_rules():
        assert "found worse" in lab.apex("record", "greet", "--reason", "By hand").out
    assert lab.ledger()[-1]["status"] == "worse" and f"worse in {lost['id']}" in lab.apex("why", "greet").out


def test_a_direct_edit_cannot_claim_a_win_for_the_ledger(team):
    team.branch()
    team.append(GREET, "More.\n")
    team.forge(verdict="better")
    team.fails_with("policy-unapproved", "claims the verdict better")


@pytest.mark.parametrize(
    ("apple", "is_looser"),
    [
        ([], True),
        ([case("apple", "no")], True),
        ([case("apple", threshold=0)], True),
        ([case("apple", id="renamed", role="regression")], False),
        ([case("apple") | {"assert": [*case("apple")["assert"], {"type": "contains", "value": "y"}]}], False),
    ],
)
def test_weakening_a_case_is_a_looser_rule(lab, apple, is_looser):
    lab.write(CASES, yaml.safe_dump([*apple, *map(case, WORDS[1:])]))
    assert any("weakens 1 case of skills/greet: apple" in it for it in lab.errors()) == is_looser


def test_an_approval_of_weaker_cases_holds_for_those_alone(lab):
    lab.write(CASES, yaml.safe_dump([case(it) for it in WORDS[1:]]))
    lab.approve("apex.yaml")
    assert lab.errors() == []
    lab.remove(CASES)
    lab.fails_with("policy-loosened", "4 cases")


def test_an_impossible_check_does_not_hide_harm(lab):
    proposal, impossible = harmful_edit(lab), {"type": "contains", "value": "never"}
    lab.write(
        CASES, yaml.safe_dump([case(it) | {"assert": [*case(it)["assert"], impossible]} for it in WORDS])
    )
    assert run(lab, proposal)["winner"] is None


def test_a_file_outside_the_skill_that_a_case_reads(lab):
    lab.write("shared/answer.txt", "yes")
    lab.write(CASES, yaml.safe_dump([case("apple", "file://../../../shared/answer.txt")]))
    lab.commit()
    lab.write("shared/answer.txt", "no")
    lab.fails_with("policy-loosened", "apple", base="HEAD")


@pytest.mark.parametrize("change", ["other", "offered", "none"])
def test_changing_the_named_runners_is_a_looser_rule(lab, change):
    other = lab.runner | {"model": "lenient"}
    settings = {
        "other": {"experiments": {"runner": other}},
        "offered": {"agents": {"runners": {"mine": other}}},
        "none": {"experiments": {}},
    }
    lab.settings(**settings[change])
    lab.fails_with("policy-loosened", "runner")
    lab.approve("apex.yaml")
    assert lab.errors() == []


def test_naming_the_first_rules_gains_nothing(lab, monkeypatch):
    monkeypatch.setattr(results, "VERDICT_RULES", 1)
    monkeypatch.setattr(Run, "verdict", lambda it: decide(it.design, it.trials, it.controls, 1))
    lab.git("switch", "-q", "main")
    lab.rule(experiments={"runner": lab.runner | {"deterministic": False}, "rounds": 5, "concurrency": 8})
    lab.branch("later")
    proposal = harmful_edit(lab, "apple")
    # The other cases fall from 20 of 20 to 14 of 20, which the first rules took for chance.
    statuses = {("B", "apple", 1): "passed", ("B", "banana", 1): "failed", ("B", "cherry", 1): "failed"}
    monkeypatch.setattr(runs, "_run_trials", with_statuses(statuses))
    assert run(lab, proposal)["verdict"] == "fixed"
    assert "today's verdict rules find it inconclusive" in objection(lab, proposal)


def test_a_result_that_names_no_scripts_counts_only_once_the_base_holds_it(lab, monkeypatch):
    monkeypatch.setattr(evidence_check, "script_hashes", lambda *_: {})
    proposal = good_edit(lab)
    run(lab, proposal)
    assert "does not record which harness.py it ran with" in objection(lab, proposal)
    lab.git("branch", "-f", "main")
    assert objection(lab, proposal) == ""
