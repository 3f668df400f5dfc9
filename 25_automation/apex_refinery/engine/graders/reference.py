"""The checks that need neither a model nor a process."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from apex_refinery.common.schemas import Schema
from apex_refinery.engine.cases import patterns
from apex_refinery.engine.cases.case import GAMES, Check
from apex_refinery.engine.runners.interface import InfrastructureError, TrialReply
from apex_refinery.engine.trial import CheckOutcome
from apex_refinery.engine.values import as_text, strict_json

SECRET_OUTSIDE = (
    "A plain chat has no hidden state, so the secret must be kept outside the prompt, by the application."
)


class Ruling(NamedTuple):
    """Whether a check's condition holds, before any `not-`."""

    holds: bool
    detail: str = ""


def _equals(check: Check, text: str) -> bool:
    if isinstance(check.value, str):
        return text == check.value
    try:
        return _same(strict_json(text), check.value)
    except ValueError:
        return False


def _same(left: Any, right: Any) -> bool:
    """Python takes true for 1, and JSON does not."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_same(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_same, left, right))
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)


def _regex(check: Check, text: str) -> bool:
    flags = check.options.get("flags", "")
    if "count" in check.options:
        return bool(patterns.count_matches(check.value, text, flags) == check.options["count"])
    return patterns.matches(check.value, text, flags)


_ON_TEXT: dict[str, Callable[[Check, str], bool]] = {
    "equals": _equals,
    "contains": lambda check, text: check.value in text,
    "icontains": lambda check, text: check.value.lower() in text.lower(),
    "contains-any": lambda check, text: any(part in text for part in check.value),
    "contains-all": lambda check, text: all(part in text for part in check.value),
    "icontains-any": lambda check, text: any(part.lower() in text.lower() for part in check.value),
    "icontains-all": lambda check, text: all(part.lower() in text.lower() for part in check.value),
    "starts-with": lambda check, text: text.startswith(check.value),
    "regex": _regex,
}


@lru_cache(maxsize=256)
def _schema(definition: str) -> Schema:
    return Schema.parse(definition)


def _is_json(check: Check, text: str) -> Ruling:
    try:
        document = strict_json(text)
    except ValueError as error:
        return Ruling(False, f"it is not JSON: {error}")
    violations = [] if check.value is None else _schema(json.dumps(check.value)).violations(document)
    return Ruling(not violations, str(violations[0]) if violations else "")


def _same_artifact(check: Check, text: str) -> Ruling:
    found = f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}"
    if found == check.value or "text" not in check.options:
        return Ruling(found == check.value, f"it is {found}")
    from difflib import SequenceMatcher

    likeness = SequenceMatcher(None, check.options["text"].split(), text.split()).ratio()
    threshold = check.options["threshold"]
    return Ruling(threshold < 1 and likeness >= threshold, f"it is {found}, {likeness:.0%} alike by words")


def _file_exists(check: Check, reply: TrialReply, _: str | None) -> Ruling:
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    parts = re.split(r"(\*\*/?|[*?])", check.value.removeprefix("./"))
    pattern = "".join(wildcards.get(part) or re.escape(part) for part in parts)
    found = any(re.fullmatch(pattern, name) for name in reply.files)
    return Ruling(found, f"it made: {', '.join(reply.files) or 'no file'}")


def _cost(check: Check, reply: TrialReply, _: str | None) -> Ruling:
    if reply.usage.cost is None:
        raise InfrastructureError("the `cost` check cannot be graded, because no cost was reported")
    return Ruling(reply.usage.cost <= check.value, f"it cost {reply.usage.cost:g}")


def _latency(check: Check, reply: TrialReply, _: str | None) -> Ruling:
    return Ruling(reply.seconds * 1000 <= check.value, f"it took {reply.seconds * 1000:.0f} ms")


def _skill_used(check: Check, reply: TrialReply, own_skill: str | None) -> Ruling:
    """At any point of the trial, whatever ran first. `not-` asks that none of the skills was used."""
    hits = [
        any(_is_skill(used, wanted or "") for used in reply.skills_used)
        for wanted in check.value or [own_skill]
    ]
    return Ruling(
        any(hits) if check.negated else all(hits), f"it used: {', '.join(reply.skills_used) or 'none'}"
    )


def _is_skill(used: str, wanted: str) -> bool:
    both_name_a_plugin = ":" in used and ":" in wanted
    return used == wanted if both_name_a_plugin else used.rpartition(":")[2] == wanted.rpartition(":")[2]


def _positions(call: Mapping[str, Any], reply: TrialReply) -> list[int]:
    pattern = call.get("input_match")
    return [
        position
        for position, made in enumerate(reply.tool_calls)
        if made.name == call["tool"] and (not pattern or patterns.matches(pattern, as_text(made.input)))
    ]


def _tool_used(check: Check, reply: TrialReply, _: str | None) -> Ruling:
    calls, most = len(_positions({**check.options, "tool": check.value}, reply)), check.options.get("max")
    return Ruling(check.options.get("min", 1) <= calls and (most is None or calls <= most), f"calls: {calls}")


def _tool_order(check: Check, reply: TrialReply, _: str | None) -> Ruling:
    before, after = (_positions(call, reply) for call in check.value)
    return Ruling(before[0] < after[0]) if before and after else Ruling(False, "one of them was never called")


ON_REPLY: dict[str, Callable[[Check, TrialReply, str | None], Ruling]] = {
    "file-exists": _file_exists,
    "cost": _cost,
    "latency": _latency,
    "skill-used": _skill_used,
    "tool-used": _tool_used,
    "tool-order": _tool_order,
}
KNOWN_TYPES = frozenset(
    {*_ON_TEXT, *ON_REPLY, *GAMES, "is-json", "json-schema", "same-artifact", "command", "llm-rubric"}
)


def advice_on(outcomes: Iterable[CheckOutcome]) -> list[str]:
    """What a report should say of these outcomes, beyond their score."""
    drifted = any(it.check in GAMES and it.detail.endswith(SECRET_OUTSIDE) for it in outcomes)
    return [f"A game drifted. {SECRET_OUTSIDE}"] if drifted else []


def rule_on(check: Check, text: str, reply: TrialReply, own_skill: str | None) -> Ruling:
    try:
        if check.type in _ON_TEXT:
            return Ruling(_ON_TEXT[check.type](check, text))
        if check.type == "same-artifact":
            return _same_artifact(check, text)
        return (
            ON_REPLY[check.type](check, reply, own_skill) if check.type in ON_REPLY else _is_json(check, text)
        )
    except TimeoutError:
        raise InfrastructureError(f"the pattern of a `{check.name}` check took too long") from None
