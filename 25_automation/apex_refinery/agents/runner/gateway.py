"""The proxy between a trial and its model. It adds the secret, so that the sandbox never holds it."""

import json
import re
import tempfile
import time
import zlib
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from pathlib import Path

import aiohttp
from aiohttp import web

from apex_refinery.agents.runner.options import Login, new_placeholder
from apex_refinery.common import limits
from apex_refinery.common.http import HttpClient, HttpError, Unreachable
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.engine.errors import Halt
from apex_refinery.engine.runners.api_errors import error_message, is_flagged, is_out_of_credit, retry_after
from apex_refinery.engine.runners.http import halt_for
from apex_refinery.engine.sandbox.relay import MODEL_ADDRESS

_RESUME = "run the same command again to resume. Every finished trial is kept."
_HOSTED_TOOL = re.compile(r"web_|mcp|code_execution|code_interpreter|file_search")
_HOSTED_KEYS = ("mcp_servers", "web_search_options")
_FETCHED_KEYS = ("url", "image_url", "file_url")
# A schema, or the arguments of an earlier call, may hold any key.
_FREE_FORM = ("input_schema", "parameters", "schema")
_GZIP_OR_DEFLATE = 47
# The agent's tools can reach the gateway too, and must get at nothing else that the account may do.
_TURNS = ("/v1/messages", "/responses", "/codex/responses", "/chat/completions")
_PATHS = (*_TURNS, "/v1/messages/count_tokens", "/responses/compact")
_HOP_HEADERS = ("host", "connection", "keep-alive", "content-length", "transfer-encoding", "accept-encoding")


class ServerRefusal(Struct):
    halt: Halt
    # If false, the agent may try again, and the run halts only if it gives up.
    is_final: bool


def refusal(status: int, headers: Mapping[str, str], text: str, login: Login) -> ServerRefusal | None:
    """For a response that halts the whole run."""
    said = f"{login.url} answered HTTP {status}: {one_line(error_message(text), 200)}"
    if is_out_of_credit(status, text):
        remedy = f"Add credit to the account or raise its limit, then {_RESUME}"
        return ServerRefusal(Halt(said, remedy), True)
    if status == 429:
        return _limit(headers, text, said)
    if status in (401, 403) and not is_flagged(status, text):
        source = login.variable or login.file or "the variable that `api_key_env` names"
        secret = "token (they expire)" if login.uses_subscription else "key"
        return ServerRefusal(Halt(said, f"Put a valid {secret} in {source}, then {_RESUME}"), status == 401)
    if status in (404, 405) or 300 <= status < 400:
        return ServerRefusal(Halt(said, "Check `base_url` and `model`."), status != 404)
    return None


def _limit(headers: Mapping[str, str], text: str, said: str) -> ServerRefusal:
    is_used_up = headers.get("anthropic-ratelimit-unified-status") == "rejected" or "usage_limit" in text
    wait = retry_after(headers) or 0
    stated = re.search(r'"resets_at":\s*(\d{1,10})\b', text)
    reset = headers.get("anthropic-ratelimit-unified-reset") or (stated[1] if stated else "")
    until = int(reset) if is_used_up and re.fullmatch(r"\d{1,10}", reset) else wait and time.time() + wait
    when = time.strftime("After %Y-%m-%d %H:%M UTC", time.gmtime(until)) if until else "Once it is lifted"
    message = f"The run is paused by a {'usage' if is_used_up else 'rate'} limit. {said}"
    return ServerRefusal(Halt(message, f"{when}, {_RESUME}"), is_used_up or wait > limits.RETRY_AFTER_SECONDS)


def reaches_the_web(body: bytes, encoding: str) -> bool:
    """Whether the vendor's servers would go online, outside any sandbox. True also for an unreadable call."""
    try:
        if encoding:
            body = zlib.decompressobj(_GZIP_OR_DEFLATE).decompress(body, limits.TRIAL_FILE_BYTES)
        return any(map(_needs_the_web, _objects(json.loads(body))))
    except (ValueError, RecursionError, zlib.error):
        return True


