import asyncio
import gzip
import json

import aiohttp
import pytest

from apex_refinery.agents.runner.gateway import Gateway
from apex_refinery.agents.runner.hosted_tools import reaches_the_web, read_call
from apex_refinery.agents.runner.meter import TrialMeter
from apex_refinery.agents.runner.options import Login
from apex_refinery.engine.runners.prices import Price, PriceList
from apex_refinery.engine.scheduler.budget import NOTHING_SPENT, Budget, BudgetLedger
from apex_refinery.engine.scheduler.meter import ReservationMeter
from apex_refinery.engine.trial import NOT_REPORTED, Usage
from stand_in import Raw, StandIn

SECRET = "the-operators-own-secret"
BODY = {"messages": [{"role": "user", "content": "Hi"}]}


def call(gateway, *paths, key=None, body=BODY):
    """The status and text of each call, made as an agent would."""

    async def calls():
        answers = []
        async with gateway.serving(False) as address, aiohttp.ClientSession() as session:
            for path in paths:
                url, headers = (
                    f"http://127.0.0.1:{address.port}{path}",
                    {"x-api-key": key or gateway.placeholder},
                )
                async with session.post(url, json=body, headers=headers) as answer:
                    answers.append((answer.status, await answer.text()))
        return answers

    return asyncio.run(calls())


def gateway_to(server, secret=SECRET, *, budget=None, ceiling=NOT_REPORTED, is_bearer=False, is_live=False):
    login = Login(server.url.removesuffix("/v1"), secret, variable="MY_KEY", is_bearer=is_bearer)
    prices = PriceList(server.url, {"small": Price(1000, 2000, 100, 1250)})
    return Gateway(login, TrialMeter(prices, "small", budget, ceiling), is_live=is_live)


@pytest.mark.parametrize("secret", [SECRET, ""])
def test_the_secret_takes_the_place_of_the_stand_in(secret):
    with StandIn() as server:
        [(status, text)] = call(gateway_to(server, secret), "/v1/messages?beta=true")
    assert status == 200 and "Fixed it" in text
    [request] = server.requests
    assert (request.path, request.body, request.headers.get("x-api-key", "")) == (
        "/v1/messages?beta=true",
        BODY,
        secret,
    )


def test_only_the_trials_own_calls_of_the_model_pass():
    with StandIn() as server:
        assert call(gateway_to(server), "/v1/files")[0][0] == 404
        assert call(gateway_to(server), "/v1/messages", key="another")[0][0] == 401
    assert server.requests == []


def test_an_error_does_not_carry_the_secret_back():
    with StandIn(lambda _: Raw(400, f"{SECRET} is odd")) as server:
        assert call(gateway_to(server), "/v1/messages") == [(400, "[REDACTED:key] is odd")]


@pytest.mark.parametrize(
    "answer, said, is_final",
    [
        (Raw(401, "Expired"), "Put a valid key in MY_KEY", True),
        (Raw(400, "Your credit balance is too low"), "Add credit", True),
        (
            Raw(429, {"error": {"type": "usage_limit_reached", "resets_at": 86400}}),
            "After 1970-01-02 00:00",
            True,
        ),
        (Raw(429, "", {"anthropic-ratelimit-unified-status": "rejected"}), "paused by a usage limit", True),
        (Raw(429, "", {"Retry-After": 3600}), "paused by a rate limit", True),
        (Raw(429, "", {"Retry-After": "1e30"}), "paused by a rate limit", True),
        (Raw(400, "You have reached your specified API usage limits."), "raise its limit", True),
        (Raw(422, {"error": {"type": "budget_exceeded"}}), "raise its limit", True),
        (Raw(429, {"error": {"details": [{"retryDelay": "900s"}]}}), "paused by a rate limit", True),
        (Raw(429, "Slow down"), "Once it is lifted", False),
        (Raw(404, "No such model"), "Check `base_url` and `model`", False),
        (Raw(307, "", {"Location": "/elsewhere"}), "Check `base_url`", True),
    ],
)
def test_a_refusal_says_what_to_do_and_a_final_one_ends_the_calls(answer, said, is_final):
    with StandIn(lambda _: answer) as server:
        gateway = gateway_to(server)
        statuses = [status for status, _ in call(gateway, "/v1/messages", "/v1/messages")]
    assert said in f"{gateway.refused.halt.message} {gateway.refused.halt.remedy}"
    assert (statuses, len(server.requests)) == (([400] * 2, 1) if is_final else ([answer.status] * 2, 2))


def test_a_rate_limit_that_passes_is_forgotten():
    with StandIn(lambda _: Raw(429) if len(server.requests) == 1 else "Fine") as server:
        gateway = gateway_to(server)
        call(gateway, "/v1/messages", "/v1/messages")
    assert (gateway.refused, gateway.turns) == (None, 1)


