"""Reading a parsed YAML or JSON document into typed values. msgspec converts, and this explains refusals.

Describe a document as a `Fields` class, and call `parse`. For a rule that types cannot state, raise
ValidationError in `__post_init__`. For a value with several spellings, write a class with a `parse`
class method, as `Texts` does.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import NoneType, UnionType
from typing import Annotated, Any, NoReturn, Self, TypeVar, Union, get_args, get_origin, overload

import msgspec
from msgspec import Meta

from apex_refinery.common import yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.formats import SCHEMA_VERSION
from apex_refinery.common.structs import Struct

Keys = tuple[str | int, ...]
Parsed = TypeVar("Parsed")

# JSON can spell half of a surrogate pair, which no file can store.
_SURROGATES = "\ud800-\udfff"
MaybeBlank = Annotated[str, Meta(pattern=rf"\A[^{_SURROGATES}]*+\Z")]
Text = Annotated[str, Meta(pattern=rf"\A\s*+[^{_SURROGATES}]++\Z")]
Count = Annotated[int, Meta(ge=0, lt=10**18)]
Positive = Annotated[int, Meta(ge=1, lt=10**18)]
# A bare `float` would turn 1 into 1.0, and so change the hash of whatever holds it.
Number = Count | Annotated[float, Meta(ge=0, lt=1e18)]


class ValidationError(Exception):
    """A value that cannot be used. `unsupported` means that it is well-formed, and Apex cannot honour it."""

    def __init__(self, keys: Keys, reason: str, remedy: str = "", unsupported: bool = False) -> None:
        super().__init__(keys, reason, remedy, unsupported)
        self.keys, self.reason, self.remedy, self.unsupported = keys, reason, remedy, unsupported

    def __str__(self) -> str:
        place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.keys).lstrip(".")
        return f"{place}: {self.reason}" if place else self.reason

    def line_in(self, text: str) -> int | None:
        # JSON is YAML too, once its tabs are spaces.
        for spelling in (text, text.replace("\t", " ")):
            with suppress(Unreadable):
                return yaml_io.line_of(spelling, list(self.keys))
        return None


class _FullyPlaced(ValidationError):
    """Its keys start at the document's root."""


class Fields(Struct, forbid_unknown_fields=True):
    """A mapping that people write. Pass `forbid_unknown_fields=False` for another tool's format."""


class Scalar(str):
    """Text, or a whole number that was typed without quotes."""

    @classmethod
    def parse(cls, value: object) -> Self:
        if isinstance(value, float | bool):
            raise ValidationError((), "its spelling is lost without quotes", "Put the value in quotes.")
        return cls(value if isinstance(value, int) else parse(value, MaybeBlank if value else Text))


class Texts(tuple[str, ...]):
    """A list of scalars, or a single one."""

    @classmethod
    def parse(cls, value: object) -> Self:
        items = parse(value, list[Scalar]) if isinstance(value, list | tuple) else [Scalar.parse(value)]
        return cls(map(str, items))


@overload
def parse(value: object, kind: type[Parsed], *keys: str | int) -> Parsed: ...
@overload
def parse(value: object, kind: Any, *keys: str | int) -> Any: ...
def parse(value: object, kind: Any, *keys: str | int) -> Any:
    """`value` as `kind`. A null field counts as a missing one. `keys` lead to `value` in its document."""
    with suppress(msgspec.ValidationError, ValidationError):
        return _convert(value, kind)
    with under(*keys):
        return _convert_or_explain(_tidied(value, kind), kind)


@contextmanager
def under(*keys: str | int) -> Iterator[None]:
    """Places the errors raised inside below `keys`, so that code which reads a part need not know where."""
    try:
        yield
    except _FullyPlaced:
        raise
    except ValidationError as error:
        raise ValidationError((*keys, *error.keys), error.reason, error.remedy, error.unsupported) from None


@contextmanager
def from_root(*keys: str | int) -> Iterator[None]:
    """Like `under`, for a value from another part of the document. An outer `under` adds nothing."""
    try:
        with under(*keys):
            yield
    except ValidationError as error:
        raise _FullyPlaced(*error.args) from None


def refuse(keys: Keys, what: str, remedy: str) -> NoReturn:
    raise ValidationError(keys, f"{what} cannot be honoured", remedy, unsupported=True)


def one_of(value: object, choices: Collection[str], *keys: str | int) -> str:
    """For choices that come from a table. Fixed ones are a `Literal`."""
    word: str = parse(value, Text, *keys)
    if word not in choices:
        raise ValidationError(keys, f"{word!r} is not one of the choices", suggestion(word, choices))
    return word


def require_known_version(document: object) -> None:
    """Call this before `parse`: a file for a newer Apex may have other keys."""
    stated = document.get("schema_version") if isinstance(document, dict) else None
    if stated is not None and parse(stated, Positive, "schema_version") > SCHEMA_VERSION:
        reason = "it is for a newer version of Apex"
        raise ValidationError(("schema_version",), reason, "Upgrade apex-refinery.")


