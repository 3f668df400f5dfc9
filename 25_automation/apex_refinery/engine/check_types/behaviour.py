"""Checks on what the subject did: the files it made, the skills and tools it used, its cost and time."""

import re
from collections.abc import Mapping
from typing import Any

from apex_refinery.common.validation import (
    Count,
    Number,
    Scalar,
    Text,
    Texts,
    ValidationError,
    parse,
    refuse,
    under,
)
from apex_refinery.engine.cases.case import Check
from apex_refinery.engine.cases.fields import first_of
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.check_types import patterns
from apex_refinery.engine.check_types.interface import CheckFields, CheckInput, CheckType, Ruling, quoted
from apex_refinery.engine.errors import InfrastructureError
from apex_refinery.engine.runners.interface import TrialReply
from apex_refinery.engine.values import as_text


class FileExists(CheckType):
    ability, reads_text = "files", False

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        # These patterns come from `claude plugin eval`, where `*` stops at a slash.
        wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
        parts = re.split(r"(\*\*/?|[*?])", check.value.removeprefix("./"))
        pattern = "".join(wildcards.get(part) or re.escape(part) for part in parts)
        found = any(re.fullmatch(pattern, name) for name in given.reply.files)
        return Ruling(found, f"it made: {', '.join(given.reply.files) or 'no file'}")

    def describe(self, check: Check) -> str:
        return f"write a file named {quoted(check.value)}"


class _LimitFields(CheckFields):
    threshold: Number | None = None


class _Limit(CheckType):
    fields, takes_number, reads_text = _LimitFields, True, False

    def parse(self, fields: _LimitFields, source: CaseFile) -> Check:
        return fields.check(first_of(fields.as_dict(), Number, "threshold", "value"))


class CostLimit(_Limit):
    ability = "cost"

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        if (cost := given.reply.usage.cost) is None:
            raise InfrastructureError("the `cost` check cannot be graded, because no cost was reported")
        return Ruling(cost <= check.value, f"it cost {cost:g}")


class LatencyLimit(_Limit):
    deterministic = False

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        milliseconds = given.reply.seconds * 1000
        return Ruling(milliseconds <= check.value, f"it took {milliseconds:.0f} ms")


class SkillUsed(CheckType):
    """At any point of the trial, whatever ran first. `not-` asks that none of the skills was used."""

    fields, ability, reads_text = CheckFields, "skills", False

    def parse(self, fields: CheckFields, source: CaseFile) -> Check:
        if isinstance(fields.value, dict):
            refuse(("value",), "a `skill-used` check with a pattern or counts", "Name the skill.")
        skills = parse(fields.value, Texts | None, "value")
        return fields.check(list(skills) if skills else None).replace(needs_skill=True)

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        used, wanted = given.reply.skills_used, check.value or [given.variant.skill or ""]
        hits = [any(_is_same_skill(name, it) for name in used) for it in wanted]
        return Ruling(any(hits) if check.negated else all(hits), f"it used: {', '.join(used) or 'none'}")


def _is_same_skill(used: str, wanted: str) -> bool:
    both_name_a_plugin = ":" in used and ":" in wanted
    return used == wanted if both_name_a_plugin else used.rpartition(":")[2] == wanted.rpartition(":")[2]


class _ToolFields(CheckFields, kw_only=True):
    value: Text
    input_match: Scalar | None = None
    min: Count | None = None
    max: Count | None = None


class ToolUsed(CheckType):
    fields, ability, reads_text = _ToolFields, "tools", False

    def parse(self, fields: _ToolFields, source: CaseFile) -> Check:
        least = 1 if fields.min is None else fields.min
        check = fields.check(fields.value, **_input_match(fields.input_match), min=least, max=fields.max)
        if fields.max is not None and fields.max < least:
            raise ValidationError(("max",), f"no trial can pass, because `min` is {least}", "Add `min: 0`.")
        return check.replace(needs_skill=fields.value == "Skill")

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        calls = len(_positions({**check.options, "tool": check.value}, given.reply))
        least, most = check.options.get("min", 1), check.options.get("max")
        return Ruling(least <= calls and (most is None or calls <= most), f"calls: {calls}")


class _OrderFields(CheckFields, kw_only=True):
    before: Text | dict[str, Any]
    after: Text | dict[str, Any]


class ToolOrder(CheckType):
    fields, ability, reads_text = _OrderFields, "tools", False

    def parse(self, fields: _OrderFields, source: CaseFile) -> Check:
        return fields.check([_read_call(fields.before, "before"), _read_call(fields.after, "after")])

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        before, after = (_positions(call, given.reply) for call in check.value)
        return (
            Ruling(before[0] < after[0])
            if before and after
            else Ruling(False, "one of them was never called")
        )


def _read_call(call: str | dict[str, Any], key: str) -> dict[str, str]:
    if isinstance(call, str):
        return {"tool": call}
    with under(key):
        tool = first_of(call, Text, "tool", "value")
        return {"tool": tool, **_input_match(first_of(call, Scalar, "input_match", default=None))}


def _input_match(pattern: str | None) -> dict[str, str]:
    return {} if pattern is None else {"input_match": patterns.validated(pattern, "input_match")}


def _positions(call: Mapping[str, Any], reply: TrialReply) -> list[int]:
    pattern = call.get("input_match")
    return [
        position
        for position, made in enumerate(reply.tool_calls)
        if made.name == call["tool"] and (not pattern or patterns.matches(pattern, as_text(made.input)))
    ]
