"""Requests to a widget service: its token, and what its failures mean. No error holds the token."""

import json
import os
import re
from collections.abc import Mapping

from apex_refinery.common import http
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.engine.runners.api_errors import error_message
from apex_refinery.engine.scheduler.secrets import Scrubber
from apex_refinery.widgets.backends.streams import EVENT_STREAM
from apex_refinery.widgets.widget import NoReply, OutcomeUnknown

# Some services keep a stream open after this.
_LAST_EVENT = re.compile(rb"(?:^|[\r\n])data: ?\[DONE\][\r\n]+\Z")
_CHECK_THE_ROUTES = "Check the site, and the environment's `base_url` and `routes`."


class Transport(Struct):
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
