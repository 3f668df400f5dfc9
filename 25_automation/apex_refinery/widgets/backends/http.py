"""Widgets behind an HTTP service, whose routes the environment can set."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal
from urllib.parse import quote

from apex_refinery.common import http
from apex_refinery.common.errors import ApexError, Refusal, Unreadable
from apex_refinery.common.http import HttpResponse
from apex_refinery.common.schemas import parse_json
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.common.validation import Fields, MaybeBlank, Scalar, Text, ValidationError, parse, under
from apex_refinery.engine.runners.api_errors import error_message
from apex_refinery.engine.runners.options import Seconds, VariableName, read_base_url
from apex_refinery.engine.scheduler.secrets import Scrubber
from apex_refinery.widgets.backends.streams import EVENT_STREAM, reply_in
from apex_refinery.widgets.conversation import as_sent
from apex_refinery.widgets.widget import (
    SYSTEM_WIDE,
    NoReply,
    OutcomeUnknown,
    PlayRequest,
    Widget,
    WidgetEntry,
    plain_word,
    require_content,
)

_LIST_KEYS = ("widgets", "items", "data")
_FIELD = re.compile(r"\{([^{}]*)\}")
# Some services keep a stream open after this.
_LAST_EVENT = re.compile(rb"(?:^|[\r\n])data: ?\[DONE\][\r\n]+\Z")
_CHECK_THE_ROUTES = "Check the site, and the environment's `base_url` and `routes`."


class Transport(Struct):
    """Sends requests with the service's token, and explains their failures. No error holds the token."""

    token_env: str | None
    token_header: str
    timeout: float

    @property
    def scrubber(self) -> Scrubber:
        return Scrubber([os.environ.get(self.token_env or "", "")])

    def send(self, method: str, url: str, body: object, headers: Mapping[str, str]) -> http.HttpResponse:
        data = None if body is None else json.dumps(body).encode()
        described = {"Content-Type": "application/json"} if data else {}
        # A compressed stream could hold back its last event.
        headers = {**headers, **described, **self._credentials(), "Accept-Encoding": "identity"}
        try:
            response = http.send_and_wait(method, url, self.timeout, _has_ended, data=data, headers=headers)
        except http.Unreachable as error:
            raise ApexError(str(error), f"{error.remedy}.") from None
        except http.ResponseTooLarge as error:
            raise NoReply(f"{method} {url}: {error}.", _CHECK_THE_ROUTES) from None
        except http.DeadlinePassed:
            remedy = "Rerun, or raise the environment's `timeout`."
            raise OutcomeUnknown(f"{method} {url} took over {self.timeout:g} seconds.", remedy) from None
        except http.HttpError as error:
            raise OutcomeUnknown(f"{method} {url}: {error}.", "Rerun.") from None
        if not 200 <= response.status < 300:
            raise self._failure(f"{method} {url}", response.status, response.text)
        return response

    def _credentials(self) -> dict[str, str]:
        if self.token_env is None:
            return {}
        token = os.environ.get(self.token_env, "").strip()
        if not (token and token.isascii() and token.isprintable()):
            problem = "holds a character that no token has" if token else "is not set"
            raise ApexError(f"The environment variable {self.token_env} {problem}.", "Set it to the token.")
        return {self.token_header: f"Bearer {token}" if self.token_header == "Authorization" else token}

    def _failure(self, request: str, status: int, text: str) -> ApexError:
        said = one_line(self.scrubber.text(error_message(text[: 1 << 16])), 300)
        message = f"{request} answered HTTP {status}. {said}".strip()
        if status in (401, 403):
            return ApexError(message, "Put a token that may do this in the variable that `token_env` names.")
        if status in (409, 412):
            return Refusal(message, "The widget changed since it was read. Look at it again, then rerun.")
        if status in (404, 405) or status < 400:
            return ApexError(message, _CHECK_THE_ROUTES)
        # A gateway that gave up does not know what the service behind it did.
        error = OutcomeUnknown if status in (502, 504) else NoReply
        return error(message, "See the service's log, then rerun.")


def _has_ended(media_type: str, content: bytearray) -> bool:
    return media_type == EVENT_STREAM and bool(_LAST_EVENT.search(content[-32:]))


