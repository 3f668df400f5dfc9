"""JSON Schemas from type annotations, written out in place: not every agent follows a `$ref`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    Required,
    Union,
    Unpack,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

JsonSchema = dict[str, Any]
_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}


def input_schema(function: Callable[..., Any]) -> JsonSchema:
    """Of all parameters but the first. `Annotated` adds a description, or a mapping of keywords."""
    hints, parts = get_type_hints(function, include_extras=True), _closed({}, [])
    for name, parameter in list(inspect.signature(function).parameters.items())[1:]:
        if get_origin(hints[name]) is Unpack:
            own = schema_of(get_args(hints[name])[0])
        else:
            own = _closed(
                {name: _given(schema_of(hints[name]), parameter.default)},
                [name] * (parameter.default is parameter.empty),
            )
        parts = _closed(parts["properties"] | own["properties"], parts["required"] + own["required"])
    return parts


def schema_of(hint: Any) -> JsonSchema:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Annotated, Required):
        notes = ({"description": it} if isinstance(it, str) else it for it in arguments[1:])
        return schema_of(arguments[0]) | {key: value for note in notes for key, value in note.items()}
    if origin is Literal:
        return {"type": _SCALARS[type(arguments[0])], "enum": list(arguments)}
    if origin in (Union, UnionType):
        return {"anyOf": [schema_of(it) for it in arguments]}
    if origin in (list, tuple, Sequence):
        is_uniform = all(it in (arguments[0], ...) for it in arguments)
        return {"type": "array", "items": schema_of(arguments[0]) if is_uniform else {}}
    if origin in (dict, Mapping):
        return {"type": "object", "additionalProperties": schema_of(arguments[1]) or True}
    if is_typeddict(hint) or hasattr(hint, "__struct_fields__"):
        fields = {name: schema_of(it) for name, it in get_type_hints(hint, include_extras=True).items()}
        return _closed(
            fields, [name for name in fields if name in getattr(hint, "__required_keys__", fields)]
        )
    return {} if hint in (Any, object) else {"type": _SCALARS[hint]}


def _closed(properties: JsonSchema, required: list[str]) -> JsonSchema:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _given(schema: JsonSchema, default: object) -> JsonSchema:
    """An argument is left out rather than null."""
    if default is None:
        return {key: it for key, it in (schema["anyOf"][0] | schema).items() if key != "anyOf"}
    return schema | ({"default": default} if isinstance(default, str | int | float) else {})
