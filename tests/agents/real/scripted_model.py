"""A model server on loopback for real agents. It streams Messages and Responses, and says what it is told."""

import json
import subprocess
from typing import NamedTuple

from agents.real import wire
from loopback import Handler, Loopback

_UNZSTD = "process.stdin.pipe(zlib.createZstdDecompress()).pipe(process.stdout)"


class Call(NamedTuple):
    """A tool call. Codex offers an MCP server's tools inside a namespace, which is found from the name."""

    name: str
    # Text for a tool that takes a program.
    input: dict | str


class Shell(NamedTuple):
    """A call of whichever shell tool the agent offers."""

    command: str

    def call_for(self, request):
        name = next(name for name in ("Bash", "bash", "exec_command", "exec") if name in request.tools)
        if name == "exec":  # The vendor's own models call Codex's tools from JavaScript.
            return Call(name, f"text((await tools.exec_command({json.dumps({'cmd': self.command})})).output)")
        return Call(name, {"cmd" if name == "exec_command" else "command": self.command})


class ApiError(NamedTuple):
    status: int = 400
    message: str = "The scripted model refuses this request."


class UsageLimit(NamedTuple):
    """A subscription's allowance is used up."""

    resets_at: int = 4102444800


class ScriptedModel(Loopback):
    """`with ScriptedModel() as model`, then `model.script(...)` or `model.answer = lambda request: step`.

    A step is text, a Call, a Shell, an ApiError or a UsageLimit. `requests` keeps each `wire.Request`.
    """

    def __init__(self):
        self.requests = []
        self.answer = lambda request: "Done."
        super().__init__(_Handler)
        self.url = f"http://127.0.0.1:{self.port}"

    def script(self, *steps):
        """Every conversation gets these steps in order, and then the last one again."""
        self.answer = lambda request: steps[min(request.step, len(steps) - 1)]

    def respond(self, request):
        self.requests.append(request)
        step = self.answer(request)
        if isinstance(step, ApiError):
            return wire.error(*step)
        if isinstance(step, UsageLimit):
            return wire.usage_limit(step.resets_at)
        return wire.streamed(request, step.call_for(request) if isinstance(step, Shell) else step)


class _Handler(Handler):
    def do_POST(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        if not self.path.partition("?")[0].endswith(("/messages", "/responses", "/chat/completions")):
            return self.do_GET()
        headers = {name.lower(): value for name, value in self.headers.items()}
        if headers.get("content-encoding") == "zstd":  # Python can unpack it only from 3.14 on.
            data = subprocess.run(["node", "-e", _UNZSTD], input=data, capture_output=True, check=True).stdout
        return self.reply(*self.server.owner.respond(wire.Request(self.path, headers, json.loads(data))))

    def do_GET(self):
        self.reply(404, {}, "")

    do_HEAD = do_GET
