"""Who may talk to the server: only a browser that was given this launch's address, from its own pages."""

import secrets

from aiohttp import web
from aiohttp.typedefs import Handler

from apex_refinery.web.renderer import content_policy

HOST = "127.0.0.1"


class Gate:
    """The token is a part of the path. A cookie would be sent to every other server on this host too."""

    def __init__(self, port: int) -> None:
        self.root = f"/{secrets.token_urlsafe(24)}"
        self._origin = f"http://{HOST}:{port}"
        # A browser leaves out the default port.
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in (HOST, "localhost")}
        self._ticket: str | None = None

    @property
    def url(self) -> str:
        return f"{self._origin}{self.root}/"

    def ticket_url(self) -> str:
        """It leads to `url` once. Other users can read the arguments that a browser is started with."""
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


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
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
