"""The check types, and what each needs in order to be graded."""

import hashlib
import os
import re
from collections.abc import Callable
from typing import Any

from apex_refinery.common import yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.node import Node
from apex_refinery.common.schemas import Schema
from apex_refinery.engine.cases import fields, patterns
from apex_refinery.engine.cases.case import GAMES, Check, Selector
from apex_refinery.engine.cases.source import CaseFile, is_inner_name
from apex_refinery.engine.values import as_text, to_json

Parsed = tuple[Any, dict[str, Any]]
_COMMON_KEYS = ("type", "value", "weight", "select", "metric", "description", "over")
_NOT_ABOUT_TEXT = ("file-exists", "cost", "latency", "skill-used", "tool-used", "tool-order")
_DIGEST = "sha256:[0-9a-f]{64}"
_LIST_ITEM = re.compile(r'"((?:\\.|""|[^"\\])*+)"\s*+(?:,|\Z)|([^,\s][^,]*)', re.DOTALL)
_SCRIPTS = (".js", ".cjs", ".mjs", ".ts", ".py", ".rb")


def read_check(node: Node, source: CaseFile) -> Check:
    name = node.get("type").text()
    kind = name.removeprefix("not-")
    if kind not in _TYPES:
        node.get("type").refuse(f"the check type `{name}`", f"Use one of: {', '.join(_TYPES)}.")
    parse, own_keys = _TYPES[kind]
    for key, item in node.pairs():
        if key not in _COMMON_KEYS and key not in own_keys:
            item.refuse(f"`{key}` on a `{name}` check", "Remove it, or use a `command` check.")
    value, options = parse(_with_file_value(node, source), source)
    select = read_selector(node.get("select")) if node.get("select").present else None
    if "over" in node.value:
        options = {**options, "over": _over(node, kind)}
    about_skill = kind == "skill-used" or (kind == "tool-used" and value == "Skill")
    return Check(kind, value, kind != name, node.get("weight").number(1), select, options, about_skill)


def _over(node: Node, kind: str) -> str:
    if node.get("select").present or kind in _NOT_ABOUT_TEXT:
        node.get("over").fail("it suits only a check on text that has no `select`", "Remove it.")
    return node.get("over").choice(("conversation", "replies"))


def read_selector(node: Node) -> Selector:  # TRANSITIONAL
    return fields.read_selector(node.value, *node.keys)


def read_command(node: Node) -> list[str]:  # TRANSITIONAL
    return fields.read_command(node.value, *node.keys)


def _with_file_value(node: Node, source: CaseFile) -> Node:
    place = node.get("value")
    if not (isinstance(place.value, str) and place.value.startswith("file://")):
        return node
    if place.value.removeprefix("file://").split(":")[0].endswith(_SCRIPTS):
        place.refuse(f"the computed value {place.value}", "Use a `command` check.")
    text = source.text_of(place)
    try:
        value = (
            yaml_io.load_as_spelled(text)
            if place.value.endswith((".json", ".yaml", ".yml"))
            else text.strip()
        )
    except Unreadable as error:
        place.fail(f"{place.value}: {error}")
    return Node({**node.value, "value": value}, node.keys)


def _text(node: Node, _: CaseFile) -> Parsed:
    return node.get("value").scalar(), {}


def _texts(node: Node, _: CaseFile) -> Parsed:
    place = node.get("value")
    if isinstance(place.value, str):
        place = Node(_comma_separated(place), place.keys)
    if not place.texts():
        place.fail("the list is empty")
    return list(place.texts()), {}


def _comma_separated(place: Node) -> list[str]:
    """As promptfoo reads it: quotes keep commas and spaces, and hold a quote as `\\"` or `""`."""
    parts = []
    for quoted, bare in _LIST_ITEM.findall(place.text()):
        if bare.startswith('"'):
            place.fail("a quoted item must end with a quote, before a comma", "Write the items as a list.")
        parts.append(bare.strip() or re.sub(r'\\(["\\])|"(")', r"\1\2", quoted))
    return list(filter(None, parts))


def _equals(node: Node, _: CaseFile) -> Parsed:
    if not node.get("value").present:
        node.get("value").fail("it is missing")
    return node.get("value").plain(), {}


def _pattern(place: Node, flags: str = "") -> str:
    try:
        patterns.compiled(place.scalar(), flags)
    except ValueError as error:
        place.fail(f"not a usable regular expression: {error}")
    return place.scalar()


