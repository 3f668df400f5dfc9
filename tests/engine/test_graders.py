import json
import re

import pytest

from apex_refinery.common.errors import ApexError
from apex_refinery.engine.cases.case import Selector
from apex_refinery.engine.errors import InfrastructureError
from apex_refinery.engine.graders.judge import Question, rulings_in
from apex_refinery.engine.graders.selection import Sample, Selection, preview

SCHEMA = {"type": "object", "required": ["a"]}
# A check, an output that passes it, and one that fails it.
DRAFT_7 = {"$schema": "https://json-schema.org/draft-07/schema#", "items": [{"type": "string"}]}
CHECKS = [
    ({"type": "equals", "value": "a"}, "a", "a "),
    ({"type": "equals", "value": {"a": 1}}, '{ "a": 1 }', '{"a": true}'),
    ({"type": "contains", "value": "b"}, "abc", "ABC"),
    ({"type": "not-icontains", "value": "b"}, "x", "ABC"),
    ({"type": "contains-any", "value": ["a", "b"]}, "b", "c"),
    ({"type": "contains-all", "value": ["a", "b"]}, "ba", "b"),
    ({"type": "icontains-any", "value": ["a", "b"]}, "B", "c"),
    ({"type": "icontains-all", "value": ["a", "b"]}, "BA", "B"),
    ({"type": "regex", "value": "a", "count": 2}, "aa", "aaa"),
    ({"type": "is-json"}, "[1]", "NaN"),
    ({"type": "json-schema", "value": SCHEMA}, '{"a": 1}', "{}"),
    ({"type": "json-schema", "value": DRAFT_7}, '["a"]', "[1]"),
    ({"type": "not-contains", "value": "x", "select": {"path": "a.0"}}, '{"a": ["y"]}', '{"a": []}'),
]


def test_each_check_can_pass_and_fail(lab):
    lab.server.answer = lambda request: CHECKS[int(request.prompt)][1 if "fix" in request.system else 2]
    run = lab.run([{"id": str(n), "prompt": str(n), "assert": [row[0]]} for n, row in enumerate(CHECKS)])
    assert [trial.status for trial in run.trials] == ["failed"] * len(CHECKS) + ["passed"] * len(CHECKS)


def test_weights_thresholds_cost_and_latency(lab):
    checks = [{"type": "latency", "threshold": 60000, "weight": 3}, {"type": "cost", "threshold": 0.00001}]
    cases = [
        {"id": "all", "prompt": "p", "assert": checks},
        {"id": "most", "prompt": "p", "assert": checks, "threshold": 0.7},
    ]
    run = lab.run(cases, runner=lab.model(prices={"small": {"input": 1, "output": 1}}))
    assert [(trial.status, trial.score) for trial in run.trials[:2]] == [("failed", 0.75), ("passed", 0.75)]


def test_a_threshold_of_zero_is_a_threshold(lab):
    run = lab.run([{"id": "a", "prompt": "p", "assert": [{"type": "equals", "value": "x"}], "threshold": 0}])
    assert (run.trials[0].status, run.trials[0].score) == ("passed", 0)


def test_a_null_is_told_from_a_missing_key():
    with pytest.raises(ApexError, match="finds null at `a`"):
        preview(Selector(path="a"), {"A": Sample('{"a": null}')})


def test_a_selector_that_finds_nothing_is_no_evidence(lab):
    lab.server.answer = lambda request: json.dumps({"new" if "fix" in request.system else "old": "fix: it"})
    verdict = lab.run(8, selector={"path": "new"}).verdict()
    assert (verdict.verdict, verdict.variants["B"].passed) == ("invalid", 8)


def test_preview():
    selector, samples = Selector("r.json", "n"), {"A": Sample("", {"r.json": b'{"n": 1}'})}
    assert preview(selector, samples) == {"A": Selection("number", "1")}
    with pytest.raises(ApexError, match="empty for B"):
        preview(selector, samples | {"B": Sample("")})
    with pytest.raises(ApexError, match="cannot be compared"):
        preview(selector, samples | {"B": Sample("", {"r.json": b'{"n": [1]}'})})


