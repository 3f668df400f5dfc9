import uuid

import pytest

from apex_refinery.engine import run as engine
from apex_refinery.engine.runners.api_errors import retry_after
from stand_in import Raw, completion


def refusal(request):
    return Raw(400, {"error": {"message": f"Kontingent erschöpft (request req_1{uuid.uuid4().hex})"}})


@pytest.mark.parametrize("successes", [0, 6])
def test_five_identical_errors_halt_the_run_and_none_is_kept(lab, successes):
    lab.server.answer = lambda request: (
        "fix: it" if len(lab.server.requests) <= successes else refusal(request)
    )
    run = lab.run(10, concurrency=1)
    assert (run.ending.state, len(run.trials), len(lab.server.requests)) == (
        "halted",
        successes,
        successes + 5,
    )
    assert "Kontingent" in run.ending.reason
    assert len(lab.run(10).trials) == successes
    lab.server.answer = lambda request: "fix: it"
    assert [trial.status for trial in lab.run(10).trials] == ["passed"] * 20


def test_errors_between_successes_are_kept(lab):
    lab.server.answer = lambda request: "fix: it" if len(lab.server.requests) % 5 == 0 else refusal(request)
    run = lab.run(6, concurrency=1)
    assert (run.ending.state, sum(trial.status == "error" for trial in run.trials)) == ("finished", 10)


def test_cases_that_always_err_cannot_halt_a_run_for_good(lab):
    lab.server.answer = lambda request: refusal(request) if request.prompt[-1] in "012" else "fix: it"
    assert lab.run(8, concurrency=1).ending.state == "halted"
    run = lab.run(8, concurrency=1)
    assert (run.ending.state, sum(trial.status == "error" for trial in run.trials)) == ("finished", 6)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ('{"retryDelay": "34s"}', 34),
        ("Please try again in 1m2.5s.", 62.5),
        ("Please try again in 20ms.", 0.02),
        ("Please retry after 6 seconds.", 6),
        ("Try again in a while.", None),
    ],
)
def test_a_delay_is_read_from_the_body(text, seconds):
    assert retry_after({}, text) == seconds


def test_a_delay_in_the_body_is_obeyed(lab):
    answers = [Raw(503, [{"error": {"details": [{"retryDelay": "0.5s"}]}}])]
    lab.server.answer = lambda request: answers.pop() if answers else "fix: it"
    lab.run(concurrency=1)
    assert lab.server.requests[1].at - lab.server.requests[0].at >= 0.5


def reasons_at_length(request):
    if (limit := request.body["max_tokens"]) < 20_000:
        return completion(request, "", cut_off=True, tokens=(10, limit))
    return completion(request, "fix: it", tokens=(10, 20_000))


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_a_reasoning_model_gets_the_room_that_it_needs(lab, kind):
    lab.server.answer = reasons_at_length
    run = lab.run(runner=lab.model(kind=kind), concurrency=1)
    assert [trial.status for trial in run.trials] == ["passed"] * 2
    assert [it.body["max_tokens"] for it in lab.server.requests] == [4096, 32_000, 32_000]
    assert run.spend.total.tokens == run.verdict().usage["subject"].tokens == 44_126


def test_a_limit_that_the_user_set_is_kept(lab):
    lab.server.answer = reasons_at_length
    run = lab.run(8, runner=lab.model(max_tokens=100), concurrency=1)
    assert "raise `max_tokens`" in run.ending.reason and len(lab.server.requests) == 5


def test_a_run_that_passes_its_budget_says_so(lab):
    lab.server.answer = reasons_at_length
    run = lab.run(budget={"max_tokens": 5000}, concurrency=1)
    assert (
        run.ending.state == "out_of_budget" and "to 24,116, past its max_tokens of 5,000" in run.ending.reason
    )


@pytest.mark.parametrize("option", [{"auth_token_env": "MINE"}, {"api_key_env": "ANTHROPIC_AUTH_TOKEN"}])
def test_a_bearer_token_is_sent_as_one(lab, option):
    lab.environment[next(iter(option.values()))] = "plainwordsonly"
    lab.run(runner=lab.model(kind="anthropic", **option))
    headers = lab.server.requests[0].headers
    assert headers["authorization"] == "Bearer plainwordsonly" and "x-api-key" not in headers


def test_a_run_whose_last_trials_always_err_can_end_but_not_in_an_outage(lab):
    lab.server.answer = lambda request: "fix: it" if len(lab.server.requests) <= 4 else refusal(request)
    assert [lab.run(5, concurrency=1).ending.state for _ in range(2)] == ["halted"] * 2
    working = {it.prompt for it in lab.server.requests[:4]}
    lab.server.answer = lambda request: "fix: it" if request.prompt in working else refusal(request)
    run = lab.run(5, concurrency=1)
    assert (run.ending.state, sum(trial.status == "error" for trial in run.trials)) == ("finished", 6)


@pytest.mark.parametrize("successes", [0, 2])
def test_fewer_than_five_errors_do_not_spoil_a_result_that_will_be_filed(lab, successes):
    experiment = lab.prepare(2, concurrency=1).replace(will_be_filed=True)
    lab.server.answer = lambda request: (
        "fix: it" if len(lab.server.requests) <= successes else refusal(request)
    )
    run = engine.run(experiment, lab.folder)
    assert (run.ending.state, len(run.trials)) == ("halted", successes) and "Kontingent" in run.ending.reason
    lab.server.answer = lambda request: "fix: it"
    assert [trial.status for trial in engine.run(experiment, lab.folder).trials] == ["passed"] * 4


def test_a_last_case_that_always_errs_is_stored_without_a_halt(lab):
    asked = lab.server.requests
    lab.server.answer = lambda request: "fix: it" if request.prompt == asked[0].prompt else refusal(request)
    run = engine.run(lab.prepare(2, concurrency=1).replace(will_be_filed=True), lab.folder)
    assert (run.ending.state, len(run.trials), len(lab.server.requests)) == ("finished", 4, 5)
