"""The engine's typed values as plain JSON, and their hashes."""

import base64
import hashlib
import json
from collections.abc import Mapping
from typing import Any, Literal

import msgspec


def to_json(value: object) -> Any:
    """Structs become objects, text bytes become strings, and other bytes `{"base64": ...}`.

    Keys keep their order. A set has none, so sort it first.
    """
    return json.loads(_AS_GIVEN(_builtins(value)))


def digest(value: object) -> str:
    """Stored ids hold these hashes, so `json` writes the text: msgspec spells floats differently."""
    return hashlib.sha256(_CANONICAL(_builtins(value, "deterministic")).encode()).hexdigest()


def _builtins(value: object, order: Literal["deterministic"] | None = None) -> Any:
    return msgspec.to_builtins(value, str_keys=True, builtin_types=(bytes,), order=order, enc_hook=_builtin)


def _builtin(value: Any) -> object:
    """For the subclasses and views that msgspec does not know."""
    if isinstance(value, str):
        return str(value)
    return dict(value) if isinstance(value, Mapping) else sorted(value)


def _bytes_to_json(data: bytes) -> str | dict[str, str]:
    text = text_or_none(data)
    return {"base64": base64.b64encode(data).decode()} if text is None else text


_AS_GIVEN = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=_bytes_to_json).encode
_CANONICAL = json.JSONEncoder(sort_keys=True, check_circular=False, default=_bytes_to_json).encode


def bytes_from_json(value: str | Mapping[str, str]) -> bytes:
    return value.encode() if isinstance(value, str) else base64.b64decode(value["base64"], validate=True)


def text_or_none(data: bytes) -> str | None:
    try:
        return None if b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return None


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def strict_json(text: str) -> Any:
    """Raises ValueError for whatever is not JSON, including the NaN and Infinity that Python accepts."""
    try:
        return json.loads(text, parse_constant=_refuse_constant)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")