def fair_judge(request):
    """Passes a criterion if the answer holds its number or its last word."""
    answer = re.search(r"<answer-(\w+)>(.*)</answer-\1>", request.prompt, re.DOTALL)[2]
    criteria = re.findall(r'(?m)^(\d+)\. "(.*)"$', request.prompt.rpartition("Criteria:")[2])
    wanted = {int(number): "42" if "42" in text else text.split()[-1] for number, text in criteria}
    return json.dumps({"rulings": [{"criterion": n, "pass": word in answer} for n, word in wanted.items()]})


def judged(lab, judge, **options):
    subject = lab.server.answer
    lab.server.answer = lambda request: (judge if request.body["model"] == "judge" else subject)(request)
    checks = [{"type": "llm-rubric", "value": "Says fix:"}, {"type": "llm-rubric", "value": "Says it"}]
    cases = [{"prompt": f"Change {n}", "assert": checks} for n in range(8)]
    return lab.run(cases, judge=lab.model(model="judge", **options))


def test_the_judge_is_blind_and_its_spend_is_kept_apart(lab):
    run = judged(lab, fair_judge)
    assert run.verdict().verdict == "better"
    assert {tuple(check.passed for check in trial.checks) for trial in run.trials[:8]} == {(False, True)}
    assert {role: charge.tokens for role, charge in run.spend.by_role.items()} == {
        "subject": 240,
        "judge": 285,
    }
    asked = [request for request in lab.server.requests if request.body["model"] == "judge"]
    assert not any(re.search(r"\b[AB]\b|Start with|Write it", request.prompt) for request in asked)
    assert {'1. "Says it"' in request.prompt for request in asked[3:]} == {True, False}
    assert not any("Says" in str(request.body) for request in lab.server.requests if request not in asked)


@pytest.mark.parametrize("reply", ['{"rulings": [{"criterion": 1, "pass": true}]}', "Looks fine"])
def test_a_judge_that_fails_its_controls_makes_the_run_invalid_before_any_trial(lab, reply):
    run = judged(lab, lambda request: reply)
    assert (run.verdict().verdict, run.trials, run.ending.state) == ("invalid", (), "finished")


def test_the_users_own_controls_count(lab):
    run = judged(
        lab, fair_judge, controls=[{"prompt": "p", "rubric": "Says yes", "good": "yes", "bad": "eyes"}]
    )
    assert [control.name for control in run.controls if not control.held] == ["bad answer 1"]


@pytest.mark.parametrize(
    "reply", ["PASS", '{"rulings": []}', '{"rulings": [{"criterion": 1, "pass": "no"}]}']
)
def test_an_unparsable_ruling_is_an_error_and_no_failure(lab, reply):
    run = judged(lab, lambda request: fair_judge(request) if "6 times" in request.prompt else reply)
    assert (run.trials, run.ending.state) == ((), "halted") and "the judge" in run.ending.reason


def test_a_command_check_rules_by_exit_code_and_its_crash_is_no_failure(lab):
    (lab.project / "check.py").write_text(
        "import json, sys\nsys.exit(json.load(sys.stdin)['output'] != 'fix: it')"
    )
    (lab.project / "crash.py").write_text("import absent_module")
    cases = [
        {
            "id": name,
            "prompt": "p",
            "assert": [{"type": "command", "value": ["{python}", "-S", f"{name}.py"]}],
        }
        for name in ("check", "crash")
    ]
    assert [trial.status for trial in lab.run(cases).trials] == ["failed", "error", "passed", "error"]


def test_a_judges_thoughts_are_passed_over_and_rule_on_nothing():
    question = Question((), "An answer", ["It is right."])
    passes, fails = (json.dumps({"rulings": [{"criterion": 1, "pass": it}]}) for it in (True, False))
    assert not rulings_in(f"<think>It says {passes}</think>\n{fails}", question)[0].holds
    with pytest.raises(InfrastructureError):
        rulings_in(f"<think>It says </think>{passes}</think>\n{fails}", question)
