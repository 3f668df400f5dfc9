"""Posting JSON to a model's API: time-outs, rate limits and retries."""

import asyncio
import json
import random
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from apex_refinery.common import limits
from apex_refinery.engine.runners import api_errors
from apex_refinery.engine.runners.interface import Halt, InfrastructureError
from apex_refinery.engine.runners.route import SECONDS_TO_CONNECT, proxy_for, unreachable
from apex_refinery.engine.trial import NOT_REPORTED

if TYPE_CHECKING:
    import aiohttp

_SET_UP_REMEDIES = {
    401: "Put a valid key in the variable that `api_key_env` names, then run again to resume.",
    402: "Add credit to the account or raise its limit, then run again to resume.",
    403: "Use a key that may call this model, then run again to resume.",
    404: "Check `base_url` and `model`.",
    405: "Check `base_url`.",
    407: "Put a valid login in the proxy's address, then run again to resume.",
}


class JsonResponse(NamedTuple):
    document: Any
    seconds: float


class _Retry(Exception):
    def __init__(self, final: Exception, first_pause: float = 0.25, wait: float | None = None) -> None:
        self.final, self.first_pause, self.wait = final, first_pause, wait


class Endpoint:
    def __init__(self, url: str, headers: Mapping[str, str], timeout: float, retries: int) -> None:
        self._url, self._timeout, self._retries = url, timeout, retries
        self._headers = {**headers, "Content-Type": "application/json"}
        self._session: aiohttp.ClientSession | None = None
        self._not_before = 0.0

    async def post(self, body: Mapping[str, Any]) -> JsonResponse:
        data, attempt = json.dumps(body).encode(), 0
        while True:
            while (wait := self._not_before - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            try:
                return await self._attempt(data)
            except _Retry as retry:
                # A limit belongs to the account, so every trial waits.
                self._not_before = max(self._not_before, time.monotonic() + (retry.wait or 0))
                if attempt == self._retries:
                    raise retry.final from None
                if retry.wait is None:
                    await asyncio.sleep(min(retry.first_pause * 2**attempt, 30) * random.uniform(0.5, 1))
            attempt += 1

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    async def _attempt(self, data: bytes) -> JsonResponse:
        import aiohttp

        session, started = self._session or self._connect(), time.monotonic()
        try:
            # A redirect would carry the key to another host. The session's own headers would go to a proxy.
            call = session.post(self._url, data=data, headers=self._headers, allow_redirects=False)
            async with call as response:
                content = await _content(response)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._without_reply(error) from None
        document = _parsed(content) if response.status == 200 else None
        if (status := api_errors.status_within(document) or response.status) == 200:
            return JsonResponse(document, time.monotonic() - started)
        raise _failure(status, response.headers, content.decode(errors="replace"), self._url)

    def _without_reply(self, error: Exception) -> Exception:
        if halt := unreachable(error, self._url):
            return _Retry(halt)
        if isinstance(error, TimeoutError):
            # Not retried: the server may still be working, and charging for it.
            return InfrastructureError(f"no reply within {self._timeout:g} seconds", NOT_REPORTED)
        return _Retry(InfrastructureError(f"the connection failed ({type(error).__name__})"))

    def _connect(self) -> "aiohttp.ClientSession":
        import aiohttp

        self._session = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=self._timeout, sock_connect=SECONDS_TO_CONNECT),
            # The scheduler bounds concurrency. A second queue here would count as the model's time.
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=proxy_for(self._url),
        )
        return self._session


async def _content(response: "aiohttp.ClientResponse") -> bytes:
    content = bytearray()
    while chunk := await response.content.readany():
        content += chunk
        if len(content) > limits.MODEL_REPLY_BYTES:
            raise InfrastructureError(f"the reply passes {limits.MODEL_REPLY_BYTES:,} bytes", NOT_REPORTED)
    return bytes(content)


def _parsed(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        raise InfrastructureError("the server's reply is not JSON", NOT_REPORTED) from None


def _failure(status: int, headers: Mapping[str, str], text: str, url: str) -> Exception:
    message = f"HTTP {status}: {api_errors.error_message(text)}"
    if remedy := _remedy(status, text):
        return Halt(f"{url} answered {message}", remedy)
    may_pass = status >= 500 or status in (408, 409, 429)
    if not {"true": True, "false": False}.get(headers.get("x-should-retry", ""), may_pass):
        return InfrastructureError(message)
    wait = api_errors.retry_after(headers)
    if wait is not None and wait > limits.RETRY_AFTER_SECONDS:
        return Halt(f"{url} asks for a wait of {wait:,.0f} seconds ({message})", "Run again later to resume.")
    return _Retry(InfrastructureError(message), 1.0 if status in (429, 529) else 0.25, wait)


def _remedy(status: int, text: str) -> str | None:
    """Where no trial can work until a person acts."""
    if api_errors.is_out_of_credit(status, text):
        return _SET_UP_REMEDIES[402]
    if api_errors.is_bad_setting(status, text):
        return "Remove that setting, or for `max_tokens` set `max_tokens_field`, then start a new run."
    if 300 <= status < 400:
        return "Check `base_url`."
    return None if api_errors.is_flagged(status, text) else _SET_UP_REMEDIES.get(status)
