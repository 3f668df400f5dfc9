"""The HTTP back end, against a server on loopback."""

import asyncio
import json

import pytest

from apex_refinery.common import limits
from apex_refinery.widgets.backends.http import Transport
from apex_refinery.widgets.backends.streams import reply_in
from apex_refinery.widgets.widget import NoReply, OutcomeUnknown
from loopback import Handler, Loopback
from widget_helper import PROMPT
from widget_service import TOKEN


def test_a_site_sees_its_own_widgets_and_the_system_wide_ones(served):
    listed = served.widget("list", at=("--env", "prod", "--site", "shop"))["widgets"]
    assert [(it["id"], it["owner"]) for it in listed] == [("help", "shop"), ("faq", "system-wide")]
    shown = served.widget("show", at=("--site", "shop", "--id", "help | desk"))
    assert (shown["id"], shown["config"]["instructions"], shown["state"]) == ("help", PROMPT, "ungoverned")
    assert "The ids there are: help, faq." in served.refused("widget", "show", "--site", "shop", "--id", "x")
    assert "Use one of: prod" in served.refused("widget", "list", "--site", "shop", "--env", "dev")


def test_play_joins_a_stream_and_the_model_can_be_overridden(served):
    assert served.play(body="héllo 世界\n")["reply"] == "own-model heard héllo 世界\n"
    assert served.play("--model", "other")["reply"] == "other heard Hi"
    assert served.store.calls("POST")[-1]["body"] == {
        "conversation": [{"role": "user", "body": "Hi"}],
        "model": "other",
    }
    silent = served.play("--model", "mute", code=2)
    assert "no content" in silent["error"] and "--model" in silent["remedy"]


def test_a_stream_that_breaks_off_is_no_reply(served):
    served.service.stream = 'data: {"delta": "Half"}\n\n'
    served.store.set(drops=True)
    assert "broke off" in served.play(code=2)["error"]


@pytest.mark.parametrize(
    ("conversation", "said"),
    [
        ("[]", "does not end on a user's turn"),
        (
            '[{"role": "user", "body": "a"}, {"role": "assistant", "body": "b"}]',
            "does not end on a user's turn",
        ),
        ('[{"role": "user", "content": "a"}]', "[0].body: it is missing"),
        ('{"role": "user"}', "expected a list"),
        ("[{", "invalid JSON"),
    ],
)
def test_a_bad_conversation_is_explained(repo, conversation, said):
    assert said in repo.refused(
        "widget", "play", "--site", "s", "--id", "i", "--conversation", "-", stdin=conversation
    )


def test_the_token_is_in_no_error_and_follows_no_redirect(served, monkeypatch):
    served.store.set(fails="GET", status=307)
    said = served.widget("show", code=2)
    assert "HTTP 307" in said["error"] and TOKEN not in json.dumps(said)
    assert len(served.store.calls("GET")) == 1
    monkeypatch.setenv("WIDGET_TOKEN", "plainly-wrong")
    said = served.widget("show", code=2)
    assert "HTTP 401" in said["error"] and "plainly-wrong" not in json.dumps(said)
    monkeypatch.delenv("WIDGET_TOKEN")
    assert "WIDGET_TOKEN is not set" in served.widget("show", code=2)["error"]
    served.environment(token="written-down")
    assert "a credential may not be written here" in served.widget("show", code=2)["error"]


def test_routes_can_be_set_and_their_fields_are_quoted(served):
    served.environment(routes={"list": "/v2/{site}/all?env={env}"})
    served.widget("list", at=("--site", "a b/c?d"))
    assert served.store.calls("GET")[0]["path"] == "/api/v2/a%20b%2Fc%3Fd/all?env=prod"
    assert "cannot be used" in served.widget("list", at=("--site", ".."), code=2)["error"]


def test_a_patch_of_a_system_wide_widget_goes_to_its_owner(served):
    served.patch("New.", at=("--site", "shop", "--id", "FAQ"))
    (sent,) = served.store.calls("PATCH")
    assert sent["path"] == "/api/sites/system-wide/widgets/st-faq"
    assert sent["body"] == {"config": {"instructions": "New."}}
    assert served.widget("show", at=("--site", "blog", "--id", "faq"))["state"] == "accepted"


