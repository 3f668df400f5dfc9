"""The HTTP client: proxies, deadlines, a limit on size, no redirects, and errors that hold no secret.

aiohttp is imported late, because planning a run makes clients that send nothing.
"""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode_output

if TYPE_CHECKING:
    from aiohttp import ClientResponse, ClientSession

LOOPBACK = ("localhost", "127.0.0.1", "::1")
_SECONDS_TO_CONNECT = 30
_HEADER_BYTES = 1 << 16
_CHECK_THE_PROXY = "Correct HTTPS_PROXY, HTTP_PROXY or ALL_PROXY, or put the server in NO_PROXY"
# Given the media type and the bytes so far, says whether a stream that stays open has ended.
IsComplete = Callable[[str, bytearray], bool]


class HttpError(Exception):
    """No whole response came. Unless it is `Unreachable`, the server may have acted on the request."""


class Unreachable(HttpError):
    def __init__(self, url: str, reason: str, remedy: str = "Start the server or correct `base_url`") -> None:
        super().__init__(f"Cannot reach {url}: {reason}.")
        self.remedy = remedy


class DeadlinePassed(HttpError):
    pass


class ResponseTooLarge(HttpError):
    pass


class HttpResponse(Struct):
    status: int
    headers: Mapping[str, str]
    media_type: str
    content: bytes

    @property
    def text(self) -> str:
        return decode_output(self.content)


class HttpClient:
    """Connections to the server of `url`. It sends each request once, and raises only HttpError."""

    def __init__(self, url: str, timeout: float | None = None) -> None:
        self._url, self._timeout = url, timeout
        self._session: ClientSession | None = None

    @asynccontextmanager
    async def stream(self, method: str, url: Any, **request: Any) -> AsyncIterator["ClientResponse"]:
        """`url` and `request` are aiohttp's own arguments."""
        import aiohttp

        try:
            # A redirect would carry a key to another host.
            async with self.open().request(method, url, allow_redirects=False, **request) as response:
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _explain(error, self._url, self._timeout) from None

    async def send(
        self, method: str, url: Any, is_complete: IsComplete | None = None, **request: Any
    ) -> HttpResponse:
        content = bytearray()
        async with self.stream(method, url, **request) as response:
            while chunk := await response.content.readany():
                content += chunk
                if len(content) > limits.MODEL_REPLY_BYTES:
                    raise ResponseTooLarge(f"the reply passes {limits.MODEL_REPLY_BYTES:,} bytes")
                if is_complete and is_complete(response.content_type, content):
                    break
        return HttpResponse(response.status, response.headers, response.content_type, bytes(content))

    async def aclose(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    def open(self) -> "ClientSession":
        """Done by the first request, unless the caller wants to keep it out of a measured time."""
        import aiohttp

        if self._session:
            return self._session
        # It has no default headers, because those would also go to a proxy.
        self._session = aiohttp.ClientSession(
            proxy=_proxy_for(self._url),
            timeout=aiohttp.ClientTimeout(total=self._timeout, sock_connect=_SECONDS_TO_CONNECT),
            # Callers bound concurrency. A second queue here would count as the server's time.
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            max_field_size=_HEADER_BYTES,
        )
        # aiohttp would repeat a PUT whose connection drops, and has no public switch for that.
        self._session._retry_connection = False
        return self._session


def send_and_wait(
    method: str, url: str, timeout: float, is_complete: IsComplete, **request: Any
) -> HttpResponse:
    """One request from synchronous code in any thread, even one that runs a loop. `url` is already quoted."""
    from yarl import URL

    async def send() -> HttpResponse:
        async with aclosing(HttpClient(url, timeout)) as client:
            return await client.send(method, URL(url, encoded=url.isascii()), is_complete, **request)

    future = asyncio.run_coroutine_threadsafe(send(), _background_loop(os.getpid()))
    try:
        return future.result()
    finally:
        # After Ctrl-C, the request must not go out behind the one that undoes it.
        future.cancel()


@cache
def _background_loop(process: int) -> asyncio.AbstractEventLoop:
    """One for each process, because a fork copies no thread."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="apex-http", daemon=True).start()
    return loop


def _proxy_for(url: str) -> str | None:
    """aiohttp's own `trust_env` would look it up for every request, and read `.netrc` too."""
    parts = urlsplit(url)
    if parts.hostname in LOOPBACK:
        return None
    from urllib.request import getproxies, proxy_bypass

    proxies = {} if proxy_bypass(parts.netloc) else getproxies()
    if not (proxy := proxies.get(parts.scheme) or proxies.get("all")):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not proxy.lower().startswith(("http://", "https://")):
        raise Unreachable(url, "its proxy is not an http or https proxy", _CHECK_THE_PROXY)
    return proxy


def _explain(error: Exception, url: str, timeout: float | None) -> HttpError:
    """aiohttp's own wording can hold a proxy's password."""
    import aiohttp

    match error:
        case aiohttp.ClientHttpProxyError():
            return Unreachable(url, f"the proxy answered HTTP {error.status}", _CHECK_THE_PROXY)
        case aiohttp.ClientProxyConnectionError() | aiohttp.InvalidURL():
            return Unreachable(url, "its proxy cannot be reached", _CHECK_THE_PROXY)
        case aiohttp.ClientConnectorCertificateError():
            remedy = "Correct `base_url`, or name your own authority's certificate in SSL_CERT_FILE"
            return Unreachable(url, str(error.certificate_error), remedy)
        case aiohttp.ClientConnectorError():
            return Unreachable(url, str(error.os_error))
        case aiohttp.ConnectionTimeoutError():
            return Unreachable(url, f"no connection within {_SECONDS_TO_CONNECT} seconds")
        case TimeoutError() if timeout:
            return DeadlinePassed(f"no reply within {timeout:g} seconds")
    return HttpError(f"the connection broke off ({type(error).__name__})")