def _objects(value: object) -> Iterator[dict[str, object]]:
    if isinstance(value, list):
        for item in value:
            yield from _objects(item)
    elif isinstance(value, dict):
        yield value
        is_call = value.get("type") == "tool_use" and "model" not in value
        skipped = (*_FREE_FORM, "input") if is_call else _FREE_FORM
        yield from _objects([item for key, item in value.items() if key not in skipped])


def _needs_the_web(fields: dict[str, object]) -> bool:
    tools = listed if isinstance(listed := fields.get("tools"), list) else []
    addresses = (it for it in map(fields.get, _FETCHED_KEYS) if isinstance(it, str))
    return (
        any(map(fields.get, _HOSTED_KEYS))
        or any(isinstance(it, dict) and _is_hosted(it) for it in tools)
        or any(not it.startswith("data:") for it in addresses)
    )


def _is_hosted(tool: dict[str, object]) -> bool:
    """OpenAI's `shell` runs on the agent's side, unless it is given a container."""
    place = tool.get("environment")
    has_container = isinstance(place, dict) and place.get("type") != "local"
    return has_container or bool(_HOSTED_TOOL.match(str(tool.get("type"))))


class GatewayAddress(Struct):
    """The agent connects to `host` and `port`. The launcher forwards that to `listener`."""

    host: str
    port: int
    listener: Path | int


class Gateway:
    def __init__(self, login: Login, max_turns: int | None = None, *, is_live: bool = False) -> None:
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
        if request.method != "POST" or request.path not in _PATHS:
            return _error(404, "This gateway passes on calls of the model, and nothing else.")
        self.is_out_of_turns = self._max_turns is not None and self.turns >= self._max_turns
        if self.is_out_of_turns or (self.refused and self.refused.is_final):
            return _stop()
        try:
            return await self._forward(request)
        except HttpError as error:
            self.refused = ServerRefusal(halt_for(error), False) if isinstance(error, Unreachable) else None
        self._note_outcome(request, "the connection failed")
        return _error(502, "The connection to the model's server failed.")

    async def _forward(self, request: web.BaseRequest) -> web.StreamResponse:
        body = await request.clone(client_max_size=limits.TRIAL_FILE_BYTES).read()
        if not self._may_pass(body, request.headers.get("content-encoding", "")):
            return _error(400, "Only live side effects let the model's server reach the web for a trial.")
        headers = self._login.headers(_passed_on(request.headers), self.placeholder)
        url = self._login.url + request.path
        call = self._client.stream("POST", url, params=request.query, data=body, headers=headers)
        async with call as answer:
            if answer.status != 200:
                self._note_outcome(request, f"HTTP {answer.status}")
                return await self._failure(answer)
            self._note_outcome(request, None)
            self.turns += request.path in _TURNS
            self.refused = self.refused if self.refused and self.refused.is_final else None
            return await _streamed(answer, request)

    def _note_outcome(self, request: web.BaseRequest, failure: str | None) -> None:
        if "x-openai-subagent" in request.headers:
            self.failed_threads.pop(thread := request.headers.get("thread-id", ""), None)
            self.failed_threads |= {thread: failure} if failure else {}

    def _may_pass(self, body: bytes, encoding: str) -> bool:
        is_unreadable = encoding == "zstd" and self._login.takes_zstd
        return self._is_live or is_unreadable or not reaches_the_web(body, encoding)

    async def _failure(self, answer: aiohttp.ClientResponse) -> web.Response:
        text = await answer.text(errors="replace")
        if self._login.secret:  # Some servers quote the key that they refuse.
            text = text.replace(self._login.secret, "[REDACTED:key]")
        if not (self.refused and self.refused.is_final):
            self.refused = refusal(answer.status, answer.headers, text, self._login)
        if self.refused and self.refused.is_final:
            return _stop()
        return web.Response(status=answer.status, body=text.encode(), headers=_passed_back(answer))


async def _streamed(answer: aiohttp.ClientResponse, request: web.BaseRequest) -> web.StreamResponse:
    response = web.StreamResponse(headers=_passed_back(answer))
    # If either side hangs up, the agent sees a stream that lacks its last event.
    with suppress(aiohttp.ClientError, ConnectionError):
        await response.prepare(request)
        async for chunk in answer.content.iter_any():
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
