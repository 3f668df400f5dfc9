"""Typed results as JSON, for the command line and the MCP server."""

from typing import Any


def plain(value: Any) -> Any:
    """Typed results as the dictionaries and lists that JSON holds."""
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value