def test_a_service_that_replaces_the_config_loses_nothing(served):
    before = served.store.config()
    served.store.set(replaces=True)
    assert "patch_sends: config" in served.patch("New.", code=2)["remedy"]
    assert served.store.config() == before
    served.environment(patch_sends="config")
    served.patch("New.")
    assert served.store.config() == before | {"instructions": "New."}


@pytest.mark.parametrize(
    ("media_type", "body", "reply"),
    [
        (
            "text/event-stream",
            '\ufeffdata:a\r\ndata: b\r\n\r\n: note\rdata:  42\r\rdata: "q"\n\n',
            'a\nb 42"q"',
        ),
        ("text/event-stream", 'data: {"choices": [{"delta": {"content": "a"}}]}\n\ndata: [DONE]', "a"),
        (
            "text/event-stream",
            'event: content_block_delta\ndata: {"delta": {"text": "a"}}\n\nevent: ping\ndata: 1\n\n',
            "a",
        ),
        ("text/event-stream", 'data: {"type": "reasoning-delta", "delta": "hm"}\n\ndata: "a"\n\n', "a"),
        ("text/event-stream", 'data: {"text": "a"}\n\nevent: done\ndata: {"text": "a"}\n\n', "a"),
        ("application/x-ndjson", '{"message": {"content": "a"}}\n{"message": {"content": "b"}}\n', "ab"),
        ("application/json", '{"role": "assistant", "body": "a"}', "a"),
        ("application/x-ndjson", '{"delta": "a"}\n{"delta": "b"}\n{"done": true, "reply": "ab"}', "ab"),
        ("application/x-ndjson", '{"delta": "a"}\n{"done": true, "delta": "b"}', "ab"),
        ("text/event-stream", 'data: {"role": "user", "body": "q"}\n\ndata: {"body": "a"}\n\n', "a"),
        ("text/event-stream", 'data: {"choices": [{"text": "a", "finish_reason": "stop"}]}\n\n', "a"),
        ("text/plain", "a\n", "a\n"),
    ],
)
def test_the_forms_of_a_reply(media_type, body, reply):
    assert reply_in(media_type, body) == reply


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ('data: a\n\nevent: error\ndata: {"message": "overloaded"}\n\n', "overloaded"),
        ("data: a\n\ndata: b", "middle"),
        ('data: {"choices": [{"delta": {"content": "Half a"}}]}\n\n', "broke off"),
    ],
)
def test_half_a_reply_is_not_passed_off_as_whole(body, said):
    with pytest.raises(NoReply, match=said):
        reply_in("text/event-stream", body)


class _Unreliable(Handler):
    def do_PUT(self):
        self.server.owner.requests += 1
        self.close_connection = True

    def do_GET(self):
        """A stream that stays open until the client hangs up."""
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(b"data: a\n\n" + b"data: [DONE]\n\n" * (self.path == "/done"))
        self.rfile.read()


@pytest.fixture
def unreliable():
    with Loopback(_Unreliable) as server:
        server.requests = 0
        server.send = lambda method, path, timeout=30: Transport(None, "Authorization", timeout).send(
            method, f"http://127.0.0.1:{server.port}{path}", None, {}
        )
        yield server


def test_a_write_whose_connection_drops_is_not_sent_again(unreliable):
    with pytest.raises(OutcomeUnknown, match="broke off"):
        unreliable.send("PUT", "/")
    assert unreliable.requests == 1


def test_a_stream_that_stays_open_ends_at_its_last_event_or_the_deadline(unreliable):
    assert unreliable.send("GET", "/done").text == "data: a\n\ndata: [DONE]\n\n"
    with pytest.raises(OutcomeUnknown, match=r"took over 0\.2 seconds"):
        unreliable.send("GET", "/", 0.2)


def test_a_request_can_be_made_inside_a_running_loop(unreliable):
    async def inside():
        return unreliable.send("GET", "/done").status

    assert asyncio.run(inside()) == 200


def test_a_reply_that_is_too_large_is_refused(unreliable, monkeypatch):
    monkeypatch.setattr(limits, "MODEL_REPLY_BYTES", 5)
    with pytest.raises(NoReply, match="passes 5 bytes"):
        unreliable.send("GET", "/done")
