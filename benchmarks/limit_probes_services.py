"""The probes of attached files, `plan`, MCP arguments and what a widget's back end answers."""

import json
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from apex_refinery.common import limits
from loopback import Handler, Loopback
from probe import Command, Flood, Probe, Site, filled, tool_call
from support import GREET

_FILES = 3_000


def _attached(site: Site, links: Callable[[int], Sequence[int]], files: int = _FILES) -> Command:
    """The skill links to the first page, and each page to others."""
    site.repo.append(GREET, "Read [the rules](../../docs/0.md).\n")
    for number in range(files):
        site.repo.write(
            f"docs/{number}.md", "".join(f"See [this]({it % files}.md).\n" for it in links(number))
        )
    return "record", "greet", "--reason=Rules", "--json"


def _large_attached_file(site: Site) -> Command:
    command = _attached(site, lambda number: [], 1)
    site.repo.write("docs/0.md", filled(limits.TEXT_FILE_BYTES, "Read docs/a.md and [b](../b/c.md).\n"))
    return command


def _plan(site: Site, size: int) -> Command:
    site.stdin.write_text(filled(size, "key: *a* 1\n", tail="."))
    return "plan", "greet", "--failure=-", "--output=plan.md"


def _plan_fields(site: Site, text: str) -> Command:
    site.stdin.write_text(text)
    return "plan", "greet", "--input=-", "--output=plan.md"


def _tool_call(site: Site, size: int) -> Command:
    return tool_call(site, "search_memory", {"query": filled(size - len('{"query":""}'), "a b ")})


def _nested(depth: int) -> dict[str, Any]:
    return json.loads('{"text":' * depth + '"a"' + "}" * depth)


class _WidgetService(Handler):
    def do_GET(self) -> None:
        widget = {"id": "chat", "storageId": "1", "site": "shop", "config": {"instructions": "Help."}}
        self.reply(
            200, {"Content-Type": "application/json"}, json.dumps(widget if "chat" in self.path else [widget])
        )

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.reply(200, {"Content-Type": "text/event-stream"}, self.server.owner.stream)


def _environment(site: Site, **options: Any) -> None:
    site.repo.append("apex.yaml", f"widgets: {json.dumps({'environments': {'own': options}})}\n")


def _streamed(site: Site, stream: str, said: str = "Hi") -> Command:
    service = site.exits.enter_context(Loopback(_WidgetService))
    service.stream = stream
    _environment(site, kind="http", base_url=f"http://127.0.0.1:{service.port}")
    site.stdin.write_text(json.dumps([{"role": "user", "body": said}]))
    return "widget", "play", "--site=shop", "--id=chat", "--conversation=-"


def _conversation(site: Site, size: int) -> Command:
    return _streamed(site, "data: Hello\n\n", "a" * (size - len(json.dumps([{"role": "user", "body": ""}]))))


def _instructions(site: Site, size: int) -> Command:
    site.repo.write("widgets/shop/chat.yaml", "config:\n  instructions: Help.\n")
    site.repo.commit()
    site.stdin.write_text(filled(size, "Be kind to all who ask.\n", tail="."))
    return "widget", "patch-instructions", "--site=shop", "--id=chat", "--instructions-file=-", "--yes"


def _helper(code: str, site: Site) -> Command:
    _environment(site, kind="helper", command=[sys.executable, "-c", code])
    return "widget", "list", "--site=shop"


_LAST_EVENTS = 'data: {"text":"a","done":true}\n\n'
PROBES = {
    "attached-chain": Flood(partial(_attached, links=lambda number: [number + 1]), f"docs/{_FILES - 1}.md"),
    "attached-mesh": Flood(partial(_attached, links=lambda number: range(200), files=200), "docs/199.md"),
    "attached-large": Flood(_large_attached_file, "docs/0.md"),
    "plan": Probe(limits.INPUT_BYTES, _plan, proof="plan.md"),
    "plan-deep": Flood(lambda site: _plan_fields(site, '{"failure":' + "[" * 500_000), "nested", (2,)),
    "plan-wide": Flood(
        lambda site: _plan_fields(site, json.dumps({"failure": "a", "evidence": [1] * 500_000})),
        "evidence",
        (2,),
    ),
    "tool-call": Probe(limits.TOOL_CALL_CHARACTERS, _tool_call, proof='"query"'),
    "tool-call-wide": Flood(
        lambda site: tool_call(
            site, "add_case", {"skill": "greet", "prompt": "Go", "checks": [1] * 3_000_000}
        ),
        "Unusable arguments",
    ),
    "tool-call-deep": Flood(
        lambda site: tool_call(
            site,
            "add_case",
            {"skill": "greet", "prompt": "Go", "checks": [{"type": "equals", "value": _nested(150)}]},
        ),
        "nested",
    ),
    "widget-reply": Probe(
        limits.MODEL_REPLY_BYTES,
        lambda site, n: _streamed(
            site, filled(n, _LAST_EVENTS, "data: Hello\n\n:", "\n").replace(":data", "\ndata", 1)
        ),
        proof="Helloaaa",
    ),
    "widget-reply-deep": Flood(
        lambda site: _streamed(site, f"data: {json.dumps(_nested(700))}\n\n"), "nested more than", (1, 2)
    ),
    "widget-conversation": Probe(limits.INPUT_BYTES, _conversation, proof="Hello"),
    "widget-instructions": Flood(partial(_instructions, size=limits.MEGABYTE), "Patched"),
    # Their diff is longer than they are.
    "widget-patch": Flood(partial(_instructions, size=limits.INPUT_BYTES), "the limit is", (2,)),
    "helper-output": Flood(
        partial(_helper, "for _ in range(2000): print('a' * 2**20)"), "printed too much", (1, 2)
    ),
    "helper-line": Flood(partial(_helper, "print('a' + ' ' * 2**20 + 'id=b |')"), "another form", (2,)),
}
