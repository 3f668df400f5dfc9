"""A tool, and one call of it. The agent sees its function's name, docstring and annotations."""

import inspect
import json
import sys
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import islice
from pathlib import Path
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    Required,
    Union,
    Unpack,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

import msgspec
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from msgspec import to_builtins

from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.mcp.overflow import Cut, Overflow, as_text
from apex_refinery.repository.session import Notify

Skill = Annotated[str, "A skill's name or path."]
WAIT_RANGE = {"minimum": 0, "maximum": limits.TOOL_WAIT_SECONDS}
Wait = Annotated[float, "Wait this long for it to end.", WAIT_RANGE]
JsonSchema = dict[str, Any]
_ERROR_CHARACTERS = 4_000
_ERRORS_COMPARED = 100
_PATH_OR_ID_NAMES = ("path", "skill", "source", "cases", "base", "id", "proposal")
_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}


def _parameters_schema(function: Callable[..., Any]) -> JsonSchema:
    """Covers all parameters but the first. `Annotated` adds a description, or a mapping of keywords."""
    hints, properties, required = get_type_hints(function, include_extras=True), JsonSchema(), list[str]()
    for name, parameter in list(inspect.signature(function).parameters.items())[1:]:
        if get_origin(hints[name]) is Unpack:
            keywords = _schema_of(get_args(hints[name])[0])
            properties |= keywords["properties"]
            required += keywords["required"]
        else:
            properties[name] = _with_default(_schema_of(hints[name]), parameter.default)
            required += [name] if parameter.default is parameter.empty else []
    return _object_schema(properties, required)


def _schema_of(hint: Any) -> JsonSchema:
    """Nested types are written out in place. msgspec would use `$ref`, which not every agent follows."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Annotated, Required):
        notes = ({"description": it} if isinstance(it, str) else it for it in arguments[1:])
        return _schema_of(arguments[0]) | {key: value for note in notes for key, value in note.items()}
    if origin is Literal:
        return {"type": _SCALARS[type(arguments[0])], "enum": list(arguments)}
    if origin in (Union, UnionType):
        # A JSON number may be whole.
        members = [_schema_of(it) for it in arguments if it is not int or float not in arguments]
        return {"anyOf": members} if len(members) > 1 else members[0]
    if origin in (list, tuple, Sequence):
        is_uniform = all(it in (arguments[0], ...) for it in arguments)
        return {"type": "array", "items": _schema_of(arguments[0]) if is_uniform else {}}
    if origin in (dict, Mapping):
        return {"type": "object", "additionalProperties": _schema_of(arguments[1]) or True}
    if is_typeddict(hint) or hasattr(hint, "__struct_fields__"):
        fields = {name: _schema_of(it) for name, it in get_type_hints(hint, include_extras=True).items()}
        return _object_schema(fields, [name for name in fields if name in _always_present(hint)])
    return {} if hint in (Any, object) else {"type": _SCALARS[hint]}


def _always_present(hint: Any) -> Collection[str]:
    if is_typeddict(hint):
        return frozenset(hint.__required_keys__)
    omits_defaults = hint.__struct_config__.omit_defaults
    return {it.name for it in msgspec.structs.fields(hint) if it.required or not omits_defaults}


def _object_schema(properties: JsonSchema, required: list[str]) -> JsonSchema:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _with_default(schema: JsonSchema, default: object) -> JsonSchema:
    """An optional argument is left out, so its schema does not allow null."""
    if default is None:
        return {key: it for key, it in (schema["anyOf"][0] | schema).items() if key != "anyOf"}
    return schema | ({"default": default} if isinstance(default, str | int | float) else {})


class ToolContext(Struct):
    """A tool's first parameter."""

    folder: Path
    notify: Notify
    """Its messages come back as the result's `notes`."""
    overflow: Overflow
    agent: str
    """What the client calls itself."""


class Effects(Struct):
    read_only: bool = False
    destructive: bool = False
    idempotent: bool = False
    open_world: bool = False


READS = Effects(read_only=True, idempotent=True)
# Records are named by their content, so the same call adds nothing twice.
RECORDS = Effects(idempotent=True)
SPENDS = Effects(open_world=True)


class Tool(Struct):
    """`function(call, ...)` runs in a thread, returns a Struct, and fails with an ApexError."""

    function: Callable[..., Any]
    effects: Effects
    alias: str | None = None
    """To offer the same function under another name."""
    synonyms: Mapping[str, str] = {}
    """A better name for an argument, and the function's own, which is still accepted."""

    @property
    def name(self) -> str:
        return self.alias or self.function.__name__

    @property
    def description(self) -> str:
        return " ".join((inspect.getdoc(self.function) or "").split())

    @property
    def input_schema(self) -> JsonSchema:
        schema = _parameters_schema(self.function)
        for name, older in self.synonyms.items():
            own = schema["properties"].pop(older)
            schema["properties"] = {
                name: own,
                **schema["properties"],
                older: own | {"description": f"Use `{name}`."},
            }
            schema["required"] = [it for it in schema["required"] if it != older]
        return schema

    @property
    def output_schema(self) -> JsonSchema:
        own = _schema_of(get_type_hints(self.function)["return"])
        return own | {
            "properties": own["properties"] | {"notes": _schema_of(list[str]), "cut": _schema_of(Cut)}
        }


class ToolResult(NamedTuple):
    text: str
    result: dict[str, Any] | None = None
    """None for a failure."""


def answer(
    tool: Tool, arguments: Mapping[str, Any], folder: Path, overflow: Overflow, client: str = ""
) -> ToolResult:
    """Checks the arguments, runs the tool, and tells a caller's mistake from a bug."""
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
    """An unknown argument is refused, so that no caller thinks that it had an effect."""
    schema, given = tool.input_schema, {name: it for name, it in arguments.items() if it is not None}
    if len(as_text(given)) > limits.TOOL_CALL_CHARACTERS:
        message = f"The arguments pass the limit of {limits.TOOL_CALL_CHARACTERS:,} characters."
        raise ApexError(message, "Give only the part that matters.")
    if error := best_match(islice(Draft202012Validator(schema).iter_errors(given), _ERRORS_COMPARED)):
        raise ApexError(
            f"Unusable arguments, at {error.json_path}: {one_line(redact(error.message), 500)}",
            f"{tool.name} takes: {', '.join(schema['properties']) or 'nothing'}.",
        )
    given = _by_own_names(tool, given)
    for name, value in given.items():
        if name.lower().endswith(_PATH_OR_ID_NAMES) and "\0" in str(value):
            raise ApexError(f"`{name}` holds a NUL character.", "Remove it.")
    # To JSON Schema, 5.0 is an integer.
    return {
        name: int(it) if schema["properties"][name].get("type") == "integer" else it
        for name, it in given.items()
    }


def _by_own_names(tool: Tool, given: dict[str, Any]) -> dict[str, Any]:
    for name, older in tool.synonyms.items():
        if name in given and given.setdefault(older, given[name]) != given.pop(name):
            raise ApexError(
                f"`{name}` and `{older}` are one argument, and they differ.", f"Give only `{name}`."
            )
        if older not in given and older in _parameters_schema(tool.function)["required"]:
            raise ApexError(f"Unusable arguments: `{name}` is required.", f"Give {tool.name} `{name}`.")
    return given


def _failure(message: str, remedy: str) -> ToolResult:
    texts = {"error": redact(message), "remedy": redact(remedy)}
    cut = {
        key: it[:_ERROR_CHARACTERS] + " [cut]" * (len(it) > _ERROR_CHARACTERS) for key, it in texts.items()
    }
    return ToolResult(as_text(cut))
