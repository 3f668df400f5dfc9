"""What an agent runner refuses, with no agent installed."""

import sys

import pytest

from apex_refinery.common.errors import ApexError
from apex_refinery.engine.preparation import ExperimentContext, prepare
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.spec import parse_spec


def agent(kind="claude-code", **options):
    """Python stands where the program would, and knows none of an agent's flags."""
    return {"kind": kind, "model": "small", "program": sys.executable, **options}


def refusal(attempt, *arguments, **spec):
    with pytest.raises(ApexError) as refused:
        attempt(*arguments, **spec)
    return f"{refused.value.message} {refused.value.remedy}"


@pytest.mark.parametrize(
    "kind, package", [("claude-code", "@anthropic-ai/"), ("codex", "@openai/"), ("pi", "@earendil")]
)
def test_a_missing_agent_says_how_to_install_it(lab, kind, package):
    lab.environment["PATH"] = str(lab.home)
    said = refusal(lab.prepare, runner={"kind": kind, "model": "small"})
    assert "is not installed" in said and f"npm install --global {package}" in said


@pytest.mark.parametrize(
    "runner, said",
    [
        (
            agent(),
            "ANTHROPIC_API_KEY is not set. Set it, then run again. With a subscription, `claude setup-token`",
        ),
        (agent(token_env="MY_TOKEN"), "MY_TOKEN is not set"),
        (agent(token_env="A", api_key_env="B"), "api_key_env and token_env exclude each other"),
        (agent(token_file="absent.json"), "absent.json cannot be read"),
        (agent("codex", token_file="login.json"), "login.json holds no token"),
        (agent("pi", token_env="MY_TOKEN"), "takes no subscription's token"),
        (agent("pi", provider="compatible"), "base_url: it is missing"),
        (agent("codex", allowed_tools=["Bash"]), "allowed_tools: this key is unknown"),
        (agent(settings={"temperature": 0}), "temperature: this key is unknown"),
        (agent(env={"CLAUDE_CODE_USE_VERTEX": 1}), "cannot log in through Google Vertex AI"),
        (agent(neighbours="all"), "expected true or false"),
    ],
)
def test_a_bad_set_up_is_refused(lab, runner, said):
    (lab.project / "login.json").write_text('{"OPENAI_API_KEY": "not-to-be-shown"}')
    message = refusal(lab.run, runner=runner)
    assert said in message and "not-to-be-shown" not in message


@pytest.mark.parametrize(
    "variable, said",
    [
        ("CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock"),
        ("CLAUDE_CODE_USE_FOUNDRY", "Microsoft Foundry"),
        ("ANTHROPIC_AUTH_TOKEN", "`auth_token_env: ANTHROPIC_AUTH_TOKEN`"),
    ],
)
def test_another_login_in_the_environment_is_named(lab, variable, said):
    lab.environment[variable] = "1"
    assert said in refusal(lab.run, runner=agent())


def test_max_cost_needs_a_price_and_warns_where_a_ceiling_stands_in(lab):
    budget = {"max_cost": 1}
    assert (
        not lab.prepare(runner=agent("codex", model="gpt-5"), budget=budget)
        .projection["subject"]
        .ceiling.cost
    )
    assert "Give `prices`" in refusal(lab.prepare, runner=agent("codex"), budget=budget)
    plan = lab.prepare(runner=agent("codex", max_cost_per_trial=0.1), budget=budget)
    assert any("whatever it really costs" in warning for warning in plan.warnings)


def test_an_agent_that_cannot_start_halts_the_run(lab):
    run = lab.run(runner=agent(base_url=lab.server.url))
    assert (run.ending.state, len(run.trials)) == ("halted", 0) and "did not start" in run.ending.reason


@pytest.mark.parametrize(
    "kind, limits, said",
    [
        ("codex", {"allowed_tools": ["Read"]}, "does not support `allowed_tools`"),
        ("pi", {"max_turns": "few"}, "max_turns: expected a number"),
    ],
)
def test_a_limit_that_cannot_be_kept_is_refused(lab, kind, limits, said):
    cases = [case.replace(agent=limits) for case in lab.cases(1)]
    variants, context = {"A": lab.skill("One"), "B": lab.skill("Two")}, ExperimentContext(lab.project)
    assert said in refusal(prepare, parse_spec({"runner": agent(kind)}), variants, cases, context)


def test_a_single_file_is_never_picked_so_it_has_no_trigger_cases(lab):
    variants = {
        name: Variant({"reviewer.md": name.encode()}, "reviewer.md", skill="reviewer") for name in "AB"
    }
    cases = [{"prompt": "Review it.", "should_trigger": True}]
    assert "cannot measure `skill-used`" in refusal(lab.prepare, cases, variants, runner=agent())
