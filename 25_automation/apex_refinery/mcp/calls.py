"""One call of a tool: check the arguments, run it, and tell a mistake from a bug."""

import json
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from msgspec import to_builtins

from apex_refinery.common.errors import ApexError
from apex_refinery.common.redaction import redact
from apex_refinery.common.text import one_line
from apex_refinery.mcp.overflow import Overflow, as_text
from apex_refinery.mcp.tool import Tool, ToolContext

_ERROR_CHARACTERS = 4_000
_NAMING = ("path", "skill", "source", "cases", "base", "id", "proposal")


class ToolResult(NamedTuple):
    text: str
    result: dict[str, Any] | None = None
    """None for a failure."""


def answer(
    tool: Tool, arguments: Mapping[str, Any], folder: Path, overflow: Overflow, client: str = ""
) -> ToolResult:
    notes: list[str] = []
    call = ToolContext(
        folder, notes.append, overflow, f"the agent {one_line(redact(client), 80)}" if client else "an agent"
    )
    try:
        result = to_builtins(tool.function(call, **_checked(tool, arguments)))
        text = as_text(overflow.capped(result | ({"notes": [*map(redact, notes)]} if notes else {})))
        return ToolResult(text, json.loads(text))
    except ApexError as error:
        return _failure(error.message, error.remedy)
    except OSError as error:
        remedy = "Check that the path exists, that you may use it and that the disk has room."
        return _failure(f"{error.filename or 'A file'}: {error.strerror or error}.", remedy)
    except Exception as error:
        print(redact(traceback.format_exc()), file=sys.stderr)
        return _failure(f"Apex has a bug: {error!r}", "Please report it, with the trace in the server's log.")


def _checked(tool: Tool, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """An unknown argument is refused, so that nobody takes it for honoured."""
    schema, given = tool.input_schema, {name: it for name, it in arguments.items() if it is not None}
    if error := best_match(Draft202012Validator(schema).iter_errors(given)):
        raise ApexError(
            f"Unusable arguments, at {error.json_path}: {one_line(redact(error.message), 500)}",
            f"{tool.name} takes: {', '.join(schema['properties']) or 'nothing'}.",
        )
    for name, value in given.items():
        if name.lower().endswith(_NAMING) and "\0" in str(value):
            raise ApexError(f"`{name}` holds a NUL character.", "Remove it.")
    # To JSON Schema, 5.0 is an integer.
    return {
        name: int(it) if schema["properties"][name].get("type") == "integer" else it
        for name, it in given.items()
    }


def _failure(message: str, remedy: str) -> ToolResult:
    said = {"error": redact(message), "remedy": redact(remedy)}
    cut = {key: it[:_ERROR_CHARACTERS] + " [cut]" * (len(it) > _ERROR_CHARACTERS) for key, it in said.items()}
    return ToolResult(as_text(cut))
