"""Runs inside a sandbox that has no network, as `relay.py SOCKET COMMAND...`. Standard library only.

It offers the proxy's socket file on the sandbox's own loopback, where ordinary clients can reach it.
"""

import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress


def proxy_variables(port: int) -> dict[str, str]:
    names = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
    return dict.fromkeys(names, f"http://127.0.0.1:{port}") | {"NODE_USE_ENV_PROXY": "1"}


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _serve(listener: socket.socket, proxy_path: str) -> None:
    while True:
        client, _ = listener.accept()
        proxy = socket.socket(socket.AF_UNIX)
        proxy.connect(proxy_path)
        for ends in ((client, proxy), (proxy, client)):
            threading.Thread(target=_copy, args=ends, daemon=True).start()


def _main(proxy_path: str, argv: list[str]) -> int | str:
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=_serve, args=(listener, proxy_path), daemon=True).start()
    try:
        return subprocess.call(argv, env=os.environ | proxy_variables(listener.getsockname()[1]))
    except OSError as error:
        return f"bwrap: execvp {argv[0]}: {error.strerror}"


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1], sys.argv[2:]))
