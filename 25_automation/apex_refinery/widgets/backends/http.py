"""Widgets behind an HTTP service, whose routes the environment can set."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import quote

from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.node import Node
from apex_refinery.common.schemas import parse_json
from apex_refinery.common.text import one_line
from apex_refinery.common.validation import ValidationError
from apex_refinery.engine.runners.interface import read_variable_name
from apex_refinery.engine.runners.options import read_base_url
from apex_refinery.widgets.backends.streams import EVENT_STREAM, reply_in
from apex_refinery.widgets.backends.transport import HttpResponse, Transport
from apex_refinery.widgets.conversation import as_sent
from apex_refinery.widgets.environments import plain_word
from apex_refinery.widgets.widget import (
    SYSTEM_WIDE,
    NoReply,
    PlayRequest,
    Widget,
    WidgetEntry,
    require_content,
)

_ROUTES = {
    "list": "GET /sites/{site}/widgets",
    "show": "GET /sites/{site}/widgets/{id}",
    "play": "POST /sites/{site}/widgets/{id}/play",
    "patch": "PATCH /sites/{owner}/widgets/{storage_id}",
}
_FIELD = re.compile(r"\{([^{}]*)\}")
_OPTIONS = ("base_url", "token_env", "token_header", "routes", "system_site", "patch_sends", "plays_drafts")


class HttpService:
    def __init__(self, options: Node, name: str) -> None:
        options.only("kind", "timeout", *_OPTIONS)
        options.get("base_url").text()
        self._name, self._url = name, read_base_url(options.get("base_url"), "https://HOST/api")
        self._routes = {key: _route(options.get("routes").only(*_ROUTES), key) for key in _ROUTES}
        self._system_site = options.get("system_site").text(SYSTEM_WIDE)
        usual = "widget" if self._routes["patch"][0] == "PUT" else "instructions"
        self._patch_sends = options.get("patch_sends").choice(("instructions", "config", "widget"), usual)
        self.plays_drafts = options.get("plays_drafts").flag(False)
        self.timeout = options.get("timeout").number(120, least=0.01)
        token_env = read_variable_name(options.get("token_env")) if options.get("token_env").present else None
        self.key_names: tuple[str, ...] = (token_env,) if token_env else ()
        self._transport = Transport(token_env, _header_name(options.get("token_header")), self.timeout)

    def entries(self, site: str) -> list[WidgetEntry]:
        with self._reading("list", self._send("list", {"site": site})) as listed:
            items = listed.get("widgets", "items", "data") if isinstance(listed.value, dict) else listed
            if not items.present:
                items.fail("expected a list")
            return [self._entry(item, site) for item in items.items()]

    def read(self, entry: WidgetEntry) -> Widget:
        response = self._send("show", self._fields(entry))
        with self._reading("show", response) as document:
            return Widget.of(entry, document, response.etag)

    def patch(self, widget: Widget, instructions: str) -> None:
        whole = widget.with_instructions(instructions)
        config = whole["config"] if self._patch_sends == "config" else {"instructions": instructions}
        # If-Match never matches a weak tag.
        guard = {"If-Match": widget.revision} if widget.revision and widget.revision[:2] != "W/" else {}
        body = whole if self._patch_sends == "widget" else {"config": config}
        self._send("patch", self._fields(widget.entry), body, guard)
        if self._patch_sends == "instructions":
            self._undo_if_replaced(widget)

    def play(self, entry: WidgetEntry, play: PlayRequest) -> str:
        given = {"conversation": as_sent(play.turns), "model": play.model, "instructions": play.draft}
        body = {key: value for key, value in given.items() if value is not None}
        response = self._send("play", self._fields(entry), body, {"Accept": f"{EVENT_STREAM}, */*;q=0.5"})
        try:
            return require_content(reply_in(response.media_type, response.text))
        except NoReply as error:
            raise NoReply(self._transport.scrubber.text(error.message, 400), error.remedy) from None

    def stop(self) -> None:
        """A request ends with the process."""

    def _undo_if_replaced(self, before: Widget) -> None:
        """Some services put the `config` of a patch in place of the old one."""
        if lost := sorted(before.config.keys() - self.read(before.entry).config.keys()):
            self._send("patch", self._fields(before.entry), {"config": before.config})
            raise ApexError(
                f"The service dropped config.{', config.'.join(lost)}, so the whole `config` was sent back.",
                "Set `patch_sends: config` for this environment, then rerun.",
            )

    def _fields(self, entry: WidgetEntry) -> dict[str, str]:
        owner = self._system_site if entry.system_wide else entry.site
        return {"site": entry.site, "id": entry.id, "storage_id": entry.storage_id, "owner": owner}

    def _send(
        self, route: str, fields: Mapping[str, str], body: object = None, headers: Mapping[str, str] = {}
    ) -> HttpResponse:
        (method, path), values = self._routes[route], {**fields, "env": self._name}
        filled = _FIELD.sub(lambda it: quote(plain_word(it[1], values[it[1]]), safe=""), path)
        return self._transport.send(
            method, self._url + filled, body, {"Accept": "application/json", **headers}
        )

    def _entry(self, item: Node, site: str) -> WidgetEntry:
        id, owner = item.get("id").scalar(), item.mapping().get("site", site)
        is_shared = item.get("systemWide").value is True or owner in (None, SYSTEM_WIDE, self._system_site)
        storage_id = item.get("storageId").scalar() if item.get("storageId").present else id
        return WidgetEntry(id, str(item.get("title", "name").value or id), site, is_shared, storage_id)

    @contextmanager
    def _reading(self, route: str, response: HttpResponse) -> Iterator[Node]:
        try:
            yield Node(parse_json(response.text))
        except (Unreadable, ValidationError) as error:
            problem = one_line(self._transport.scrubber.text(str(error)))
            raise ApexError(
                f"The answer to `{route}` cannot be used: {problem}.",
                "Check the environment's `routes`. docs/widgets.md says what each must answer.",
            ) from None


def _route(routes: Node, key: str) -> tuple[str, str]:
    node, usual = routes.get(key), _ROUTES[key]
    parts = re.fullmatch(r"(?:(GET|POST|PUT|PATCH) +)?(/[!-~]*)", node.text(usual))
    if parts is None:
        node.fail("expected a path, after an optional method", f"Write it like `{usual}`.")
    known = ("env", "site") if key == "list" else ("env", "site", "id", "storage_id", "owner")
    for name in set(_FIELD.findall(parts[2])).difference(known):
        node.fail(f"{{{name}}} is unknown here", f"Use: {', '.join(known)}.")
    return parts[1] or usual.split()[0], parts[2]


def _header_name(node: Node) -> str:
    if not re.fullmatch(r"[A-Za-z0-9-]+", name := node.text("Authorization")):
        node.fail("expected the name of a header", "Write it like X-Api-Key.")
    return name.title()
