"""JSON Schema validation: jsonschema-rs decides quickly, and jsonschema explains each violation."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from apex_refinery.common import layout, yaml_io
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.formats import refuse_newer
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line

if TYPE_CHECKING:
    from jsonschema import ValidationError


class Violation(Struct):
    keys: list[str | int]
    message: str

    def __str__(self) -> str:
        place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.keys).lstrip(".")
        return f"{place}: {self.message}" if place else self.message


class Schema:
    def __init__(self, definition: Any) -> None:
        self.definition = definition

    @classmethod
    def parse(cls, text: str) -> "Schema":
        """A schema that is known to be usable. Raises Unreadable."""
        schema = cls(parse_json(text))
        schema.compile()
        return schema

    def compile(self) -> None:
        """Checks it against its metaschema, and resolves its references. Raises Unreadable."""
        self._fast_validator  # noqa: B018

    @cached_property
    def _fast_validator(self) -> Any:
        import jsonschema_rs

        try:
            return jsonschema_rs.validator_for(self.definition, validate_formats=False, retriever=_offline)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise Unreadable(f"not a usable JSON Schema: {str(error).splitlines()[0]}") from None

    def violations(self, document: Any) -> list[Violation]:
        try:
            if self._fast_validator.is_valid(document):
                return []
        except (ValueError, TypeError) as error:
            return [Violation([], f"it holds a value that JSON cannot ({error})")]
        return sorted(self._explained(document), key=str) or [Violation([], "it does not fit its schema")]

    def _explained(self, document: Any) -> Iterator[Violation]:
        import re

        from jsonschema.validators import Draft202012Validator, validator_for
        from referencing import Registry

        # jsonschema-rs also knows the older drafts under https. jsonschema would take them for the latest.
        draft = self.definition.get("$schema", "") if isinstance(self.definition, dict) else ""
        named = {"$schema": re.sub(r"^https(?=://json-schema.org/draft-)", "http", draft)}
        validator = validator_for(named, Draft202012Validator)(self.definition, registry=Registry())
        # A schema may use a pattern that Python cannot compile, or refer to itself without end.
        with suppress(re.error, RecursionError):
            for error in validator.iter_errors(document):
                yield Violation(list(error.absolute_path), _wording(error))

    def allowing_extra_keys(self) -> "Schema":
        def opened(node: dict[str, Any]) -> dict[str, Any]:
            return {key: item for key, item in node.items() if (key, item) != ("additionalProperties", False)}

        return Schema(json.loads(json.dumps(self.definition), object_hook=opened))


def _wording(error: "ValidationError") -> str:
    from apex_refinery.common.redaction import redact

    if error.validator in ("maxLength", "maxItems") and isinstance(error.instance, str | list):
        unit = "characters" if error.validator == "maxLength" else "items"
        return f"it has {len(error.instance):,} {unit}, and the limit is {error.validator_value:,}"
    described = isinstance(error.schema, dict) and error.schema.get("description")
    if error.validator in ("pattern", "not") and described:
        return f"{one_line(redact(repr(error.instance)), 80)} is not allowed. {described}"
    return one_line(redact(error.message), 240)


def _offline(uri: str) -> Any:
    raise ValueError(f"{uri} is outside this file, and checks work offline")


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise Unreadable(f"invalid JSON: {error.msg}", error.lineno) from None
    except (RecursionError, ValueError):
        raise Unreadable("invalid JSON: it is nested too deeply, or a number is too long") from None


@cache
def shipped_schema(path: str) -> Schema:
    return Schema(json.loads(layout.shipped_text(path)))


def load_configuration(text: str, path: str, schema_path: str) -> dict[str, Any]:
    """A file that Apex cannot work without, checked against the schema that this version reads."""
    try:
        document = yaml_io.load(text)
        refuse_newer(document, path)
        for violation in shipped_schema(schema_path).violations(document):
            raise Unreadable(str(violation), yaml_io.line_of(text, violation.keys))
    except Unreadable as error:
        raise unusable_file(path, error) from None
    return dict(document)


def unusable_file(path: str, error: Unreadable) -> ApexError:
    place = f"{path}:{error.line}" if error.line else path
    return ApexError(f"{place}: {error.reason}", f"Correct the file, or restore it: `git restore {path}`.")
