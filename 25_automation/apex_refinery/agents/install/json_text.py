"""Edits of JSON text that leave every other character alone, so that an undo restores the same bytes."""

import json
import re
from typing import Any

from apex_refinery.common.structs import Struct
from apex_refinery.common.validation import Keys

EMPTY = "{}\n"
_BETWEEN = re.compile(r"[\s,:]*")
_INDENT = re.compile(r"\n([ \t]+)\S")
_read_at = json.JSONDecoder().raw_decode


class _Member(Struct):
    start: int
    value_start: int
    end: int


def load(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_without_repeats)


def insert(text: str, keys: Keys, value: Any) -> str:
    """Add a last member to the object or list that `keys[:-1]` lead to."""
    opening, members, closing = _container(text, keys[:-1])
    newline, step = "\r\n" if "\r\n" in text else "\n", found[1] if (found := _INDENT.search(text)) else "  "
    outer = newline + step * (len(keys) - 1)
    label = f"{json.dumps(keys[-1])}: " if isinstance(keys[-1], str) else ""
    member = f"\n{label}{json.dumps(value, indent=step)}".replace("\n", outer + step)
    if not members:
        return text[: opening + 1] + member + outer + text[closing:]
    end = list(members.values())[-1].end
    return f"{text[:end]},{member}{text[end:]}"


def delete(text: str, keys: Keys) -> str:
    opening, members, closing = _container(text, keys[:-1])
    spans, index = list(members.values()), list(members).index(keys[-1])
    if len(spans) == 1:
        return text[: opening + 1] + text[closing:]
    if index == 0:
        return text[: spans[0].start] + text[spans[1].start :]
    return text[: spans[index - 1].end] + text[spans[index].end :]


def _container(text: str, keys: Keys) -> tuple[int, dict[str | int, _Member], int]:
    """Where it opens, its members, and where it closes."""
    opening = _next_token(text, 0)
    for key in keys:
        opening = _members(text, opening)[0][key].value_start
    return opening, *_members(text, opening)


def _members(text: str, opening: int) -> tuple[dict[str | int, _Member], int]:
    members: dict[str | int, _Member] = {}
    start = _next_token(text, opening + 1)
    while text[start] not in "]}":
        key, after_key = _read_at(text, start) if text[opening] == "{" else (len(members), start)
        value_start = _next_token(text, after_key)
        members[key] = _Member(start, value_start, _read_at(text, value_start)[1])
        start = _next_token(text, members[key].end)
    return members, start


def _next_token(text: str, position: int) -> int:
    return between.end() if (between := _BETWEEN.match(text, position)) else position


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key appears twice in one object")
    return found
