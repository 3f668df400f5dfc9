"""An answer that sets variables: their types, how to ask for them, and how to read what was given."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from apex_refinery.common import yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.structs import Struct
from apex_refinery.common.validation import ValidationError, json_value
from apex_refinery.engine.values import as_text, strict_json

_TYPES: dict[str, Any] = {"string": str, "number": int | float, "integer": int, "boolean": bool}
_TYPES |= {"list": list, "object": dict, "any": object}
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}
_MISSING = object()


class FormField(Struct):
    name: str
    """With dots, it is a field within a variable."""
    type: str
    choices: tuple[Any, ...] = ()
    is_optional: bool = False

    @property
    def schema(self) -> dict[str, Any]:
        if self.choices:
            return {"enum": list(self.choices)}
        return {} if self.type == "any" else {"type": "array" if self.type == "list" else self.type}

    def checked(self, value: Any) -> Any:
        """Text is read as the type that it spells. Raises ValueError."""
        if self.choices:
            for choice in (
                it for it in self.choices if as_text(it).casefold() == as_text(value).strip().casefold()
            ):
                return value if value in self.choices else choice
            raise ValueError(f"`{self.name}` must be one of {', '.join(map(as_text, self.choices))}")
        if self.type == "string" and isinstance(value, int | float):
            return as_text(value)
        if isinstance(value, str) and self.type not in ("string", "any"):
            value = _TRUTHS.get(value.strip().lower()) if self.type == "boolean" else _parsed(value)
        is_truth = isinstance(value, bool) and self.type in ("number", "integer")
        if is_truth or not isinstance(value, _TYPES[self.type]):
            wanted = "true or false" if self.type == "boolean" else f"of the type {self.type}"
            raise ValueError(f"`{self.name}` must be {wanted}")
        return value


class Form(Struct):
    fields: tuple[FormField, ...] = ()

    @property
    def options(self) -> tuple[str, ...]:
        """A form of one choice is a decision."""
        if len(self.fields) != 1:
            return ()
        only = self.fields[0]
        return ("true", "false") if only.type == "boolean" else tuple(map(as_text, only.choices))

    @property
    def request(self) -> str:
        """What to tell a model, or a person who fills in more than a choice."""
        properties = {it.name: it.schema for it in self.fields}
        required = [it.name for it in self.fields if not it.is_optional]
        schema = json.dumps(
            {"type": "object", "properties": properties, "required": required}, ensure_ascii=False
        )
        return f"Answer with one JSON object and nothing else. Its JSON Schema:\n{schema}"

    def values_in(self, given: Any) -> dict[str, Any]:
        """By field. Raises ValueError."""
        if not isinstance(given, dict):
            raise ValueError(f"it is no JSON object with {', '.join(f'`{it.name}`' for it in self.fields)}")
        values = {}
        for field in self.fields:
            value = given[field.name] if field.name in given else _at(given, field.name)
            if value is _MISSING and not field.is_optional:
                raise ValueError(f"`{field.name}` is missing")
            if value is not _MISSING:
                values[field.name] = None if value is None and field.is_optional else field.checked(value)
        return values

    def values_typed(self, text: str) -> dict[str, Any]:
        """As a person types them: JSON, `name: value` lines, or the bare value of a form's only field."""
        given = _parsed(text)
        names = {name for it in self.fields for name in (it.name, it.name.partition(".")[0])}
        if len(self.fields) == 1 and not (isinstance(given, dict) and names & given.keys()):
            given = {self.fields[0].name: given if self.fields[0].type == "any" else text}
        for stray in sorted(given.keys() - names) if isinstance(given, dict) else ():
            raise ValueError(f"there is no field `{stray[:40]}`")
        return self.values_in(given)


def read_form(types: Mapping[str, Any]) -> Form:
    """Raises ValidationError."""
    return Form(tuple(_field(name, it) for name, it in types.items()))


def _field(name: str, written: object) -> FormField:
    if isinstance(written, list) and written and all(isinstance(it, str | int | float) for it in written):
        return FormField(name, "any", tuple(dict.fromkeys(json_value(written, name))))
    if not isinstance(written, str) or written.removesuffix("?") not in _TYPES:
        remedy = f"Use a list of options, or one of: {', '.join(_TYPES)}. A `?` after it makes it optional."
        raise ValidationError((name,), "it is no type", remedy)
    return FormField(name, written.removesuffix("?"), is_optional=written.endswith("?"))


def _at(value: Any, path: str) -> Any:
    for name in path.split("."):
        value = value.get(name, _MISSING) if isinstance(value, dict) else _MISSING
    return value


def _parsed(text: str) -> Any:
    with suppress(ValueError):
        return strict_json(text)
    with suppress(Unreadable, ValidationError):
        return json_value(yaml_io.load_as_spelled(text))
    return text