def _regex(node: Node, _: CaseFile) -> Parsed:
    flags = node.get("flags").text("")
    options = {"flags": flags, "count": node.get("count").optional_integer()}
    return _pattern(node.get("value"), flags), {k: v for k, v in options.items() if v not in (None, "")}


def _schema(node: Node, _: CaseFile) -> Parsed:
    place = node.get("value")
    if not place.present and node.get("type").text().endswith("is-json"):
        return None, {}
    try:
        value = yaml_io.load_as_spelled(place.value) if isinstance(place.value, str) else place.value
        return Schema.parse(as_text(Node(value, place.keys).plain())).definition, {}
    except Unreadable as error:
        place.fail(error.reason)


def _limit(node: Node, _: CaseFile) -> Parsed:
    return node.get("threshold", "value").number(), {}


def _skill(node: Node, _: CaseFile) -> Parsed:
    if isinstance(node.get("value").value, dict):
        node.get("value").refuse("a `skill-used` check with a pattern or counts", "Name the skill.")
    return list(node.get("value").texts()) or None, {}


def _call(node: Node) -> dict[str, str]:
    if isinstance(node.value, str):
        return {"tool": node.text()}
    wanted = node.get("input_match")
    return {"tool": node.get("tool", "value").text()} | (
        {"input_match": _pattern(wanted)} if wanted.present else {}
    )


def _tool_used(node: Node, _: CaseFile) -> Parsed:
    call, most = _call(node), node.get("max").optional_integer()
    least = node.get("min").integer(1)
    if most is not None and most < least:
        node.get("max").fail(f"no trial can pass, because `min` is {least}", "Add `min: 0`.")
    return call.pop("tool"), {**call, "min": least, "max": most}


def _tool_order(node: Node, _: CaseFile) -> Parsed:
    return [_call(node.get("before")), _call(node.get("after"))], {}


def _command(node: Node, source: CaseFile) -> Parsed:
    """Scripts beside the case file are frozen into the check, so that the set's hash pins them."""
    place = node.get("value")
    words = [word.removeprefix("./") for word in read_command(place)]
    folder = source.path.parent
    scripts = [word for word in words if is_inner_name(word) and os.path.isfile(folder / word)]
    files = source.files(Node(scripts, place.keys)) | source.files(node.get("files"))
    return words, {"files": to_json(files), "timeout": node.get("timeout").number(60, least=0.01)}


def _expected_artifact(node: Node, source: CaseFile) -> Parsed:
    """The hash pins it. Its text is needed only to measure a likeness."""
    pin, file, threshold = node.get("value"), node.get("file"), node.get("threshold")
    if not re.fullmatch(_DIGEST, pin.text()):
        pin.fail("expected `sha256:` and the expected text's hash", "`sha256sum FILE` gives it.")
    if not (file.present or threshold.present):
        return pin.text(), {}
    text = source.text_of(file)
    if (actual := f"sha256:{hashlib.sha256(text.encode()).hexdigest()}") != pin.text():
        pin.fail(f"{file.text()} now hashes to {actual}", "Restore the file, or pin its new hash.")
    return pin.text(), {"text": text, "threshold": threshold.number(1, most=1)}


def _game(node: Node, _: CaseFile) -> Parsed:
    for key in node.mapping().keys() & {"value", "select", "over"}:
        node.get(key).fail("a game's check takes none, and reads the whole conversation", "Remove it.")
    return None, {}


def _rubric(node: Node, _: CaseFile) -> Parsed:
    return node.get("value").text().strip(), {}


_TYPES: dict[str, tuple[Callable[[Node, CaseFile], Parsed], tuple[str, ...]]] = {
    "equals": (_equals, ()),
    "contains": (_text, ()),
    "icontains": (_text, ()),
    "contains-any": (_texts, ()),
    "contains-all": (_texts, ()),
    "icontains-any": (_texts, ()),
    "icontains-all": (_texts, ()),
    "starts-with": (_text, ()),
    "regex": (_regex, ("flags", "count")),
    "same-artifact": (_expected_artifact, ("file", "threshold")),
    "is-json": (_schema, ()),
    "json-schema": (_schema, ()),
    "file-exists": (_text, ()),
    "command": (_command, ("files", "timeout")),
    "cost": (_limit, ("threshold",)),
    "latency": (_limit, ("threshold",)),
    "skill-used": (_skill, ()),
    "tool-used": (_tool_used, ("input_match", "min", "max")),
    "tool-order": (_tool_order, ("before", "after")),
    "llm-rubric": (_rubric, ()),
    **dict.fromkeys(GAMES, (_game, ())),
}
