"""The plainest YAML that `yaml_io.dump` writes, read line by line.

Records share most of their lines, so remembering what a line means is several times quicker than parsing it.
The result is always that of `yaml_io.load`: anything in doubt is left to it.
"""

import re
import sys
from functools import lru_cache
from typing import Any

from apex_refinery.common import yaml_io
from apex_refinery.common.errors import Unreadable

_LINE = re.compile(r"(?a)((?:  ){0,20})(- )?(?:([\w.][\w./-]{0,200}+):(?: (?=.)|\Z))?(.*)").fullmatch
_QUOTED = re.compile(r"'((?:[^']++|'')*+)'").fullmatch
_EMPTY = {"[]": list, "{}": dict}
# The value of a key whose content follows on the next lines.
_NESTED = object()


class NotSimple(Exception):
    """The document needs the real parser."""


def load(text: str) -> dict[str, Any]:
    """A mapping in block style, indented by two, with each scalar on one line. Raises NotSimple."""
    document: dict[str, Any] = {}
    # A mapping's depth is its column. A list's is odd: one more than the column of its dashes.
    depth, opened = 0, None
    current: Any = document
    enclosing: list[tuple[int, Any]] = []
    for level, key, value in map(_meaning, text.removesuffix("\n").split("\n")):
        if opened is not None:
            if not depth < level <= depth + 2:
                raise NotSimple
            enclosing.append((depth, current))
            current[opened] = [] if level % 2 else {}
            depth, current, opened = level, current[opened], None
        while level < depth:
            depth, current = enclosing.pop()
        if level != depth or (level % 2 == 0 and key in current):
            raise NotSimple
        if value is _NESTED:
            opened = key
        content = value() if value is list or value is dict else value
        if key is None:
            current.append(content)
        elif level % 2:
            enclosing.append((depth, current))
            current.append({key: content})
            depth, current = level + 1, current[-1]
        else:
            current[key] = content
    if opened is not None:
        raise NotSimple
    return document


@lru_cache(maxsize=4096)
def _meaning(line: str) -> tuple[int, str | None, Any]:
    """Its depth, its key if any, and its value."""
    parts = _LINE(line) if line.isprintable() else None
    if parts is None:
        raise NotSimple
    indent, dash, key, written = parts.groups()
    if not (key or (dash and written)) or (key and yaml_io.has_a_type(key)):
        raise NotSimple
    return len(indent) + bool(dash), key and sys.intern(key), _scalar(written) if written else _NESTED


def _scalar(written: str) -> Any:
    if not (written[0].isalnum() or written[0] in "./_("):
        if quoted := _QUOTED(written):
            return quoted[1].replace("''", "'")
        if written not in _EMPTY:
            raise NotSimple
        return _EMPTY[written]
    if ": " in written or " #" in written or written[-1] in ": ":
        raise NotSimple
    if not yaml_io.has_a_type(written):
        return written
    try:
        return yaml_io.load(written)
    except Unreadable:
        raise NotSimple from None
