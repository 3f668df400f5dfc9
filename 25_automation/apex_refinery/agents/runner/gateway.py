"""The proxy between a trial and its model. It meters calls, and adds the secret that the sandbox lacks."""

import math
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing, suppress
from pathlib import Path

import aiohttp
from aiohttp import web

from apex_refinery.agents.runner.hosted_tools import reaches_the_web, read_call
from apex_refinery.agents.runner.meter import MeteredCall, TrialMeter
from apex_refinery.agents.runner.mocks import MockServers
from apex_refinery.agents.runner.options import Login, new_placeholder
from apex_refinery.agents.runner.refusals import ServerRefusal, refusal
from apex_refinery.common import limits
from apex_refinery.common.http import HttpClient, HttpError, Unreachable
from apex_refinery.common.structs import Struct
from apex_refinery.engine.runners.api_errors import retry_after
from apex_refinery.engine.runners.http import halt_for
from apex_refinery.engine.sandbox.relay import MODEL_ADDRESS

# The agent's tools can reach the gateway too, and must get at nothing else that the account may do.
_TURNS = ("/v1/messages", "/responses", "/codex/responses", "/chat/completions")
_FREE = "/v1/messages/count_tokens"
_PATHS = (*_TURNS, _FREE, "/responses/compact")
_HOP_HEADERS = ("host", "connection", "keep-alive", "content-length", "transfer-encoding", "accept-encoding")


class GatewayAddress(Struct):
    """The agent connects to `host` and `port`. The launcher forwards that to `listener`."""

    host: str
    port: int
    listener: Path | int


class Gateway:
    def __init__(
        self,
        login: Login,
        meter: TrialMeter,
        max_turns: int | None = None,
        *,
        is_live: bool = False,
        mocks: MockServers | None = None,
    ) -> None:
        self.meter, self.mocks = meter, mocks or MockServers({})
        self._login, self._max_turns, self._is_live = login, max_turns, is_live
        self.placeholder = new_placeholder()
        self.turns, self.is_out_of_turns = 0, False
        # The refusal of the latest call. A final one is kept.
        self.refused: ServerRefusal | None = None
        # Why the latest call of a thread failed. Codex goes on without a failed subagent, and says nothing.
        self.failed_threads: dict[str, str] = {}

    @asynccontextmanager
    async def serving(self, on_socket_file: bool) -> AsyncIterator[GatewayAddress]:
        async with AsyncExitStack() as stack:
            self._client = await stack.enter_async_context(aclosing(HttpClient(self._login.url)))
            try:
                self._client.open()
            except Unreachable as error:
                raise halt_for(error) from None
            server = web.Server(
                self._handle, access_log=None, auto_decompress=False, handler_cancellation=True
            )
            runner = web.ServerRunner(server, shutdown_timeout=0.1)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            if on_socket_file:
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="apex-model-"))
                await web.UnixSite(runner, file := Path(folder, "socket").resolve()).start()
                yield GatewayAddress(*MODEL_ADDRESS, file)
            else:
                await web.TCPSite(runner, "127.0.0.1", 0).start()
                yield GatewayAddress("127.0.0.1", runner.addresses[0][1], runner.addresses[0][1])

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if not any(self.placeholder in value for value in request.headers.values()):
            return _error(401, "This gateway serves one trial's agent.")
        if request.path in self.mocks.names:
            return await self._mocked(request)
        if request.method != "POST" or request.path not in _PATHS:
            return _error(404, "This gateway passes on calls of the model, and nothing else.")
        if self.mocks.violation:
            return _stop()
        self.is_out_of_turns = self._max_turns is not None and self.turns >= self._max_turns
        if self.is_out_of_turns or (self.refused and self.refused.is_final) or not await self.meter.admits():
            return _stop()
        try:
            return await self._forward(request)
        except HttpError as error:
            self.refused = ServerRefusal(halt_for(error), False) if isinstance(error, Unreachable) else None
        self._note_outcome(request, "the connection failed")
        return _error(502, "The connection to the model's server failed.")

    async def _mocked(self, request: web.BaseRequest) -> web.Response:
        if request.method != "POST":
            return web.Response(status=405)
        body = await request.clone(client_max_size=limits.TRIAL_FILE_BYTES).read()
        answer = self.mocks.answer(request.path, read_call(body, ""))
        return web.json_response(answer) if answer else web.Response(status=202)

    async def _forward(self, request: web.BaseRequest) -> web.StreamResponse:
        body = await request.clone(client_max_size=limits.TRIAL_FILE_BYTES).read()
        encoding = request.headers.get("content-encoding", "")
        asked = read_call(body, encoding)
        is_unreadable = encoding == "zstd" and self._login.takes_zstd
        if not (self._is_live or is_unreadable) and reaches_the_web(asked):
            return _error(400, "Only live side effects let the model's server reach the web for a trial.")
        headers = self._login.headers(_passed_on(request.headers), self.placeholder)
        url = self._login.url + request.path
        call = self._client.stream("POST", url, params=request.query, data=body, headers=headers)
        with closing(self.meter.call(asked, len(body))) as metered:
            try:
                async with call as answer:
                    metered.is_charged = answer.status == 200 and request.path != _FREE
                    if answer.status != 200:
                        self._note_outcome(request, f"HTTP {answer.status}")
                        return await self._failure(answer)
                    self._note_outcome(request, None)
                    self.turns += request.path in _TURNS
                    self.refused = self.refused if self.refused and self.refused.is_final else None
                    return await _streamed(answer, request, metered)
            except Unreachable:
                metered.is_charged = False
                raise

    def _note_outcome(self, request: web.BaseRequest, failure: str | None) -> None:
        if "x-openai-subagent" in request.headers:
            self.failed_threads.pop(thread := request.headers.get("thread-id", ""), None)
            self.failed_threads |= {thread: failure} if failure else {}

    async def _failure(self, answer: aiohttp.ClientResponse) -> web.Response:
        text = await answer.text(errors="replace")
        if self._login.secret:  # Some servers quote the key that they refuse.
            text = text.replace(self._login.secret, "[REDACTED:key]")
        if not (self.refused and self.refused.is_final):
            self.refused = refusal(answer.status, answer.headers, text, self._login)
        if self.refused and self.refused.is_final:
            return _stop()
        # Agents look for a delay only in the headers.
        wait = retry_after(answer.headers, text)
        headers = ({"retry-after": str(math.ceil(wait))} if wait else {}) | _passed_back(answer)
        return web.Response(status=answer.status, body=text.encode(), headers=headers)


async def _streamed(
    answer: aiohttp.ClientResponse, request: web.BaseRequest, metered: MeteredCall
) -> web.StreamResponse:
    response = web.StreamResponse(headers=_passed_back(answer))
    # If either side hangs up, the agent sees a stream that lacks its last event.
    with suppress(aiohttp.ClientError, ConnectionError):
        await response.prepare(request)
        async for chunk in answer.content.iter_any():
            # First, so that the agent's next call finds this one counted.
            metered.read(chunk)
            await response.write(chunk)
    return response


def _passed_on(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items() if name.lower() not in _HOP_HEADERS}


def _passed_back(answer: aiohttp.ClientResponse) -> dict[str, str]:
    headers = _passed_on(answer.headers)
    return {name: headers[name] for name in headers if name not in ("content-encoding", "set-cookie")}


def _stop() -> web.Response:
    """No agent retries this status, so it ends at once and reports what it has used."""
    return _error(400, "Apex has ended this trial.")


def _error(status: int, message: str) -> web.Response:
    body = {"type": "error", "error": {"type": "gateway", "message": message}}
    return web.json_response(body, status=status)