def json_value(value: Any, *keys: str | int) -> Any:
    """A value of any shape, once it is known to hold nothing that JSON cannot."""
    if isinstance(value, dict):
        return {str(key): json_value(item, *keys, str(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [json_value(item, *keys, index) for index, item in enumerate(value)]
    if isinstance(value, str):
        return value if value.isascii() else parse(value, MaybeBlank, *keys)
    if isinstance(value, int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise ValidationError(keys, "expected a JSON value")


def suggestion(word: str, choices: Collection[str]) -> str:
    from difflib import get_close_matches

    close = get_close_matches(word, choices, 1)
    return f"Did you mean `{close[0]}`?" if close else f"Use one of: {', '.join(choices)}."


def _convert(value: object, kind: Any) -> Any:
    try:
        return msgspec.convert(value, kind, dec_hook=lambda own_kind, it: own_kind.parse(it))
    except UnicodeEncodeError as error:  # msgspec's way to refuse half of a surrogate pair.
        raise msgspec.ValidationError from error


def _options(kind: Any) -> list[Any]:
    """The members of a union, without None and without their constraints."""
    members = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    return [get_args(it)[0] if get_origin(it) is Annotated else it for it in members if it is not NoneType]


def _struct_in(kind: Any) -> type[msgspec.Struct] | None:
    return next((it for it in _options(kind) if isinstance(it, msgspec.StructMeta)), None)  # type: ignore[return-value]


def _parts(value: Any, kind: Any) -> Iterator[tuple[Any, Any]]:
    """The key and the expected type of each value directly inside `value`."""
    if isinstance(value, dict) and (struct := _struct_in(kind)):
        fields = msgspec.structs.fields(struct)
        yield from ((it.encode_name, it.type) for it in fields if it.encode_name in value)
    for option in _options(kind):
        if isinstance(value, dict) and get_origin(option) in (dict, Mapping):
            yield from ((key, get_args(option)[1]) for key in value)
        elif isinstance(value, list) and get_origin(option) in (list, tuple):
            yield from ((index, get_args(option)[0]) for index in range(len(value)))


def _tidied(value: Any, kind: Any) -> Any:
    """What people may write and msgspec refuses: a null for a missing value, 5.0 for 5, a number as a key."""
    options = _options(kind)
    if isinstance(value, float) and value.is_integer() and options == [int]:
        return int(value)
    if value is None and len(options) == 1 and NoneType not in get_args(kind):
        is_mapping = _struct_in(kind) or get_origin(options[0]) in (dict, Mapping)
        return {} if is_mapping else [] if get_origin(options[0]) in (list, tuple) else None
    if isinstance(value, dict) and kind is not Any:
        value = {str(key): item for key, item in value.items()}
        fields = {key for key, _ in _parts(value, kind)} if _struct_in(kind) else ()
        value = {key: item for key, item in value.items() if item is not None or key not in fields}
    elif isinstance(value, list):
        value = list(value)
    for key, part in list(_parts(value, kind)):
        value[key] = _tidied(value[key], part)
    return value


def _convert_or_explain(value: Any, kind: Any) -> Any:
    """msgspec's own message hides mapping keys and has no remedy, so look for the innermost bad value."""
    try:
        return _convert(value, kind)
    except (msgspec.ValidationError, ValidationError) as error:
        struct = _struct_in(kind) if isinstance(value, dict) else None
        fields = {it.encode_name: it for it in msgspec.structs.fields(struct)} if struct else {}
        for key in value if struct and struct.__struct_config__.forbid_unknown_fields else ():
            if key not in fields:
                raise ValidationError((key,), "this key is unknown", suggestion(key, fields)) from None
        for key, part in _parts(value, kind):
            with under(key):
                _convert_or_explain(value[key], part)
        for key, field in fields.items():
            if field.required and key not in value:
                raise _mismatch(None, field.type, key) from None
        raise (error if isinstance(error, ValidationError) else _mismatch(value, kind)) from None


def _mismatch(value: Any, kind: Any, *keys: str) -> ValidationError:
    info = msgspec.inspect.type_info(kind)
    options = info.types if isinstance(info, msgspec.inspect.UnionType) else (info,)
    for it in options:
        if isinstance(it, msgspec.inspect.LiteralType) and isinstance(value, str):
            choices = [str(word) for option in _options(kind) for word in get_args(option)]
            return ValidationError(keys, f"{value!r} is not one of the choices", suggestion(value, choices))
        if reason := _out_of_range(value, it):
            return ValidationError(keys, reason)
    types = (type(it).__name__ for it in options)
    nouns = dict.fromkeys(_NOUNS.get(name, "text") for name in types if name != "NoneType")
    if "a number" in nouns or not isinstance(value, float):
        nouns = dict.fromkeys(it.replace("whole ", "") for it in nouns)
    wanted = " or ".join(nouns)
    return ValidationError(
        keys, f"it is missing, and must be {wanted}" if value is None else f"expected {wanted}"
    )


def _out_of_range(value: Any, info: msgspec.inspect.Type) -> str | None:
    if isinstance(info, msgspec.inspect.StrType) and isinstance(value, str):
        return (
            "it holds half of a surrogate pair" if value != value.encode(errors="replace").decode() else None
        )
    if isinstance(info, msgspec.inspect.IntType | msgspec.inspect.FloatType) and type(value) in (int, float):
        if info.ge is not None and -1e18 < value < info.ge:
            return f"{value:g} is below {info.ge:g}"
        if info.le is not None and info.le < value < 1e18:
            return f"{value:g} is above {info.le:g}"
    return "the list is empty" if value == [] and getattr(info, "min_length", None) else None


_NOUNS = {
    "BoolType": "true or false",
    "IntType": "a whole number",
    "FloatType": "a number",
    **dict.fromkeys(("ListType", "VarTupleType"), "a list"),
    **dict.fromkeys(("DictType", "StructType"), "a mapping"),
}