class _Routes(Fields):
    list: str = "GET /sites/{site}/widgets"
    show: str = "GET /sites/{site}/widgets/{id}"
    play: str = "POST /sites/{site}/widgets/{id}/play"
    patch: str = "PATCH /sites/{owner}/widgets/{storage_id}"


class _HttpOptions(Fields):
    kind: str
    base_url: Text
    timeout: Seconds = 120
    token_env: VariableName | None = None
    token_header: MaybeBlank = "Authorization"
    routes: _Routes = _Routes()
    system_site: MaybeBlank = SYSTEM_WIDE
    patch_sends: Literal["instructions", "config", "widget"] | None = None
    plays_drafts: bool = False

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9-]+", self.token_header):
            raise ValidationError(
                ("token_header",), "expected the name of a header", "Write it like X-Api-Key."
            )


class _ListedWidget(Struct, rename="camel"):
    id: Scalar
    storage_id: Scalar | None = None
    system_wide: Any = None
    title: Any = None
    name: Any = None


class HttpService:
    def __init__(self, options: Mapping[str, Any], name: str) -> None:
        parsed = parse(options, _HttpOptions)
        self._url = read_base_url(parsed.base_url, "https://HOST/api", "base_url")
        self._routes = {key: _route(key, route) for key, route in parsed.routes.as_dict().items()}
        self._name, self._system_site = name, parsed.system_site
        usual = "widget" if self._routes["patch"][0] == "PUT" else "instructions"
        self._patch_sends = parsed.patch_sends or usual
        self.plays_drafts, self.timeout = parsed.plays_drafts, parsed.timeout
        self.key_names: tuple[str, ...] = (str(parsed.token_env),) if parsed.token_env else ()
        self._transport = Transport(parsed.token_env, parsed.token_header.title(), parsed.timeout)

    def entries(self, site: str) -> list[WidgetEntry]:
        with self._reading("list", self._send("list", {"site": site})) as document:
            items, keys = document, []
            if isinstance(document, dict):
                keys = [next((it for it in _LIST_KEYS if document.get(it) is not None), _LIST_KEYS[0])]
                items = document.get(keys[0])
            with under(*keys):
                if not isinstance(items, list):
                    raise ValidationError((), "expected a list")
                return [self._entry(item, site, index) for index, item in enumerate(items)]

    def read(self, entry: WidgetEntry) -> Widget:
        response = self._send("show", self._fields(entry))
        with self._reading("show", response) as document:
            return Widget.parse(entry, document, response.headers.get("ETag"))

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

    def _entry(self, item: Any, site: str, index: int) -> WidgetEntry:
        it = parse(item, _ListedWidget, index)
        is_shared = it.system_wide is True or item.get("site", site) in (None, SYSTEM_WIDE, self._system_site)
        title = (it.name if it.title is None else it.title) or it.id
        return WidgetEntry(str(it.id), str(title), site, is_shared, str(it.storage_id or it.id))

    @contextmanager
    def _reading(self, route: str, response: HttpResponse) -> Iterator[Any]:
        try:
            yield parse_json(response.text)
        except (Unreadable, ValidationError) as error:
            problem = one_line(self._transport.scrubber.text(str(error)))
            raise ApexError(
                f"The answer to `{route}` cannot be used: {problem}.",
                "Check the environment's `routes`. docs/reference/widgets.md says what each must answer.",
            ) from None


def _route(key: str, route: str) -> tuple[str, str]:
    """The method and the path."""
    place, usual = ("routes", key), getattr(_Routes(), key)
    parts = re.fullmatch(r"(?:(GET|POST|PUT|PATCH) +)?(/[!-~]*)", route)
    if parts is None:
        raise ValidationError(place, "expected a path, after an optional method", f"Write it like `{usual}`.")
    known = ("env", "site") if key == "list" else ("env", "site", "id", "storage_id", "owner")
    for name in set(_FIELD.findall(parts[2])).difference(known):
        raise ValidationError(place, f"{{{name}}} is unknown here", f"Use: {', '.join(known)}.")
    return parts[1] or usual.split()[0], parts[2]
