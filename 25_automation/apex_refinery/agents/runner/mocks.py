"""A case's mock MCP servers. The gateway serves them, so their answers stay outside the sandbox."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from apex_refinery.common.text import decode_output, one_line
from apex_refinery.engine.cases.setup import ToolMock
from apex_refinery.engine.check_types import patterns
from apex_refinery.engine.values import as_text, bytes_from_json

_TYPES = {"string": (str,), "number": (int, float), "boolean": (bool,), "array": (list,), "object": (dict,)}
_PLACEHOLDER = re.compile(r"\{\{\s*(?:input\.([^{}\s]+)|file:((?:[^{}]|\{input\.[^{}]+\})+?))\s*\}\}")
_ANY_INPUT = {"type": "object", "additionalProperties": True}
_PROTOCOL = "2025-06-18"


class MockServers:
    def __init__(self, mocks: Mapping[str, Mapping[str, ToolMock]]) -> None:
        # By the path of each server's address. A name could hold anything.
        self.names = {f"/mcp/{number}": name for number, name in enumerate(mocks)}
        self._mocks = mocks
        # Set by the first call that breaks its mock's `expect`. The trial then fails.
        self.violation: str | None = None

    def answer(self, path: str, message: Any) -> dict[str, Any] | None:
        """The JSON-RPC response, or None for a notification."""
        if not isinstance(message, dict) or "id" not in message:
            return None
        try:
            outcome = {
                "result": self._result(self.names[path], message["method"], message.get("params") or {})
            }
        except (LookupError, TypeError, AttributeError):
            outcome = {"error": {"code": -32601, "message": "The mock has no such method or tool."}}
        return {"jsonrpc": "2.0", "id": message["id"], **outcome}

    def _result(self, server: str, method: str, params: dict[str, Any]) -> dict[str, Any]:
        if method == "tools/call":
            text, is_error = self._call(server, params["name"], params.get("arguments") or {})
            return {"content": [{"type": "text", "text": text}], "isError": is_error}
        tools = [
            {"name": name, "description": it.description, "inputSchema": it.input_schema or _ANY_INPUT}
            for name, it in self._mocks[server].items()
        ]
        about = {"name": server, "version": "0"}
        start = {"protocolVersion": _PROTOCOL, "capabilities": {"tools": {}}, "serverInfo": about}
        results: dict[str, dict[str, Any]] = {"initialize": start, "tools/list": {"tools": tools}, "ping": {}}
        return results[method]

    def _call(self, server: str, tool: str, given: object) -> tuple[str, bool]:
        mock = self._mocks[server][tool]
        for fault in _violations(mock, given):
            self.violation = self.violation or f"its call of {server}'s {tool} breaks `expect`: {fault}"
            return fault, True
        try:
            return _PLACEHOLDER.sub(lambda found: _filled(found, mock, given), mock.reply), mock.error
        except KeyError as error:
            return f"{{{{file:{error.args[0]}}}}}: no such fixture", True


def _filled(found: re.Match[str], mock: ToolMock, given: object) -> str:
    """Raises KeyError for a file that the mock lacks."""
    if found[1]:
        return _text_at(found[1], given)
    name = re.sub(r"\{input\.([^{}]+)\}", lambda field: _text_at(field[1], given), found[2])
    return decode_output(bytes_from_json(mock.files[name.strip().removeprefix("./")]))


def _text_at(path: str, given: object) -> str:
    return "" if (value := _value_at(path, given)) is None else as_text(value)


def _value_at(path: str, value: Any) -> Any:
    with suppress(LookupError, TypeError, ValueError):
        for step in path.split("."):
            value = value[int(step) if isinstance(value, list) else step]
        return value
    return None


def _violations(mock: ToolMock, given: object) -> Iterator[str]:
    for path, wanted in mock.expect.items():
        if not _fits(value := _value_at(path, given), wanted):
            shown = "missing" if value is None else one_line(json.dumps(value, ensure_ascii=False), 100)
            yield f"{path} is {shown}, not {as_text(wanted)}"


def _fits(value: object, wanted: object) -> bool:
    if isinstance(wanted, str) and wanted in _TYPES:
        return type(value) in _TYPES[wanted]
    if isinstance(wanted, str) and (written := re.fullmatch(r"(?s)/(.+)/([is]*)", wanted)):
        with suppress(TimeoutError, ValueError):
            return value is not None and patterns.matches(written[1], as_text(value), written[2])
        return False
    return as_text(value) in map(as_text, wanted if isinstance(wanted, list) else [wanted])
