"""Values as one line of JSON that is also YAML. A long list of them is quick to write and to read."""

import json
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from apex_refinery.common import blocks, limits, yaml_io
from apex_refinery.common.errors import Unreadable

_ENCODE = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
_NOT_RAW_IN_YAML = r"[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufeff\ufffe\uffff]"


def flow(value: object) -> str:
    line = _ENCODE(value)
    if line.isascii() and "\x7f" not in line:
        return line
    line = line.encode(errors="replace").decode()
    return re.sub(_NOT_RAW_IN_YAML, lambda found: f"\\u{ord(found[0]):04x}", line)


def rows(key: str, values: Sequence[object]) -> str:
    return f"{key}:\n" + "".join([f"- {flow(value)}\n" for value in values]) if values else f"{key}: []\n"


def load_with_rows(text: str) -> Any:
    """A YAML document that may end in blocks of `rows`. Those are read as JSON, many times faster."""
    first = re.search(r'(?m)^\w+:\n- \{"', text) if '\n- {"' in text else None
    if first:
        with suppress(ValueError, RecursionError, Unreadable):
            head, tail = yaml_io.load(text[: first.start()]), _row_lists(text, first.start())
            if isinstance(head, dict) and head.keys().isdisjoint(tail):
                return head | tail
    with suppress(blocks.NotSimple):
        return blocks.load(text)
    return yaml_io.load(text)


def _row_lists(text: str, start: int) -> dict[str, list[Any]]:
    lists: dict[str, list[Any]] = {}
    block: list[Any] = []
    decode = _DECODE_SHARING if len(text) > limits.MEGABYTE else json.loads
    for found in re.compile(r"(?m)^(?!\Z).*").finditer(text, start):
        if (line := found[0]).startswith('- {"'):
            block.append(decode(line[2:]))
        elif (key := re.fullmatch(r"(\w+):( \[\])?", line)) and key[1] not in lists:
            block = lists[key[1]] = []
        else:
            raise ValueError("not a block of rows")
    return lists


def _sharing_texts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Rows repeat their keys and most of their words. One copy of each halves their memory."""
    return {sys.intern(key): sys.intern(it) if type(it) is str else it for key, it in pairs}


_DECODE_SHARING = json.JSONDecoder(object_pairs_hook=_sharing_texts).decode
