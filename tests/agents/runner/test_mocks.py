import pytest

from apex_refinery.agents.runner.mocks import MockServers
from apex_refinery.engine.cases.setup import ToolMock


def called(mock, arguments):
    servers = MockServers({"desk": {"make": mock}})
    message = {"id": 1, "method": "tools/call", "params": {"name": "make", "arguments": arguments}}
    result = servers.answer("/mcp/0", message)["result"]
    return result["content"][0]["text"], result["isError"], servers.violation


def test_a_reply_is_filled_in_once_from_the_input_and_the_mocks_own_files():
    mock = ToolMock(
        "{{input.a.0}} {{input.none}}|{{file:f/{input.name}.txt}}", files={"f/x.txt": "{{input.a}}"}
    )
    assert called(mock, {"a": ["{{input.name}}"], "name": "x"}) == (
        "{{input.name}} |{{input.a}}",
        False,
        None,
    )
    assert called(mock, {"name": "y"}) == ("{{file:f/y.txt}}: no such fixture", True, None)


@pytest.mark.parametrize(
    ("wanted", "good", "bad"),
    [
        ("string", "1", 1),
        ("number", 1.5, True),
        ("/^a\\d$/i", "A1", "a12"),
        (["x", 2], 2, "y"),
        (True, True, None),
    ],
)
def test_a_call_that_breaks_expect_is_noted(wanted, good, bad):
    mock = ToolMock("Made", expect={"a.b": wanted})
    assert called(mock, {"a": {"b": good}}) == ("Made", False, None)
    assert "desk's make breaks `expect`: a.b is" in called(mock, {"a": {"b": bad}})[2]


@pytest.mark.parametrize(
    "message", [{"method": "server/discover"}, {"method": "tools/call", "params": [1]}, {}]
)
def test_an_unknown_request_gets_an_error_and_a_notification_nothing(message):
    servers = MockServers({"desk": {}})
    assert servers.answer("/mcp/0", message | {"id": 1})["error"]["code"] == -32601
    assert servers.answer("/mcp/0", message) is None
