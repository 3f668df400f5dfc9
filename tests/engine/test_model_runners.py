import time
from email.utils import formatdate

import pytest

from apex_refinery.common.errors import ApexError
from apex_refinery.engine.runners.api_errors import retry_after
from apex_refinery.engine.runners.chat_apis import OpenAIRunner
from apex_refinery.engine.runners.interface import RunnerContext, Variant
from stand_in import Raw, StandIn, completion

both = pytest.mark.parametrize("kind", ["openai", "anthropic"])


def ending(request, finish_reason, stop_reason):
    body = completion(request, "Fixed").body
    for choice in body.get("choices", ()):
        choice["finish_reason"] = finish_reason
    return Raw(200, body | {"stop_reason": stop_reason})


@both
def test_a_real_directive_is_better_and_a_placebo_is_not(lab, kind):
    variants = {
        "A": Variant(),
        "B": lab.skill("---\nname: x\n---\nSay fix: first"),
        "C": lab.skill("Be good"),
    }
    runner = lab.model(kind=kind, prices={"small": {"input": 1, "output": 2}})
    verdict = lab.run(8, variants, runner=runner).verdict()
    assert (verdict.verdict, verdict.winner, verdict.comparisons["C"].verdict) == (
        "better",
        "B",
        "inconclusive",
    )
    assert verdict.variants["B"].usage["subject"].as_tuple() == (80, 40, 0.00016)
    assert {request.system for request in lab.server.requests} == {"", "Say fix: first", "Be good"}


def test_a_conversation_with_files_and_a_variants_own_model(lab):
    case = {
        "conversation": ["one", "two"],
        "files": {"a.txt": "DATA"},
        "assert": [{"type": "equals", "value": "3"}],
    }
    lab.server.answer = lambda request: str(len(request.body["messages"]))
    run = lab.run([case], {"A": Variant(), "B": Variant(model="big", settings={"temperature": 1})})
    assert [(trial.status, trial.usage["subject"].tokens) for trial in run.trials] == [("passed", 30)] * 2
    sent = {(request.body["model"], request.body.get("temperature")) for request in lab.server.requests}
    assert sent == {("small", None), ("big", 1)}
    assert "DATA" in lab.server.requests[0].prompt


@both
@pytest.mark.parametrize(
    "answer",
    [
        lambda request: Raw(429, {"error": {"message": "slow down"}}),
        lambda request: Raw(529, "overloaded"),
        lambda request: Raw(400, "too long"),
        lambda request: Raw(403, {"error": {"message": "Your input was flagged"}}),
        lambda request: Raw(200, "<html>"),
        lambda request: ending(request, "abort", "schema_enforcement_failed"),
        lambda request: ending(request, "model_length", "model_context_window_exceeded"),
        lambda request: Raw(200, {"error": "upstream"}),
        lambda request: completion(request, "Fixed", cut_off=True),
        lambda request: time.sleep(1) or "late",
    ],
)
def test_an_outage_is_never_scored_as_a_failure(lab, kind, answer):
    lab.server.answer = answer
    verdict = lab.run(runner=lab.model(kind=kind, retries=0, timeout=0.2)).verdict()
    assert (verdict.verdict, verdict.variants["A"].failed, verdict.variants["A"].errors) == ("invalid", 0, 1)


def test_retry_after_is_obeyed(lab):
    answers = [Raw(429, "", {"Retry-After": "0.3"})]
    lab.server.answer = lambda request: answers.pop() if answers else "fix: it"
    run = lab.run(concurrency=1)
    assert [trial.status for trial in run.trials] == ["passed", "passed"]
    assert lab.server.requests[1].at - lab.server.requests[0].at >= 0.3
    assert retry_after({"retry-after": formatdate(time.time() + 1000, usegmt=True)}) == pytest.approx(
        1000, abs=60
    )
    assert retry_after({"retry-after-ms": "20", "retry-after": "1"}) == 0.02


@pytest.mark.parametrize(
    "answer",
    [
        Raw(401),
        Raw(429, {"error": {"code": "insufficient_quota"}}),
        Raw(429, "", {"Retry-After": 3600}),
        Raw(307),
        Raw(422, {"error": {"type": "budget_exceeded"}}),
        Raw(400, [{"error": {"message": "No", "details": [{"reason": "API_KEY_INVALID"}]}}]),
        Raw(400, {"error": {"message": "a/b is not a valid model ID"}}),
        Raw(400, {"error": {"message": '"thinking.type.enabled" is not supported for this model.'}}),
        Raw(429, {"error": {"code": "organization_usage_limit_exceeded"}}),
        Raw(400, {"error": {"message": "You have reached your specified API usage limits."}}),
        Raw(400, {"error": {"code": "unsupported_value", "param": "temperature"}}),
        Raw(200, {"error": {"code": 402, "message": "Insufficient credits"}}),
    ],
)
def test_what_a_person_must_fix_halts_the_run_for_resuming(lab, answer):
    lab.server.answer = lambda request: answer
    run = lab.run(4, concurrency=1)
    assert (run.ending.state, run.trials, len(lab.server.requests)) == ("halted", (), 1)
    lab.server.answer = lambda request: "fix: it"
    assert len(lab.run(4).trials) == 8


def test_a_server_that_is_down_halts_the_run(lab):
    with StandIn() as gone:
        runner = lab.model(base_url=gone.url, retries=0)
    assert "Cannot reach" in lab.run(runner=runner).ending.reason


