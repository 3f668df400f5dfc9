"""Telling whether a call would have the vendor's servers go online, outside any sandbox."""

import json
import re
import zlib
from collections.abc import Iterator

from apex_refinery.common import limits

_HOSTED_TOOL = re.compile(r"web_|mcp|code_execution|code_interpreter|file_search")
_HOSTED_KEYS = ("mcp_servers", "web_search_options")
_FETCHED_KEYS = ("url", "image_url", "file_url")
# A schema, or the arguments of an earlier call, may hold any key.
_FREE_FORM = ("input_schema", "parameters", "schema")
_GZIP_OR_DEFLATE = 47


def read_call(body: bytes, encoding: str) -> object:
    """The call's JSON, or None if it cannot be read."""
    try:
        if encoding:
            body = zlib.decompressobj(_GZIP_OR_DEFLATE).decompress(body, limits.TRIAL_FILE_BYTES)
        return json.loads(body)
    except (ValueError, RecursionError, zlib.error):
        return None


def reaches_the_web(call: object) -> bool:
    """True also for a call that could not be read."""
    try:
        return call is None or any(map(_needs_the_web, _objects(call)))
    except RecursionError:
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
