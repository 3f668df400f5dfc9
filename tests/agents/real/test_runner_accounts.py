"""Subscriptions, usage limits and API errors."""

import base64
import json

import pytest

from agents.real.agent_lab import KEY, KINDS, case
from agents.real.scripted_model import ApiError, Call, Shell, UsageLimit

each_agent = pytest.mark.parametrize("kind", KINDS)
_CLAIMS = json.dumps({"https://api.openai.com/auth": {"chatgpt_account_id": "account-7"}})
BOTH_ERRED = "The last 2 trials ended in an error"
TOKEN = f"made.{base64.urlsafe_b64encode(_CLAIMS.encode()).decode().rstrip('=')}.up-for-this-test"
LOGIN_FILES = {
    "claude-code": {"claudeAiOauth": {"accessToken": TOKEN}},
    "codex": {"tokens": {"access_token": TOKEN}},
    "pi": {"openai-codex": {"type": "oauth", "access": TOKEN}},
}


@each_agent
def test_a_subscription_pauses_at_its_limit_and_resumes(agent_lab, model, kind):
    (agent_lab.home / "login.json").write_text(json.dumps(LOGIN_FILES[kind]))
    provider = "openai-codex" if kind == "pi" else None
    runner = agent_lab.runner(kind, api_key_env=None, token_file="~/login.json", provider=provider, retries=4)
    model.answer = lambda it: f"Done. {TOKEN}" if len(model.requests) == 1 else UsageLimit()

    paused = agent_lab.run(runner, [case()], concurrency=1)

    assert (paused["state"], paused["done"], len(model.requests)) == ("halted", 1, 2)
    assert "paused by a usage limit" in paused["reason"] and "After 2100-01-01 00:00 UTC" in paused["remedy"]
    model.script("Done.")

    resumed = agent_lab.run(runner, [case()], concurrency=1)

    assert resumed["id"] == paused["id"] and len(model.requests) == 3
    assert agent_lab.counts(resumed) == {"A": (1, 0, 0), "B": (1, 0, 0)}
    headers = model.requests[0].headers
    assert headers["authorization"] == f"Bearer {TOKEN}" and headers["chatgpt-account-id"] == "account-7"
    assert kind != "claude-code" or "oauth" in headers["anthropic-beta"]
    assert agent_lab.files_with("up-for-this-test") == []


@each_agent
def test_an_api_error_is_an_error_and_no_failed_case(agent_lab, model, kind):
    model.script(Shell("true"), ApiError(400, f"No good, {KEY}."))

    result = agent_lab.run(agent_lab.runner(kind), [case("Go.", {"type": "not-contains", "value": "x-ray"})])

    assert result["state"] == "halted" and BOTH_ERRED in result["reason"] and "No good" in result["reason"]
    assert len({it.body["model"] for it in model.requests}) == 1 and agent_lab.files_with(KEY) == []


@each_agent
def test_an_error_that_the_agent_gets_over_is_none(agent_lab, model, kind):
    model.answer = lambda it: ApiError(500, "Internal server error") if len(model.requests) == 1 else "Done."

    result = agent_lab.run(agent_lab.runner(kind, retries=1), [case()])

    assert agent_lab.counts(result) == {"A": (1, 0, 0), "B": (1, 0, 0)} and len(model.requests) == 3


@pytest.mark.parametrize("in_background", [False, True])
def test_an_api_error_in_a_subagent_is_no_failed_case(agent_lab, model, in_background):
    task = {"description": "Help", "prompt": "Help.", "run_in_background": in_background}

    def answer(request):
        if "Describe the change." not in request.text:
            return ApiError(529, "Overloaded")
        return "I could not." if request.step else Call("Agent", task)

    model.answer = answer

    result = agent_lab.run(agent_lab.runner("claude-code"), [case()])

    assert BOTH_ERRED in result["reason"] and "Overloaded" in result["reason"]


def test_an_api_error_in_a_subagent_of_codex_is_no_failed_case(agent_lab, model):
    spawn = Call("spawn_agent", {"message": "Help.", "task_name": "help", "fork_turns": "none"})
    steps = [spawn, Call("wait_agent", {"timeout_ms": 10_000}), "I could not."]
    model.answer = lambda it: ApiError(400) if "x-openai-subagent" in it.headers else steps[min(it.step, 2)]

    result = agent_lab.run(agent_lab.runner("codex"), [case()])

    assert BOTH_ERRED in result["reason"]
