"""`agent_in` calls the tools in this process. `connect` reaches a real `apex mcp` through the SDK's client."""

import json
import os
import sys
from contextlib import contextmanager

import jsonschema
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from apex_refinery.mcp.overflow import Overflow
from apex_refinery.mcp.tool import answer
from apex_refinery.mcp.tools import all_tools


class Caller:
    def __init__(self, send):
        self._send = send

    def __call__(self, tool, **arguments):
        text, result = self._send(tool, arguments)
        assert result is not None, text
        assert json.loads(text) == result
        return result

    def refused(self, tool, **arguments):
        text, result = self._send(tool, arguments)
        assert result is None, text
        said = json.loads(text)
        assert said["remedy"] and "has a bug" not in said["error"], text
        return f"{said['error']} {said['remedy']}"

    def finish(self, source, **arguments):
        started = self("start_experiment_run", source=source, **arguments)
        return self("get_experiment_run", id=started["id"], wait_seconds=45)


@pytest.fixture
def agent_in():
    def caller(folder):
        tools, overflow = all_tools(), Overflow()

        def send(name, arguments):
            answered = answer(tools[name], arguments, folder, overflow)
            if answered.result is not None:
                jsonschema.Draft202012Validator(tools[name].output_schema).validate(answered.result)
            return answered

        return Caller(send)

    return caller


@pytest.fixture
def connect():
    @contextmanager
    def connected(folder, **options):
        server = StdioServerParameters(
            command=sys.executable, args=["-m", "apex_refinery", "mcp"], cwd=folder, env=dict(os.environ)
        )
        with (
            start_blocking_portal() as portal,
            portal.wrap_async_context_manager(Client(server, **options)) as client,
        ):

            def send(name, arguments):
                result = portal.call(client.call_tool, name, arguments)
                assert result.is_error == (result.structured_content is None)
                return result.content[0].text, result.structured_content

            caller = Caller(send)
            caller.tools = portal.call(client.list_tools).tools
            yield caller

    return connected
