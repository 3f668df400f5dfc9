"""The one reader of front matter: the YAML between two `---` lines at the top of a Markdown file."""

import re
from typing import Any, NamedTuple

from apex_refinery.common import limits, yaml_io
from apex_refinery.common.errors import Unreadable

_OPENING = re.compile(r"\ufeff?---[ \t]*\r?\n")
_CLOSING = re.compile(r"\n---[ \t]*\r?(?:\n|\Z)")
_KEY = re.compile(r"^([A-Za-z_][\w-]*):(?:[ \t]+|$)", re.MULTILINE)


class FrontMatterBlock(NamedTuple):
    """Where the front matter lies in a text. Its YAML always starts on line 2."""

    yaml: str
    start: int
    body_start: int


class FrontMatterEntry(NamedTuple):
    """A top-level `key: value` as it was typed. Offsets count from the start of the YAML."""

    key: str
    line: int
    start: int
    raw: str


def opens(text: str) -> bool:
    return _OPENING.match(text) is not None


def locate(text: str) -> FrontMatterBlock | None:
    opening = _OPENING.match(text)
    closing = opening and _CLOSING.search(text, opening.end() - 1)
    if not opening or not closing:
        return None
    return FrontMatterBlock(text[opening.end() : closing.start() + 1], opening.end(), closing.end())


def entries(yaml: str) -> list[FrontMatterEntry]:
    """Found by pattern, so that lint can point at an entry in YAML that does not parse."""
    keys = list(_KEY.finditer(yaml))
    ends = [key.start() for key in keys[1:]] + [len(yaml)]
    found, line, counted = [], 2, 0
    for key, end in zip(keys, ends, strict=False):
        line += yaml.count("\n", counted, key.start())
        counted = key.start()
        found.append(FrontMatterEntry(key[1], line, key.end(), yaml[key.end() : end].rstrip(" \t\r\n")))
    return found


def metadata(text: str) -> dict[str, Any]:
    """The front matter's values, or what `salvage` gets from broken YAML. Never raises."""
    block = locate(text)
    if block is None:
        return {}
    if len(block.yaml) > limits.SKILL_YAML_BYTES:
        return salvage(block.yaml[: limits.SKILL_YAML_BYTES])
    try:
        values = yaml_io.load(block.yaml)
    except Unreadable:
        return salvage(block.yaml)
    pairs = values.items() if isinstance(values, dict) else ()
    return {key: value for key, value in pairs if isinstance(key, str)}


def salvage(yaml: str) -> dict[str, Any]:
    """The name and description in broken YAML, as their author most likely meant them."""
    last = {entry.key: entry.raw for entry in entries(yaml) if entry.key in ("name", "description")}
    return {key: _as_meant(raw) for key, raw in last.items() if raw}


def _as_meant(raw: str) -> str:
    try:
        value = yaml_io.load(f"key: {raw}")["key"]
    except Unreadable:
        value = None
    if isinstance(value, str):
        return value
    first, *rest = raw.split("\n")
    text = " ".join([first.strip(), *(line.strip() for line in rest if line[:1].isspace())]).strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def body(text: str) -> str:
    """What follows the front matter, or the whole text if it has none."""
    block = locate(text)
    return text[block.body_start :] if block else text
