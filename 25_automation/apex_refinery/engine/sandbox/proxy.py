"""The one proxy through which isolated commands reach their named destinations."""

import asyncio
import sys
from asyncio import StreamReader, StreamWriter
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

from apex_refinery.engine.sandbox.policy import SideEffects

_HOP_HEADERS = (b"proxy-", b"connection:", b"host:")
_MOST_REMEMBERED = 100


class Proxy:
    def __init__(self, policy: SideEffects) -> None:
        self._policy = policy
        self._server: asyncio.Server | None = None
        self._clients: set[asyncio.Task[None]] = set()
        self.refused: set[str] = set()

    async def start(self, socket_file: Path | None) -> Path | int:
        if sys.platform != "win32" and socket_file:
            self._server = await asyncio.start_unix_server(self._accept, socket_file)
            return socket_file
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        return int(self._server.sockets[0].getsockname()[1])

    async def close(self) -> None:
        if self._server:
            self._server.close()
        for client in self._clients:
            client.cancel()
        await asyncio.gather(*self._clients, return_exceptions=True)

    def _accept(self, reader: StreamReader, writer: StreamWriter) -> None:
        client = asyncio.create_task(self._serve(reader, writer))
        self._clients.add(client)
        client.add_done_callback(self._clients.discard)

    async def _serve(self, reader: StreamReader, writer: StreamWriter) -> None:
        with closing(writer):
            try:
                await self._forward(await reader.readuntil(b"\r\n\r\n"), reader, writer)
            except (ValueError, EOFError, asyncio.LimitOverrunError):
                writer.write(_answer("400 Bad Request"))
            except OSError:
                writer.write(_answer("502 Bad Gateway"))

    async def _forward(self, head: bytes, reader: StreamReader, writer: StreamWriter) -> None:
        request, *headers = head.removesuffix(b"\r\n\r\n").split(b"\r\n")
        method, target, version = request.decode("ascii").split(" ")
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        host, port = url.hostname or "", url.port or 80
        if not self._policy.permits(host, port):
            if len(self.refused) < _MOST_REMEMBERED:
                self.refused.add(f"{host}:{port}")
            writer.write(_answer("403 Not An Allowed Destination"))
            return
        from_server, to_server = await asyncio.open_connection(host, port)
        with closing(to_server):
            if method == "CONNECT":
                writer.write(b"HTTP/1.1 200 Connection Established\r\n\r\n")
            else:
                path = (url.path or "/") + (f"?{url.query}" if url.query else "")
                # One request a connection, so that each is checked.
                own = (
                    f"{method} {path} {version}\r\nHost: {url.netloc.rpartition('@')[2]}\r\nConnection: close"
                )
                kept = [header for header in headers if not header.lower().startswith(_HOP_HEADERS)]
                to_server.write(b"\r\n".join([own.encode(), *kept, b"", b""]))
            await asyncio.gather(_copy(reader, to_server), _copy(from_server, writer))


async def _copy(reader: StreamReader, writer: StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
    with suppress(OSError):
        writer.write_eof()


def _answer(status: str) -> bytes:
    return f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode()
