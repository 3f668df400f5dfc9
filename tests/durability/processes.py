"""The processes that a job starts: a real `apex mcp`, a run in the background, and whether all have ended.

Those of Apex are forks of the test process. That takes the faults along, and saves a second of imports.
"""

import io
import json
import os
import select
import sys
import threading
from itertools import pairwise

from apex_refinery.cli.main import run
from support import Result

_SECONDS_TO_END = 60
_lifelines = []


def lifeline():
    """A descriptor for each of a job's processes to hold. Its pipe ends when the last of them does."""
    ours, theirs = os.pipe()
    _lifelines.append(ours)
    return theirs


def require_all_ended():
    while _lifelines:
        with open(_lifelines.pop(), "rb") as pipe:
            assert select.select([pipe], [], [], _SECONDS_TO_END)[0], "it left a process running"


def close_all_but(*kept):
    """As `exec` would, so that no lock is inherited."""
    highest = max(map(int, os.listdir("/dev/fd")))
    for low, high in pairwise([2, *sorted(kept), highest + 1]):
        os.closerange(low + 1, high)


def apex_on_own_streams(arguments):
    # Not `with`: the process ends here. Like Python's own, standard error does not fail.
    sys.stdout, sys.stderr = open(1, "w", closefd=False), io.StringIO()  # noqa: SIM115
    try:
        code = run(arguments)
    except OSError:
        code = 2  # It could not print its error either.
    return Result(code, "", sys.stderr.getvalue())


class ToolFailed(Exception):
    pass


def over_mcp(folder, group, talk):
    """This process becomes `apex mcp`. `talk(call)` is its client, in a thread at the pipes' other ends."""
    (requests, to_server), (from_server, replies) = os.pipe(), os.pipe()
    os.dup2(requests, 0), os.dup2(replies, 1), os.chdir(folder)
    sys.stdin, sys.stdout = (io.TextIOWrapper(io.FileIO(*it, closefd=False)) for it in ((0, "r"), (1, "w")))
    sys.stderr, ended = io.StringIO(), []

    def client():
        try:
            with open(from_server, closefd=False) as lines:
                talk(_Client(to_server, lines).call)
            ended.append(Result(0, "", ""))
        except ToolFailed as error:
            ended.append(Result(2, "", str(error)))
        finally:
            os.close(to_server)

    threading.Thread(target=client, daemon=True).start()
    assert run(["mcp", "--tools", group]) == 0 and ended, sys.stderr.getvalue()
    return Result(ended[0].code, ended[0].err, sys.stderr.getvalue())


class _Client:
    def __init__(self, pipe, lines):
        self._pipe, self._lines = pipe, lines
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
        self._ask("initialize", hello | {"clientInfo": {"name": "desk", "version": "1"}})
        self._send(method="notifications/initialized")

    def call(self, tool, /, **arguments):
        result = self._ask("tools/call", {"name": tool, "arguments": arguments})
        if result.get("isError"):
            raise ToolFailed(result["content"][0]["text"])
        return result["structuredContent"]

    def _ask(self, method, params):
        self._send(id=1, method=method, params=params)
        return json.loads(self._lines.readline())["result"]

    def _send(self, **message):
        os.write(self._pipe, json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
