"""Trigger sets: queries, and whether each should make the agent pick the skill."""

import re
from collections.abc import Mapping
from typing import Any

from apex_refinery.common.validation import Keys, Text, ValidationError, parse, under
from apex_refinery.engine.cases.case import Case, Entry, trigger_check, user_turn
from apex_refinery.engine.cases.fields import first_of, snake_case
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.values import digest

_VERB = "(?:trigger|activate|invoke|fire|load|match)"
_NOUN = "(?:_(?:prompts|queries|cases|examples|triggers|tests|phrases))?"
_POSITIVE = re.compile(rf"(?:(?:should|must)_{_VERB}|positives?){_NOUN}")
_NEGATIVE = re.compile(
    rf"(?:(?:should_not|shouldnt|must_not|no|non)_{_VERB}s?|negatives?|near_miss(?:es)?){_NOUN}"
)
FLAG = re.compile(
    rf"(?:should|expect|expected)_(?:{_VERB}|activation|to_trigger)(?:_skill)?|triggers?|triggered|should_use_skill"
)
_WORDS = {
    **dict.fromkeys(("trigger", "should_trigger", "activate"), True),
    **dict.fromkeys(("no_trigger", "not_trigger", "should_not_trigger", "no_activate"), False),
}
_BY_WORD = ("expected", "expect", "label", "type", "category")


def sides_in(document: Mapping[str, Any]) -> dict[str, bool]:
    """The keys that hold a list of queries, and whether those should trigger the skill."""
    lists = [(str(key), snake_case(key)) for key, value in document.items() if isinstance(value, list)]
    return {key: True for key, name in lists if _POSITIVE.fullmatch(name)} | {
        key: False for key, name in lists if _NEGATIVE.fullmatch(name)
    }


def take_flag(fields: dict[str, Any]) -> bool | None:
    """Whether a case says that it should trigger the skill. The key that says so is removed."""
    for key, value in fields.items():
        if FLAG.fullmatch(key) and value is not None and (isinstance(value, bool) or "_" in key):
            return parse(fields.pop(key), bool, key)
    if isinstance(fields.get("should_not_trigger"), bool):
        return not fields.pop("should_not_trigger")
    for key in _BY_WORD if "query" in fields else _BY_WORD[:2]:
        if isinstance(value := fields.get(key), bool) and key in _BY_WORD[:3]:
            return bool(fields.pop(key))
        if isinstance(value, str) and snake_case(value) in _WORDS:
            return _WORDS[snake_case(fields.pop(key))]
    return None


def read_sides(document: Mapping[str, Any], keys: Keys, source: CaseFile) -> list[Entry]:
    sides = sides_in(document)

    def read(query: object, place: Keys) -> list[Entry]:
        with under(*place):
            return [trigger_case(query, sides[str(place[-2])])]

    queries = [(it, (*keys, key, index)) for key in sides for index, it in enumerate(document[key])]
    return source.each_case(queries, read, "trigger")


def trigger_case(query: object, should_trigger: bool) -> Case:
    if not isinstance(query, str | dict):
        raise ValidationError((), "expected text or a mapping")
    prompt = (
        parse(query, Text)
        if isinstance(query, str)
        else first_of(query, Text, "query", "prompt", "input", "text")
    )
    turns, role = user_turn(prompt), "normal" if should_trigger else "boundary"
    case = Case(f"trigger-{digest(turns)[:8]}", turns, (trigger_check(should_trigger),))
    return case.replace(role=role)