@pytest.mark.parametrize(("kind", "header"), [("openai", "authorization"), ("anthropic", "x-api-key")])
@pytest.mark.parametrize("status", [200, 400, 401])
def test_a_key_reaches_the_server_and_nothing_else(lab, kind, header, status):
    lab.environment["MY_KEY"] = "plainwordsonly"
    echo = "x" * 280 + " plainwordsonly ghp_" + "a1" * 18
    lab.server.answer = lambda request: echo if status == 200 else Raw(status, echo)
    run = lab.run(runner=lab.model(kind=kind, api_key_env="MY_KEY"))
    assert lab.server.requests[0].headers[header].endswith("plainwordsonly")
    assert "xxx" in lab.stored()
    assert "plainw" not in lab.stored() + repr(run)
    assert "ghp_a1" not in lab.stored()


def test_the_vendors_key_goes_nowhere_else_and_a_named_one_must_be_set(lab):
    with pytest.raises(ApexError, match="MY_KEY is not set"):
        lab.run(runner=lab.model(api_key_env="MY_KEY"))
    lab.environment["OPENAI_API_KEY"] = "for-the-vendor"
    lab.run()
    assert "authorization" not in lab.server.requests[0].headers


def test_cached_tokens_count_and_missing_usage_is_not_zero(lab):
    usage = {
        "input_tokens": 1,
        "cache_read_input_tokens": 20,
        "cache_creation_input_tokens": None,
        "output_tokens": 3,
    }
    body = {"content": [{"type": "thinking"}, {"type": "text", "text": "fix: it"}]}
    lab.server.answer = lambda request: Raw(200, body | ({"usage": usage} if "fix" in request.system else {}))
    a, b = lab.run(runner=lab.model(kind="anthropic")).trials
    assert (a.usage["subject"].tokens, b.usage["subject"].tokens, b.output) == (None, 24, "fix: it")


def test_a_cut_off_reply_is_graded_only_when_asked(lab):
    lab.server.answer = lambda request: completion(request, "fix: i", cut_off=True)
    summary = lab.run(runner=lab.model(on_truncation="grade")).verdict().variants["A"]
    assert (summary.passed, summary.truncated) == (1, 1)


@pytest.mark.parametrize(
    "answer",
    [
        Raw(400, "", {"x-should-retry": "true"}),
        Raw(200, {"error": {"code": 502, "message": "The provider is down"}}),
        Raw(503, "", {"Retry-After": "0"}),
        Raw(503, "", {"Retry-After": "inf"}),
    ],
)
def test_what_may_pass_is_retried_after_a_pause(lab, answer):
    answers = [answer]
    lab.server.answer = lambda request: answers.pop() if answers else "fix: it"
    assert [trial.status for trial in lab.run(concurrency=1).trials] == ["passed", "passed"]
    assert lab.server.requests[1].at - lab.server.requests[0].at >= 0.12


def test_reasoning_that_shows_only_in_the_total_is_counted_as_output(lab):
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115}
    lab.server.answer = lambda request: Raw(200, completion(request, "fix: it").body | {"usage": usage})
    assert lab.run().trials[0].usage["subject"].as_tuple()[:2] == (10, 105)


@pytest.mark.parametrize(
    ("host", "field"),
    [
        ("api.openai.com", "max_completion_tokens"),
        ("eu.api.openai.com", "max_completion_tokens"),
        ("mine.openai.azure.com", "max_completion_tokens"),
        ("localhost", "max_tokens"),
    ],
)
def test_the_limit_goes_by_the_name_that_the_host_takes(lab, host, field):
    runner = OpenAIRunner(lab.model(base_url=f"https://{host}/v1"), RunnerContext(lab.project, {}, None))
    assert runner.body("", [], {"max_tokens": 9}) == {field: 9, "messages": []}


@both
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_skill_with_a_byte_order_mark_reaches_the_model_as_its_text(lab, kind, encoding):
    texts = {"SKILL.md": "---\nname: x\n---\nSay fix: first, 世界", "notes.md": "Café"}
    files = {name: f"\ufeff{text}".encode(encoding) for name, text in texts.items()}
    lab.run(
        1, {"A": Variant(), "B": Variant(files, "SKILL.md")}, runner=lab.model(kind=kind, include="**/*.md")
    )
    expected = "Say fix: first, 世界\n\n<file name='notes.md'>\nCafé\n</file>"
    assert {request.system for request in lab.server.requests} == {"", expected}


@pytest.mark.parametrize(
    "data", [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "Hi".encode("utf-16-le"), "Hi".encode("utf-32")]
)
@pytest.mark.parametrize("label", ["A", "B"])
def test_instructions_that_are_not_text_are_refused_before_any_request(lab, label, data):
    variants = {"A": lab.skill("x"), "B": lab.skill("y")} | {label: Variant({"SKILL.md": data}, "SKILL.md")}
    with pytest.raises(ApexError, match=r"SKILL\.md cannot be given to a model"):
        lab.run(1, variants)
    assert lab.server.requests == [] and not lab.folder.exists()


def test_a_stray_byte_in_the_instructions_is_warned_of(lab):
    plan = lab.prepare(1, {"A": lab.skill("Café"), "B": Variant({"SKILL.md": b"Caf\xe9"}, "SKILL.md")})
    assert [it for it in plan.warnings if "UTF-8" in it] == [
        "The instructions of B hold characters that cannot be decoded. Save them as UTF-8."
    ]


def test_a_variants_bad_setting_is_not_blamed_on_the_runner(lab):
    with pytest.raises(ApexError, match=r"^variants\.settings\.stream: "):
        lab.prepare(1, {"A": Variant(), "B": Variant(settings={"stream": True})})
