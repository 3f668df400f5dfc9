"""One HTTP request to a widget service: no redirect, a deadline, and no token in any error."""

import json
import os
import re
import time
from collections.abc import Mapping
from http.client import HTTPException, HTTPResponse, IncompleteRead
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.engine.runners.api_errors import error_message
from apex_refinery.engine.runners.route import proxy_for
from apex_refinery.engine.scheduler.secrets import Scrubber
from apex_refinery.widgets.backends.streams import EVENT_STREAM
from apex_refinery.widgets.widget import NoReply, Unanswered

# Some services keep a stream open after this.
_LAST_EVENT = re.compile(rb"(?:^|[\r\n])data: ?\[DONE\][\r\n]+\Z")
_CHECK_THE_ROUTES = "Check the site, and the environment's `base_url` and `routes`."


class HttpResponse(Struct):
    media_type: str
    text: str
    etag: str | None


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *arguments: Any, **named: Any) -> None:
        """A redirect would carry the token to another host."""


class Transport(Struct):
    token_env: str | None
    token_header: str
    timeout: float

    @property
    def scrubber(self) -> Scrubber:
        return Scrubber([os.environ.get(self.token_env or "", "")])

    def send(self, method: str, url: str, body: object, headers: Mapping[str, str]) -> HttpResponse:
        data = None if body is None else json.dumps(body).encode()
        described = {"Content-Type": "application/json"} if data else {}
        request = Request(url, data, {**headers, **described, **self._credentials()}, method=method)
        proxy = proxy_for(url)
        opener = build_opener(_NoRedirects, ProxyHandler({request.type: proxy} if proxy else {}))
        try:
            with opener.open(request, timeout=self.timeout) as response:
                media_type = response.headers.get_content_type()
                return HttpResponse(media_type, self._text(response, media_type), response.headers["ETag"])
        except HTTPError as error:
            raise self._failure(f"{method} {url}", error) from None
        except URLError as error:
            remedy = "Start the service, or correct the environment's `base_url`."
            raise ApexError(f"Cannot reach {url}: {error.reason}.", remedy) from None
        except TimeoutError:
            remedy = "Rerun, or raise the environment's `timeout`."
            raise Unanswered(f"{method} {url} took over {self.timeout:g} seconds.", remedy) from None
        except (HTTPException, OSError) as error:
            raise Unanswered(f"{method} {url} broke off ({type(error).__name__}).", "Rerun.") from None

    def _credentials(self) -> dict[str, str]:
        if self.token_env is None:
            return {}
        token = os.environ.get(self.token_env, "").strip()
        if not (token and token.isascii() and token.isprintable()):
            problem = "holds a character that no token has" if token else "is not set"
            raise ApexError(f"The environment variable {self.token_env} {problem}.", "Set it to the token.")
        return {self.token_header: f"Bearer {token}" if self.token_header == "Authorization" else token}

    def _text(self, response: HTTPResponse, media_type: str) -> str:
        content, deadline = bytearray(), time.monotonic() + self.timeout
        while chunk := response.read1(1 << 16):
            content += chunk
            if len(content) > limits.MODEL_REPLY_BYTES:
                raise NoReply(f"The answer passes {limits.MODEL_REPLY_BYTES:,} bytes.", _CHECK_THE_ROUTES)
            if media_type == EVENT_STREAM and _LAST_EVENT.search(content[-32:]):
                break
            if time.monotonic() > deadline:
                raise TimeoutError
        if response.length and not chunk:
            raise IncompleteRead(b"")
        return content.decode("utf-8-sig", "replace")

    def _failure(self, what: str, error: HTTPError) -> ApexError:
        try:
            with error:
                said = error_message(error.read(1 << 16).decode(errors="replace"))
        except (HTTPException, OSError):
            said = ""
        message = f"{what} answered HTTP {error.code}. {one_line(self.scrubber.text(said), 300)}".strip()
        if error.code in (401, 403):
            return ApexError(message, "Put a token that may do this in the variable that `token_env` names.")
        if error.code in (409, 412):
            return Refusal(message, "The widget changed since it was read. Look at it again, then rerun.")
        if error.code in (404, 405) or error.code < 400:
            return ApexError(message, _CHECK_THE_ROUTES)
        # A gateway that gave up does not know what the service behind it did.
        return (Unanswered if error.code in (502, 504) else NoReply)(
            message, "See the service's log, then rerun."
        )
