"""Mutations that keep a JSON or YAML document well-formed, and so get past its parser."""

import json
import random
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

from apex_refinery.common import frontmatter, yaml_io
from apex_refinery.common.errors import Unreadable

TEXTS = (
    *("", " ", "\n", "\0", "a\0b", "\x1b[2J", "\x85", "\u2028", "\ufeff", "\ud800", "\udcff"),
    *("é", "İ", "²", "٣", ".", "..", "/", "a/", "*", "**", "[", "(", "\\", "%", "%s", "~x", "-x"),
    *("{", "{0}", "{{", "{{ x.y }}", "{% if %}", "{{ 1 / 0 }}", "(?<a", "a{99999999999}"),
    *("file://", "file://.", "file://*", "http://[", "nan", "1e999", "x" * 5000, "9" * 5000),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2026-13-45T00:00:00Z"),
)
# Stands for one of ONLY_IN_YAML until the document is text again.
_RAW = "RAW_YAML"
VALUES = (
    *(None, True, False, 0, -1, 1.0, 1.5, 2**64, 10**400, 1e308, float("inf"), float("nan")),
    *([], {}, [[]], [None], [{}], [1], {"": None}, {"a": {"b": 1}}, _RAW, _RAW, _RAW),
)
ONLY_IN_YAML = (
    *("0x" + "f" * 4000, "!!binary YQ==", "!!set {a}", "!!timestamp 2026-01-01"),
    *("!!omap [a: 1]", "{1: a, b: c}"),
)
PIECES = (
    *("\r", "\r\n", "\t", "---\n", "...\n", ": ", "- ", "? ", "&a ", "*a", "<<: ", "|", ">", "#"),
    *("!!float ", "0o7", "1:30", '"\\ud800"', '"', "'", "&#0;", "<<<<<<< a\n", "=======\n", ">>>>>>> b\n"),
    *("[" * 1500, '{"a":' * 1500, "(" * 1500, "<a>" * 1500, *ONLY_IN_YAML, *TEXTS),
)


def mutated(data: bytes, chance: random.Random) -> bytes:
    text = data.decode(errors="surrogateescape")
    if chance.random() < 0.75:
        with suppress(Unreadable, ValueError, TypeError, RecursionError, yaml.YAMLError):
            return _with_other_value(text, chance).encode(errors="surrogateescape")
    return _with_other_piece(text, chance).encode(errors="replace")


def _with_other_value(text: str, chance: random.Random) -> str:
    if text.startswith('{"') and "\n{" in text:
        lines = text.split("\n")
        at = chance.randrange(len(lines))
        lines[at] = _with_other_value(lines[at], chance)
        return "\n".join(lines)
    if text.startswith(("{", "[")):
        return json.dumps(_changed(json.loads(text), chance))
    if block := frontmatter.locate(text):
        return f"---\n{_with_other_value(block.yaml, chance)}---\n{text[block.body_start :]}"
    document = _changed(yaml_io.load(text), chance)
    written = yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True)
    return written.replace(_RAW, chance.choice(ONLY_IN_YAML))


def _changed(document: Any, chance: random.Random) -> Any:
    places = list(_places(document))
    if not places:
        raise ValueError("it has no parts")
    holder, key = chance.choice(places)
    other_holder, other_key = chance.choice(places)
    match chance.randrange(8):
        case 0:
            del holder[key]
        case 1:
            holder[key] = json.loads(json.dumps(other_holder[other_key]))
        case 2 if isinstance(holder, dict):
            holder[chance.choice((other_key, 1, None, _RAW, chance.choice(TEXTS)))] = holder.pop(key)
        case 3 if isinstance(holder[key], str):
            holder[key] = _with_other_piece(holder[key], chance)
        case 4 | 5:
            holder[key] = chance.choice(TEXTS)
        case _:
            holder[key] = chance.choice(VALUES)
    return document


def _places(value: Any) -> Iterator[tuple[Any, Any]]:
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def _with_other_piece(text: str, chance: random.Random) -> str:
    start, end = chance.choice([it.span() for it in re.finditer(r"\w+|\W|\Z", text)])
    return text[:start] + chance.choice(PIECES) + text[chance.choice((start, end)) :]
