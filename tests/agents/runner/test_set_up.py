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
        (agent(neighbours="all"), "expected true or false"),
    ],
)
def test_a_bad_set_up_is_refused(lab, runner, said):
    (lab.project / "login.json").write_text('{"OPENAI_API_KEY": "not-to-be-shown"}')
    message = refusal(lab.run, runner=runner)
    assert said in message and "not-to-be-shown" not in message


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
