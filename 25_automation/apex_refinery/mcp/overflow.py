"""Shortening a result to fit an agent's context. The whole is kept, to be read in pages."""

import json
import secrets
from collections import deque
from typing import Any

from msgspec import to_builtins

from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct

_MARK = " [cut]"
_MOST_PLACES = 10
# No record has this many fields, so only a mapping of data loses keys.
_FEWEST_KEYS = 32
_SHORTEST_TEXT = 100
_CHARACTERS_PER_ITEM = 100


class Cut(Struct):
    shortened: list[str]
    characters: int
    handle: str
    rest: str


class OverflowPage(Struct):
    text: str
    next_offset: int | None


class Overflow:
    def __init__(self) -> None:
        self._kept: deque[tuple[str, str]] = deque(maxlen=limits.TOOL_RESULTS_KEPT)

    def capped(self, result: dict[str, Any]) -> dict[str, Any]:
        whole, longest = as_text(result), limits.TOOL_RESULT_CHARACTERS
        if len(whole) <= longest:
            return result
        handle = secrets.token_hex(4)
        self._kept.append((handle, whole))
        while True:
            longest, places = longest * 3 // 4, list[str]()
            short = _shortened(result, longest, "", places)
            rest = f"Call read_whole_result with the handle {handle}, or ask for less."
            short["cut"] = to_builtins(Cut(places[:_MOST_PLACES], len(whole), handle, rest))
            if len(as_text(short)) <= limits.TOOL_RESULT_CHARACTERS or not longest:
                return dict(short)

    def page(self, handle: str, offset: int) -> OverflowPage:
        whole = dict(self._kept.copy()).get(handle)
        if whole is None:
            raise ApexError("No result is kept under this handle.", "Call the tool that gave it again.")
        # Quoted as JSON once more, a page can double in size.
        end = offset + limits.TOOL_RESULT_CHARACTERS // 2 - 100
        return OverflowPage(whole[offset:end], end if end < len(whole) else None)


def as_text(result: dict[str, Any]) -> str:
    """Half a surrogate pair, from a file name that is not UTF-8, could not be sent."""
    return json.dumps(result, ensure_ascii=False, separators=(",", ":")).encode(errors="replace").decode()


def _shortened(value: Any, longest: int, place: str, places: list[str]) -> Any:
    if not isinstance(value, str | list | dict):
        return value
    items = longest // _CHARACTERS_PER_ITEM
    most = max(longest, _SHORTEST_TEXT) if isinstance(value, str) else items
    most = max(most, _FEWEST_KEYS) if isinstance(value, dict) else most
    if len(value) > most:
        places.append(f"{place[1:101]}: {most:,} of {len(value):,}")
    if isinstance(value, str):
        return value[:most] + _MARK * (len(value) > most)
    if isinstance(value, list):
        return [_shortened(it, longest, f"{place}[{n}]", places) for n, it in enumerate(value[:most])]
    return {key: _shortened(it, longest, f"{place}.{key}", places) for key, it in list(value.items())[:most]}
