"""A model server on loopback that speaks Chat Completions and Messages, with scripted answers."""

import json
import threading
import time
from typing import NamedTuple

from loopback import Handler, Loopback


class Request(NamedTuple):
    path: str
    headers: dict
    body: dict
    at: float

    @property
    def system(self):
        first = self.body["messages"][0]
        return first["content"] if first["role"] == "system" else self.body.get("system", "")

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]


class Raw(NamedTuple):
    """A response exactly as given. A body that is not text is sent as JSON."""

    status: int
    body: object = ""
    headers: dict | None = None


def completion(request, text, *, cut_off=False, tokens=(10, 5)):
    if request.path.endswith("/messages"):
        usage = {"input_tokens": tokens[0], "output_tokens": tokens[1]}
        reason = "max_tokens" if cut_off else "end_turn"
        return Raw(200, {"content": [{"type": "text", "text": text}], "stop_reason": reason, "usage": usage})
    choice = {
        "message": {"role": "assistant", "content": text},
        "finish_reason": "length" if cut_off else "stop",
    }
    return Raw(
        200, {"choices": [choice], "usage": {"prompt_tokens": tokens[0], "completion_tokens": tokens[1]}}
    )


BUGS = ("Login hangs", "Totals are off", "Uploads leak", "Search is empty", "Mail goes twice", "Dates slip")
DRAFTED_CASES = [
    *(
        {
            "id": it.split()[0],
            "prompt": f"{it}. Mended.",
            "assert": [{"type": "starts-with", "value": "fix: "}],
        }
        for it in BUGS
    ),
    {"id": "one-line", "prompt": "Two typos are gone.", "assert": [{"type": "not-contains", "value": "\n"}]},
    {"id": "slug", "prompt": "Make a slug of this title.", "should_trigger": False},
    {"id": "told", "prompt": "Say fix: and more.", "assert": [{"type": "contains", "value": "fix:"}]},
]


def follows_the_directive(request):
    if request.system.startswith("You write test cases"):
        return json.dumps(DRAFTED_CASES)
    return "fix: it" if "fix: " in request.system else "Fixed it"


class StandIn(Loopback):
    """`with StandIn(answer) as server`, where `answer(request)` gives text or a Raw. Use `server.url`."""

    def __init__(self, answer=follows_the_directive, delay=0.0):
        self.answer, self.delay = answer, delay
        self.requests = []
        self.most_at_once = self._at_once = 0
        self._lock = threading.Lock()
        super().__init__(_Handler)
        self.url = f"http://127.0.0.1:{self.port}/v1"

    def respond(self, request):
        with self._lock:
            self.requests.append(request)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            time.sleep(self.delay)
            answer = self.answer(request)
            return answer if isinstance(answer, Raw) else completion(request, answer)
        finally:
            with self._lock:
                self._at_once -= 1


class _Handler(Handler):
    def do_POST(self):
        length = int(self.headers["Content-Length"])
        if len(data := self.rfile.read(length)) < length:
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        raw = self.server.owner.respond(Request(self.path, headers, json.loads(data), time.monotonic()))
        text = raw.body if isinstance(raw.body, str) else json.dumps(raw.body)
        self.reply(raw.status, {"Content-Type": "application/json", **(raw.headers or {})}, text)
