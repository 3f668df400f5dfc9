"""The engine's typed values as plain JSON, and their hashes."""

import base64
import hashlib
import json
from collections.abc import Mapping
from typing import Any

from apex_refinery.common.structs import Struct

_SCALARS = (str, int, float, type(None))
_CANONICAL = json.JSONEncoder(sort_keys=True, check_circular=False).encode


def to_json(value: Any) -> Any:
    """Structs become objects, text bytes become strings, and other bytes `{"base64": ...}`."""
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, bytes):
        text = text_or_none(value)
        return {"base64": base64.b64encode(value).decode()} if text is None else text
    if isinstance(value, Struct):
        # Most fields are scalars, and this runs for every trial.
        fields = value.as_dict().items()
        return {name: item if isinstance(item, _SCALARS) else to_json(item) for name, item in fields}
    assert not hasattr(value, "_fields"), value
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): to_json(item) for key, item in value.items()}
    return [to_json(item) for item in sorted(value)]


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


def digest(value: Any) -> str:
    return hashlib.sha256(_CANONICAL(to_json(value)).encode()).hexdigest()
