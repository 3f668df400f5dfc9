"""The client's side of a conversation with a real `apex mcp` process."""

import json
import subprocess
from typing import Any


class McpClient:
    def __init__(self, server: subprocess.Popen) -> None:
        self._server = server
        client = {"name": "benchmark", "version": "1"}
        self.ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self._send(method="notifications/initialized")

    def ask(self, method: str, **parameters: Any) -> bytes:
        """The reply as it came, or nothing if the server has ended."""
        self._send(id=1, method=method, params=parameters)
        return self._server.stdout.readline()

    def call(self, tool: str, arguments: dict[str, Any]) -> str:
        """The text of the tool's result, which is JSON. Any other reply is returned whole."""
        reply = self.ask("tools/call", name=tool, arguments=arguments).decode()
        result = json.loads(reply or "{}").get("result")
        return result["content"][0]["text"] if result else reply

    def _send(self, **message: Any) -> None:
        self._server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self._server.stdin.flush()
