"""A draft's text: YAML with a comment on each thing that a person should fill in."""

import json
import re
from collections.abc import Mapping
from typing import Any

from apex_refinery.common import yaml_io
from apex_refinery.common.redaction import redact
from apex_refinery.common.text import one_line

MARK = "FILL IN"


class DraftDocument:
    def __init__(self) -> None:
        self._sections: dict[str, list[str]] = {}
        self.marks: list[str] = []

    def state(self, key: str, value: Any) -> None:
        self._sections[key] = [f"{key}: {_inline(value)}"]

    def add(self, section: str, key: str, value: Any, mark: str = "", title: str = "") -> None:
        """`mark` says what a person should fill in."""
        lines = self._begin(section, key, mark)
        if not (isinstance(value, dict) and value and section != "variables"):
            lines.append(f"  {_inline(key)}: {_inline(value)}")
            return
        lines.append(f"  {_inline(key)}:" + (f"  # {_comment(title)}" if title else ""))
        lines += (f"    {line}".rstrip() for name, it in value.items() for line in _entry(name, it))

    def add_item(self, section: str, item: str, mark: str = "") -> None:
        self._begin(section, item, mark).append(f"  - {_inline(item)}")

    def text(self, heading: str) -> str:
        blocks = [f"# {_comment(heading)}", *("\n".join(it) for it in self._sections.values())]
        return "\n\n".join(blocks) + "\n"

    def _begin(self, section: str, key: str, mark: str) -> list[str]:
        lines = self._sections.setdefault(section, [f"{section}:"])
        if mark := mark[:1].upper() + mark[1:]:
            self.marks.append(f"{section}: {_comment(key)}: {_comment(mark)}")
            lines.append(f"  # {MARK}: {_comment(mark)}")
        return lines


def _entry(name: str, value: Any) -> list[str]:
    if isinstance(value, str) and "\n" in value and all(it.isprintable() for it in value.split("\n")):
        return [f"{_inline(name)}: |-", *(f"  {line}".rstrip() for line in value.split("\n"))]
    if isinstance(value, Mapping) and len(value) > 2:
        return [f"{_inline(name)}:", *(f"  {_inline(key)}: {_inline(it)}" for key, it in value.items())]
    return [f"{_inline(name)}: {_inline(value)}"]


def _inline(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_inline(key)}: {_inline(it)}" for key, it in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    is_word = isinstance(value, str) and re.fullmatch(r"\w[\w ./-]*", value) and yaml_io.load(value) == value
    if is_word:
        return str(value)
    if isinstance(value, str) and '"' in value and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    return json.dumps(value, ensure_ascii=not str(value).isprintable())


def _comment(text: str) -> str:
    return "".join(it for it in one_line(redact(text), 300) if it.isprintable())
