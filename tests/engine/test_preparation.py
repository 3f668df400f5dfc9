import pytest

from apex_refinery.common import yaml_io
from apex_refinery.common.errors import ApexError
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.spec import parse_spec

SMALL = """\
subject: commit-message
runner: {kind: openai, base_url: "http://127.0.0.1:8181/v1", model: small}
cases: cases.yaml
concurrency: 16
"""


def parse(text):
    return parse_spec(yaml_io.load(text), other_keys=("subject", "cases"), path="x.yaml", text=text)


def test_a_small_file_gets_safe_defaults():
    spec = parse(SMALL + "guardrails: {max_token_increase: 20%}")
    assert (spec.rounds, spec.side_effects.mode, spec.guardrails.max_token_increase) == (5, "blocked", 0.2)


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("round: 5", "Did you mean `rounds`"),
        ("rounds: 7", "rounds_reason"),
        ("rounds: true", "a number"),
        ("budget: {max_trial: 5}", "max_trials"),
        ("guardrails: {max_token_increase: 20}", "20%"),
        ("selector: {path: a..b}", "empty"),
        ("side_effects: isolated", "allow"),
        ("judge: {kind: openai, api_key: hunter22}", "credential"),
        ("judge: {kind: command, command: [run, --password, hunter22]}", "credential"),
        ("judge: {kind: openai, base_url: 'https://me:hunter22@example.com'}", "credential"),
    ],
)
def test_errors_give_the_line_and_a_remedy(line, says):
    with pytest.raises(ApexError, match=r"x\.yaml:5") as caught:
        parse(SMALL + line)
    assert says in caught.value.message + caught.value.remedy
    assert "hunter22" not in caught.value.message


@pytest.mark.parametrize(
    ("cases", "spec", "says"),
    [
        (0, {}, "no cases"),
        (
            [{"id": "t", "prompt": "p", "should_trigger": True}],
            {},
            "t: this runner cannot measure `skill-used`",
        ),
        ([{"prompt": "p"}], {}, "could never fail"),
        ([{"prompt": "p", "assert": [{"type": "llm-rubric", "value": "x"}]}], {}, "without a judge"),
        ([{"prompt": "p", "assert": [{"type": "file-exists", "value": "x"}]}], {}, "`file-exists`"),
        (1, {"budget": {"max_cost": 1}}, "cannot be enforced"),
        (1, {"objective": "cost"}, "unknown"),
        (1, {"target_cases": ["c0"]}, "no regression case"),
        (1, {"runner": {"kind": "opnai"}}, "runner.kind"),
        (1, {"runner": {"kind": "openai", "model": "m", "deterministic": True}}, "runner.deterministic"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(lab, cases, spec, says):
    with pytest.raises(ApexError, match=says):
        lab.prepare(cases, **spec)


def test_a_variant_may_add_no_credential(lab):
    with pytest.raises(ApexError, match="B holds a credential"):
        lab.prepare(1, {"A": lab.skill("x"), "B": lab.skill("Use ghp_" + "a1" * 18)})


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_credential_is_found_in_utf_16(lab, encoding):
    def skill(text):
        return Variant({"SKILL.md": f"\ufeff{text}".encode(encoding)}, "SKILL.md")

    token, key = "ghp_" + "a1" * 18, "shaped-like-no-known-key"
    with pytest.raises(ApexError, match="B holds a credential"):
        lab.prepare(1, {"A": skill("x"), "B": skill(f"Use {token}")})
    # An example that the baseline has too is not added by the variant.
    lab.prepare(1, {"A": skill(f"Such as {token}"), "B": skill(f"For example {token}")})
    lab.environment["OWN_KEY"] = key
    with pytest.raises(ApexError, match="B holds a credential"):
        lab.prepare(1, {"A": skill("x"), "B": skill(key)}, runner=lab.model(api_key_env="OWN_KEY"))


def test_a_prompt_that_embeds_the_live_skill_is_refused(lab):
    text = "Write a commit message of one line, in the imperative."
    cases = [{"prompt": f"{text} Go.", "assert": [{"type": "is-json"}]}]
    with pytest.raises(ApexError, match="shadow"):
        lab.prepare(cases, {"A": lab.skill(text), "B": lab.skill("x")})


def test_a_plan_spends_nothing_and_warns(lab):
    cases = [{"prompt": "p", "assert": [{"type": "llm-rubric", "value": "x"}]}]
    variants = {"A": lab.skill("x"), "B": lab.skill("x", {"notes.md": "unread"})}
    plan = lab.prepare(cases, variants, judge=lab.model(), rounds=5, budget={"max_trials": 3})
    assert {role: each.calls for role, each in plan.projection.items()} == {"subject": 10, "judge": 13}
    for words in ("cannot tell B", "same model", "`max_trials` is 3"):
        assert any(words in warning for warning in plan.warnings)
    assert "at least 6 cases" in plan.power.obstacle
    assert lab.server.requests == []


def test_metrics_only_grades_nothing(lab):
    run = lab.run(8, grading="metrics")
    assert {(trial.status, trial.score) for trial in run.trials} == {("ungraded", None)}
    assert (run.verdict().verdict, run.verdict().claims_quality) == ("inconclusive", False)
