"""The server behind `apex review`."""

import asyncio
import os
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
from apex_refinery.web.guards import HOST, Gate, add_headers
from apex_refinery.web.routes import ROUTES
from apex_refinery.web.visit import Page, Redirect, View, Visit, status_of


@asynccontextmanager
async def serving(folder: Path, port: int, notify: Notify) -> AsyncIterator[Gate]:
    """Serve the repository that holds `folder`. Port 0 takes any that is free."""
    with open_workspace(folder, notify) as workspace:
        folder = workspace.repository.root
    # Operations block, and share caches. One thread runs them in turn, and finishes its last on the way out.
    with _listener(port) as listener, ThreadPoolExecutor(1) as worker:
        gate = Gate(listener.getsockname()[1])
        site = _Site(Visit(folder, gate.root, {}, []), worker, notify)
        runner = web.AppRunner(site.application(gate), access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            yield gate
        finally:
            await runner.cleanup()


def _listener(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        remedy = "Name another with --port, or leave that out to take a free one."
        raise ApexError(f"Cannot listen on port {port}: {reason}.", remedy) from None


class _Site:
    def __init__(self, blank: Visit, worker: ThreadPoolExecutor, notify: Notify) -> None:
        self._blank, self._worker, self._notify = blank, worker, notify

    def application(self, gate: Gate) -> web.Application:
        application = web.Application(middlewares=[gate.admit])
        application.on_response_prepare.append(add_headers)
        for method, path, view in ROUTES:
            application.router.add_route(method, gate.root + path, self._handler(view))
        return application

    def _handler(self, view: View) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            visit = self._blank.replace(fields=await _fields(request))
            answer = await asyncio.get_running_loop().run_in_executor(self._worker, self._answer, view, visit)
            if isinstance(answer, Redirect):
                raise web.HTTPSeeOther(answer.location)
            return web.Response(text=answer.html, status=answer.status, content_type="text/html")

        return handle

    def _answer(self, view: View, visit: Visit) -> Page | Redirect:
        """The one boundary that tells a user's mistake from a bug."""
        try:
            return view(visit)
        except ApexError as error:
            status, said = status_of(error), (error.message, error.remedy)
        except OSError as error:
            remedy = "Check that you may use it and that the disk has room, then try again."
            status, said = 500, (f"{error.filename or 'A file'}: {error.strerror or error}.", remedy)
        except Exception as error:
            self._notify(redact(traceback.format_exc()))
            status, said = 500, (f"Apex has a bug: {error!r}", "Please report it, with the terminal's trace.")
        return visit.page("problem", status, message=redact(said[0]), remedy=redact(said[1]))


async def _fields(request: web.Request) -> dict[str, str]:
    try:
        given = await request.post() if request.method == "POST" else request.query
    except (ValueError, LookupError):
        raise web.HTTPBadRequest(text="The form cannot be read. Send it from the page.\n") from None
    return {name: it for name, it in given.items() if isinstance(it, str)} | dict(request.match_info)
