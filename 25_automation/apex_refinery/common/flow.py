"""Values as one line of JSON that is also YAML. A long list of them is quick to write and to read."""

import json
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from apex_refinery.common import limits, yaml_io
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
    """A YAML document that may end in blocks of `rows`.

    Those are read as the JSON that they were written as: YAML is many times slower, and takes 1e-05 for text.
    """
    first = re.search(r'(?m)^\w+:\n- \{"', text) if '\n- {"' in text else None
    if first:
        with suppress(ValueError, RecursionError, Unreadable):
            lists = _row_lists(text, first.start())
            head = yaml_io.load(text[: first.start()] + "".join(f"{key}: []\n" for key in lists))
            if isinstance(head, dict) and lists.keys() <= head.keys():
                return head | lists
    return yaml_io.load(text)


def _row_lists(text: str, start: int) -> dict[str, list[Any] | None]:
    lists: dict[str, Any] = {}
    key = ""
    decode = _DECODE_SHARING if len(text) > limits.MEGABYTE else json.loads
    for found in re.compile(r"(?m)^(?!\Z).*").finditer(text, start):
        if (line := found[0]).startswith('- {"') and key:
            lists[key] = lists[key] or []
            lists[key].append(decode(line[2:]))
        elif (opening := re.fullmatch(r"(\w+):( \[\])?", line)) and opening[1] not in lists:
            key, lists[opening[1]] = ("", []) if opening[2] else (opening[1], None)
        else:
            raise ValueError("not a block of rows")
    return lists


def _sharing_texts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Rows repeat their keys and most of their words. One copy of each halves their memory."""
    return {sys.intern(key): sys.intern(it) if type(it) is str else it for key, it in pairs}


_DECODE_SHARING = json.JSONDecoder(object_pairs_hook=_sharing_texts).decode
