"""A step of `scale.py`, and the steps that converse with their process: a page, a hook or MCP tools."""

import json
import subprocess
import urllib.request
from collections.abc import Callable
from pathlib import Path
from signal import SIGINT
from string import Template
from typing import Any, NamedTuple

from mcp_client import McpClient

Values = dict[str, Any]
Talk = Callable[[subprocess.Popen, Values], bytes]
Call = tuple[str, Values]
SKILLS, RECORDS, TRIALS = ("skills",), ("records",), ("trials",)
FILES, ALL = SKILLS + RECORDS, SKILLS + RECORDS + TRIALS


class Step(NamedTuple):
    """In `command` and `proof`, `$name` is a value of the run, or a named group of an earlier proof."""

    name: str
    command: str
    proof: str
    """A pattern that the output must hold."""
    axes: tuple[str, ...] = FILES
    needs: str | None = None
    before: Callable[[Path, Values], object] | None = None
    talk: Talk | None = None
    """Converses with the process, and returns what it answered."""
    exit_code: int = 0
    tools: tuple[str, ...] = ()
    """The MCP tools that it calls."""


def review(name: str, route: str, proof: str, needs: str | None, axes: tuple[str, ...] = FILES) -> Step:
    def get(server: subprocess.Popen, values: Values) -> bytes:
        announced = b""
        while not announced.endswith(b"}\n"):
            announced += server.stdout.readline() or b"}\n"
        try:
            address = json.loads(announced)["url"] + Template(route).safe_substitute(values)
            with urllib.request.urlopen(address) as reply:
                return reply.read()
        except (OSError, ValueError, KeyError) as error:
            return repr(error).encode()
        finally:
            server.send_signal(SIGINT)

    return Step(f"review: {name}", "review --json", proof, axes, needs, talk=get)


def hook(name: str, skill: str, proof: str, needs: str) -> Step:
    def load(process: subprocess.Popen, values: Values) -> bytes:
        payload = {"hook_event_name": "PostToolUse", "tool_name": "Skill", "tool_input": {"skill": skill}}
        process.stdin.write(json.dumps(payload).encode())
        process.stdin.close()
        return process.stdout.read()

    return Step(f"hook: {name}", "hook", proof, needs=needs, talk=load)


def mcp(*calls: Call, proof: str, **more: Any) -> Step:
    """Calls the tools in turn. `$id` in an argument is the `id` that the call before it returned."""

    def converse(server: subprocess.Popen, values: Values) -> bytes:
        client, results = McpClient(server), ["{}"]
        for tool, arguments in calls:
            known = values | {"id": json.loads(results[-1]).get("id")}
            filled = json.loads(Template(json.dumps(arguments)).safe_substitute(known))
            results.append(client.call(tool, filled))
        return "\n".join(results).encode()

    tools = tuple(tool for tool, _ in calls)
    return Step(f"mcp: {', '.join(tools)}", "mcp", proof, talk=converse, tools=tools, **more)