def test_a_server_that_is_gone_halts_the_run():
    with StandIn() as server:
        gateway = gateway_to(server)
    assert call(gateway, "/v1/messages")[0][0] == 502
    assert gateway.refused.halt.message.startswith("Cannot reach")


def saying(block):
    return {"messages": [*BODY["messages"], {"role": "user", "content": [block]}, *BODY["messages"]]}


@pytest.mark.parametrize(
    "more",
    [
        {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]},
        {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]},
        {"mcp_servers": [{"name": "other"}]},
        {"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]},
        saying({"type": "image", "source": {"type": "url", "url": "http://127.0.0.1:1/a.png"}}),
    ],
)
def test_the_server_reaches_the_web_only_for_a_live_trial(more):
    with StandIn(lambda _: Raw(200, "{}")) as server:
        [(status, text)] = call(gateway_to(server), "/v1/messages", body=BODY | more)
        assert (status, server.requests) == (400, []) and "Only live side effects" in text
        live = gateway_to(server, is_live=True)
        assert call(live, "/v1/messages", body=BODY | more)[0][0] == 200


def test_an_agents_own_tools_and_images_are_not_hosted_ones():
    own = saying({"type": "tool_use", "name": "WebFetch", "input": {"url": "http://127.0.0.1:1"}})
    own |= {"tools": [{"name": "mcp__a__b"}], "input": [{"image_url": "data:image/png;base64,"}]}
    assert not reaches_the_web(read_call(gzip.compress(json.dumps(own).encode()), "gzip"))
    assert reaches_the_web(read_call(b"packed in another way", "zstd"))


def test_a_bearer_token_replaces_the_key_header():
    with StandIn() as server:
        call(gateway_to(server, is_bearer=True), "/v1/messages")
    headers = server.requests[0].headers
    assert headers["authorization"] == f"Bearer {SECRET}" and "x-api-key" not in headers


def events(*documents):
    return "".join(f"event: x\r\ndata: {json.dumps(it)}\r\n\r\n" for it in documents) + "data: [DONE]\n\n"


START = {
    "type": "message_start",
    "message": {"usage": {"input_tokens": 20, "cache_read_input_tokens": 80, "output_tokens": 1}},
}
RESPONSES = {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 80}, "output_tokens": 10}
CHAT = {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 80}, "completion_tokens": 10}


@pytest.mark.parametrize(
    "body",
    [
        events(START, {"type": "message_delta", "usage": {"input_tokens": None, "output_tokens": 10}}),
        events({"response": {"usage": None}}, {"delta": '"usage"'}, {"response": {"usage": RESPONSES}}),
        events({"usage": None}, {"usage": CHAT | {"completion_tokens": 4}}, {"usage": CHAT}),
        json.dumps({"usage": CHAT}, indent=2),
    ],
)
def test_each_kind_of_reply_is_metered_once_with_its_cached_input(body):
    with StandIn(lambda _: Raw(200, body)) as server:
        gateway = gateway_to(server)
        call(gateway, "/v1/messages", "/v1/messages/count_tokens")
    assert (gateway.meter.used, gateway.meter.has_gaps) == (Usage(100, 10, 0.048), False)


def metered(**budget):
    ledger = BudgetLedger(Budget(**budget), lambda entry: None, NOTHING_SPENT, NOTHING_SPENT)
    return ledger, ReservationMeter(ledger, asyncio.run(ledger.reserve("subject", NOT_REPORTED)))


def test_calls_are_refused_once_the_budget_is_gone():
    ledger, budget = metered(max_cost=0.05)
    with StandIn() as server:
        gateway = gateway_to(server, budget=budget)
        statuses = [status for status, _ in call(gateway, *["/v1/messages"] * 5)]
    assert (statuses, len(server.requests), str(gateway.meter.stop)) == ([200] * 3 + [400] * 2, 3, "max_cost")
    assert ledger.overspend() == "The calls in flight took the run to 0.06, past its max_cost of 0.05."


@pytest.mark.parametrize("body", ["{}", events(START)])
def test_a_call_that_reports_no_use_is_not_free(body):
    ledger, budget = metered(max_tokens=10)
    with StandIn(lambda _: Raw(200, body)) as server:
        call(gateway_to(server, budget=budget), "/v1/messages", "/v1/messages")
    assert len(server.requests) == 1 and budget.has_gaps and ledger.spend().total.cost > 0


def test_a_trial_ends_at_its_own_ceiling():
    with StandIn() as server:
        gateway = gateway_to(server, ceiling=Usage(20, 0))
        call(gateway, *["/v1/messages"] * 3)
    assert (len(server.requests), gateway.meter.limit_reached) == (2, "max_tokens_per_trial")
