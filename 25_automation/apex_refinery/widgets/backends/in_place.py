"""Replacing `config.instructions` in a JSON or YAML file, with every other byte kept."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

from apex_refinery.common import yaml_io
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.flow import flow
from apex_refinery.common.schemas import parse_json
from apex_refinery.common.text import decode, decode_file

_JSON = json.JSONDecoder()


def parse_file(path: str, data: bytes) -> Any:
    """Raises Unreadable."""
    return parse_json(decode(data)) if _is_json(path) else yaml_io.load(decode(data))


def with_instructions(path: str, data: bytes, instructions: str) -> bytes:
    """Tries several spellings, and takes the first that changes nothing else in the parsed file."""
    document, file = parse_file(path, data), decode_file(data)
    wanted = {**document, "config": {**document["config"], "instructions": instructions}}
    spellings = _in_json if _is_json(path) else _in_yaml
    for text in spellings(file.text, instructions):
        with suppress(Unreadable):
            # By `repr`, because a NaN elsewhere in the file equals nothing.
            if repr(parse_file(path, written := file.encode(text))) == repr(wanted):
                return written
    raise ApexError(
        f"The instructions in {path} cannot be replaced without changing something else.",
        "Write them once, under `config`, with no YAML anchor, alias or tag, and end lines with LF or CRLF.",
    )


def _is_json(path: str) -> bool:
    return path.lower().endswith(".json")


def _in_json(text: str, instructions: str) -> Iterator[str]:
    start, end = _member(text, _member(text, 0, "config")[0], "instructions")
    escapes = text.isascii() and "\\u" in text
    yield text[:start] + json.dumps(instructions, ensure_ascii=escapes) + text[end:]


def _member(text: str, at: int, name: str) -> tuple[int, int]:
    """The start and end of a key's value in the object at `at`. The key must exist."""
    key = None
    while key != name:
        key, at = _JSON.raw_decode(text, text.index('"', at))
        start = len(text) - len(text[at:].lstrip(": \t\r\n"))
        at = _JSON.raw_decode(text, start)[1]
    return start, at


def _in_yaml(text: str, instructions: str) -> Iterator[str]:
    key, value = _pair(_pair(yaml_io.compose(text), "config")[1], "instructions")
    if not (key and isinstance(value, yaml.ScalarNode)) or text[value.start_mark.index] in "&!":
        return
    start, whole_end = value.start_mark.index, value.end_mark.index
    old, is_block = text[start:whole_end], value.style in ("|", ">")
    # A block's end mark lies past the blank lines that follow it.
    spelled = re.sub(r"(\r?\n[ \t]*)+\Z", "", old) if is_block else old
    comment = re.sub(r"^\S+", "", spelled.splitlines()[0]) if is_block else ""
    line_end = "\r\n" if "\r\n" in text else "\n"
    quoted = [*_in_same_style(value.style, instructions), flow(instructions)]
    block = _block(instructions, _margin(spelled, key, is_block), comment).replace("\n", line_end)
    wants_block = is_block or ("\n" in instructions and value.style != '"')
    for new in [block] * wants_block + [it + comment for it in quoted]:
        yield text[:start] + new + text[start + len(spelled) :]


def _pair(mapping: yaml.Node | None, name: str) -> tuple[yaml.Node | None, yaml.Node | None]:
    pairs = mapping.value if isinstance(mapping, yaml.MappingNode) else ()
    return next((pair for pair in pairs if pair[0].value == name), (None, None))


def _in_same_style(style: str | None, instructions: str) -> list[str]:
    if "\n" in instructions or style not in (None, "", "'"):
        return []
    return ["'" + instructions.replace("'", "''") + "'"] if style else [instructions]


def _margin(spelled: str, key: yaml.Node, is_block: bool) -> str:
    indented = re.search(r"\n( +)\S", spelled) if is_block else None
    return indented[1] if indented else " " * (key.start_mark.column + 2)


def _block(instructions: str, margin: str, comment: str) -> str:
    lines = (line and margin + line for line in instructions.removesuffix("\n").split("\n"))
    return "\n".join([("|" if instructions.endswith("\n") else "|-") + comment, *lines])
