"""Runs inside a sandbox that has no network, as `relay.py PROXY MODEL COMMAND...`. Standard library only.

It offers those two socket files, either of which may be left empty, on the sandbox's own loopback, where
ordinary clients can reach them.
"""

import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress

# Not 127.0.0.1, so that NO_PROXY can name it and leave the allowed destinations on that host to the proxy.
MODEL_ADDRESS = ("127.0.0.2", 18080)


def proxy_variables(port: int) -> dict[str, str]:
    names = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
    return dict.fromkeys(names, f"http://127.0.0.1:{port}") | {"NODE_USE_ENV_PROXY": "1"}


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _serve(listener: socket.socket, path: str) -> None:
    if sys.platform == "win32":
        raise NotImplementedError("Windows has no sandbox to relay from.")
    while True:
        client, _ = listener.accept()
        outside = socket.socket(socket.AF_UNIX)
        outside.connect(path)
        for ends in ((client, outside), (outside, client)):
            threading.Thread(target=_copy, args=ends, daemon=True).start()


def _offer(path: str, address: tuple[str, int]) -> int:
    listener = socket.create_server(address)
    threading.Thread(target=_serve, args=(listener, path), daemon=True).start()
    return int(listener.getsockname()[1])


def _main(proxy_path: str, model_path: str, argv: list[str]) -> int | str:
    variables = proxy_variables(_offer(proxy_path, ("127.0.0.1", 0))) if proxy_path else {}
    if model_path:
        _offer(model_path, MODEL_ADDRESS)
    try:
        return subprocess.call(argv, env=os.environ | variables)
    except OSError as error:
        return f"bwrap: execvp {argv[0]}: {error.strerror}"


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1], sys.argv[2], sys.argv[3:]))
