"""The server behind `apex review`."""

import asyncio
import os
import secrets
import socket
import traceback
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from apex_refinery.common.errors import ApexError
from apex_refinery.common.redaction import redact
from apex_refinery.repository.session import Notify
from apex_refinery.repository.workspace import open_workspace
from apex_refinery.web.page_request import Page, PageRequest, Redirect, View, status_of
from apex_refinery.web.renderer import content_policy
from apex_refinery.web.routes import ROUTES

_HOST = "127.0.0.1"
# The forms' fields that hold a person's own words, which an error must not lose.
_WRITTEN_FIELDS = ("reason", "override", "objection", "comment", "answer-", "field-")


class AccessGuard:
    """Admits only a browser that was given this launch's address, from the server's own pages.

    The token is a part of the path. A cookie would be sent to every other server on this host too.
    """

    def __init__(self, port: int) -> None:
        self.root = f"/{secrets.token_urlsafe(24)}"
        self._origin = f"http://{_HOST}:{port}"
        # A browser leaves out the default port.
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in (_HOST, "localhost")}
        self._ticket: str | None = None

    @property
    def url(self) -> str:
        return f"{self._origin}{self.root}/"

    def ticket_url(self) -> str:
        """A one-time address that leads to `url`, since other users can read a browser's arguments."""
        self._ticket = f"/{secrets.token_urlsafe(24)}"
        return self._origin + self._ticket

    @web.middleware
    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        host, origin = request.headers.get("Host"), request.headers.get("Origin")
        if host not in self._hosts:
            raise _refusal("This server answers only to its own address.")
        if origin != f"http://{host}" and (origin is not None or request.method not in ("GET", "HEAD")):
            raise _refusal("This server answers only to its own pages.")
        if self._ticket and _same(request.path, self._ticket):
            self._ticket = None
            raise web.HTTPSeeOther(f"{self.root}/")
        if not _same(request.path[: len(self.root)], self.root):
            raise _refusal("This address lacks the token, which is new at each launch.")
        return await handler(request)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(
        {
            "Content-Security-Policy": f"{content_policy()}; frame-ancestors 'none'",
            "Cache-Control": "no-store",
            # Under `no-referrer` a form's Origin would be null.
            "Referrer-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
            "Cross-Origin-Opener-Policy": "same-origin",
            "Cross-Origin-Resource-Policy": "same-origin",
            "Server": "apex",
        }
    )


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())


def _refusal(why: str) -> web.HTTPForbidden:
    return web.HTTPForbidden(text=f"{why}\nOpen the address that `apex review` printed.\n")


@asynccontextmanager
async def serving(folder: Path, port: int, notify: Notify) -> AsyncIterator[AccessGuard]:
    """Serve the repository that holds `folder`. Port 0 takes any that is free."""
    with open_workspace(folder, notify) as workspace:
        folder = workspace.repository.root
    # Operations block, and share caches. One thread runs them in turn, and finishes its last on the way out.
    with _listener(port) as listener, ThreadPoolExecutor(1) as worker:
        guard = AccessGuard(listener.getsockname()[1])
        application = web.Application(middlewares=[guard.admit])
        application.on_response_prepare.append(_add_headers)
        blank = PageRequest(folder, guard.root, {}, [])
        for method, path, view in ROUTES:
            application.router.add_route(method, guard.root + path, _handler(view, blank, worker, notify))
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            yield guard
        finally:
            await runner.cleanup()


def _listener(port: int) -> socket.socket:
    try:
        return socket.create_server((_HOST, port))
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        remedy = "Name another with --port, or leave that out to take a free one."
        raise ApexError(f"Cannot listen on port {port}: {reason}.", remedy) from None


def _handler(view: View, blank: PageRequest, worker: ThreadPoolExecutor, notify: Notify) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        page_request = blank.replace(fields=await _fields(request))
        answer = await asyncio.wrap_future(worker.submit(_answer, view, page_request, notify))
        if isinstance(answer, Redirect):
            raise web.HTTPSeeOther(answer.location)
        return web.Response(text=answer.html, status=answer.status, content_type="text/html")

    return handle


def _answer(view: View, request: PageRequest, notify: Notify) -> Page | Redirect:
    """The one boundary that tells a user's mistake from a bug."""
    try:
        return view(request)
    except ApexError as error:
        status, said = status_of(error), (error.message, error.remedy)
    except OSError as error:
        remedy = "Check that you may use it and that the disk has room, then try again."
        status, said = 500, (f"{error.filename or 'A file'}: {error.strerror or error}.", remedy)
    except Exception as error:
        notify(redact(traceback.format_exc()))
        status, said = 500, (f"Apex has a bug: {error!r}", "Please report it, with the terminal's trace.")
    written = [it for name, it in request.fields.items() if name.startswith(_WRITTEN_FIELDS)]
    return request.page("problem", status, what=redact(said[0]), remedy=redact(said[1]), written=written)


async def _fields(request: web.Request) -> dict[str, str]:
    try:
        given = await request.post()
    except (ValueError, LookupError):
        raise web.HTTPBadRequest(text="The form cannot be read. Send it from the page.\n") from None
    # A browser sends every line break in a form as CRLF.
    typed = {name: it.replace("\r\n", "\n") for name, it in given.items() if isinstance(it, str)}
    return {**request.query, **typed, **request.match_info}
