"""A case that the named runner cannot run is excused. An author cannot bring that about."""

import json

import pytest
import yaml

CASES = "skills/greet/evals/cases.yaml"
PLAIN = {"id": "plain", "prompt": "Hello", "assert": [{"type": "regex", "value": "."}]}
UNGRADABLE = {
    "tools": {"type": "tool-used", "value": "Bash"},
    "files": {"type": "file-exists", "value": "out.txt"},
    "cost": {"type": "cost", "threshold": 1},
    "judge": {"type": "llm-rubric", "value": "It is kind."},
}


@pytest.fixture
def lab(team):
    team.runner = {"kind": "openai", "base_url": team.server.url, "model": "small"}
    team.write(CASES, yaml.safe_dump([PLAIN]))
    team.rule(policy="evidence", experiments={"runner": team.runner})
    return team


def test_adding_a_check_that_cannot_be_graded_is_a_looser_rule(lab):
    lab.branch()
    for check in UNGRADABLE.values():
        lab.write(CASES, yaml.safe_dump([PLAIN | {"assert": [*PLAIN["assert"], check]}]))
        lab.fails_with("policy-loosened", "weakens 1 case of skills/greet: plain")


@pytest.mark.parametrize("place", ["qa/{skill}.yaml", "./qa/*.yaml", "qa/"])
def test_cases_that_a_setting_points_at_are_guarded(lab, place):
    skills = lab.load("apex.yaml").get("skills") or {}
    lab.write("qa/greet.yaml", yaml.safe_dump([PLAIN | {"id": "far", "prompt": "Far"}]))
    lab.rule(skills=skills | {"cases": {"greet": place}})
    lab.branch()
    lab.write("qa/greet.yaml", yaml.safe_dump([PLAIN]))
    lab.fails_with("policy-loosened", "far")
    lab.git("restore", "qa")
    lab.settings(skills=skills)
    lab.fails_with("policy-loosened", "far")
    lab.approve("apex.yaml")
    assert lab.errors() == []


def test_cases_that_a_plugin_keeps_elsewhere_are_guarded(lab):
    manifest = {"name": "git", "experimental": {"evals": "qa"}}
    lab.write("plugins/git/.claude-plugin/plugin.json", json.dumps(manifest, indent=1))
    lab.write("plugins/git/qa/one/case.yaml", "prompt: c\ngraders: [{type: regex, pattern: .}]")
    lab.commit()
    lab.branch()
    lab.remove("plugins/git/qa")
    lab.fails_with("policy-loosened", "one")


def with_ungradable_cases(lab):
    others = [{"id": name, "prompt": name, "assert": [check]} for name, check in UNGRADABLE.items()]
    lab.write(CASES, yaml.safe_dump([PLAIN, *others]))
    lab.write(
        "skills/greet/evals/env/case.yaml",
        "prompt: c\nenv: {EVAL_A: b}\ngraders: [{type: regex, pattern: .}]",
    )


def objection(lab, proposal):
    return " ".join(lab.apex("approve", proposal, "--dry-run", "--json").json["needs_override"])


def test_an_honest_change_needs_no_override_and_the_approver_sees_what_did_not_run(lab):
    with_ungradable_cases(lab)
    lab.commit()
    lab.branch()
    proposal = lab.file()
    result = lab.apex("experiment", "run", proposal, "--yes", "--json").json
    assert "5 cases could not run" in result["warnings"][0] and "will not count" not in str(
        result["warnings"]
    )
    shown = lab.apex("approve", proposal, "--yes").out
    assert "2 of the subject's 7 cases ran" in shown and "no judge is named: judge" in shown
    lab.promote(proposal)
    assert lab.errors() == []


def test_a_weaker_runner_or_no_judge_excuses_nothing(lab):
    with_ungradable_cases(lab)
    able = {"kind": "command", "command": ["harness"], "reports": ["tools"]}
    lab.rule(experiments={"runner": able, "judge": lab.runner}, agents={"runners": {"weak": lab.runner}})
    lab.branch()
    proposal = lab.file()
    assert lab.trial(proposal, runner="weak", rounds=5, grading="reference")["verdict"] == "fixed"
    assert "leaves out 4 of the subject's 7 cases (env, files, judge, tools)" in objection(lab, proposal)
