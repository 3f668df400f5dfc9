"""Posting JSON to a model's API: time-outs, rate limits and retries."""

import asyncio
import json
import random
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from apex_refinery.base import limits
from apex_refinery.trials.runners.interface import Halt, InfrastructureError
from apex_refinery.trials.trial import NOT_REPORTED

if TYPE_CHECKING:
    import aiohttp

# Both APIs answer 429 or 400 for an empty account, and waiting does not help.
OUT_OF_CREDIT = ("insufficient_quota", "credit_balance", "credit balance", "spend_limit", "billing_")
_SET_UP_REMEDIES = {
    401: "Put a valid key in the variable that `api_key_env` names, then run again to resume.",
    402: "Add credit to the account, then run again to resume.",
    403: "Use a key that may call this model, then run again to resume.",
    404: "Check `base_url` and `model`.",
    405: "Check `base_url`.",
}


class Answer(NamedTuple):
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

    async def post(self, body: Mapping[str, Any]) -> Answer:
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

    async def _attempt(self, data: bytes) -> Answer:
        import aiohttp

        session, started = self._session or self._connect(), time.monotonic()
        try:
            # A redirect would carry the key to another host.
            async with session.post(self._url, data=data, allow_redirects=False) as response:
                content = await _content(response)
        except aiohttp.ClientConnectorError as error:
            remedy = "Start the server or correct `base_url`, then run again to resume."
            raise _Retry(Halt(f"Cannot reach {self._url}: {error.os_error}.", remedy)) from None
        except TimeoutError:
            # Not retried: the server may still be working, and charging for it.
            raise InfrastructureError(f"no reply within {self._timeout:g} seconds", NOT_REPORTED) from None
        except aiohttp.ClientError as error:
            raise _Retry(InfrastructureError(f"the connection failed ({type(error).__name__})")) from None
        if response.status != 200:
            raise _failure(response.status, response.headers, content.decode(errors="replace"), self._url)
        try:
            return Answer(json.loads(content), time.monotonic() - started)
        except (ValueError, RecursionError):
            raise InfrastructureError("the server's reply is not JSON", NOT_REPORTED) from None

    def _connect(self) -> "aiohttp.ClientSession":
        import aiohttp

        self._session = aiohttp.ClientSession(
            headers=self._headers,
            timeout=aiohttp.ClientTimeout(total=self._timeout),
            # The scheduler bounds concurrency. A second queue here would count as the model's time.
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=proxy_for(self._url),
        )
        return self._session


def proxy_for(url: str) -> str | None:
    """Looked up once. aiohttp's own `trust_env` does it for every request, and reads `.netrc` too."""
    parts = urlsplit(url)
    if parts.hostname in ("localhost", "127.0.0.1", "::1"):
        return None
    from urllib.request import getproxies, proxy_bypass

    return None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)


async def _content(response: "aiohttp.ClientResponse") -> bytes:
    content = bytearray()
    while chunk := await response.content.readany():
        content += chunk
        if len(content) > limits.MODEL_REPLY_BYTES:
            raise InfrastructureError(f"the reply passes {limits.MODEL_REPLY_BYTES:,} bytes", NOT_REPORTED)
    return bytes(content)


def _failure(status: int, headers: Mapping[str, str], text: str, url: str) -> Exception:
    message = f"HTTP {status}: {error_message(text)}"
    if status in (400, 429) and any(sign in text for sign in OUT_OF_CREDIT):
        return Halt(f"{url} answered {message}", _SET_UP_REMEDIES[402])
    if status in _SET_UP_REMEDIES or 300 <= status < 400:
        return Halt(f"{url} answered {message}", _SET_UP_REMEDIES.get(status, "Check `base_url`."))
    if (status < 500 and status not in (408, 409, 429)) or headers.get("x-should-retry") == "false":
        return InfrastructureError(message)
    wait = retry_after(headers)
    if wait is not None and wait > limits.RETRY_AFTER_SECONDS:
        return Halt(f"{url} asks for a wait of {wait:,.0f} seconds ({message})", "Run again later to resume.")
    return _Retry(InfrastructureError(message), 1.0 if status in (429, 529) else 0.25, wait)


def error_message(text: str) -> str:
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        return str(json.loads(text)["error"]["message"])
    return text


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds, from OpenAI's `retry-after-ms` or the standard header, which may also be a date."""
    from email.utils import parsedate_to_datetime

    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * unit)
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
