"""Checks on what the subject did: its files, skills, tools, cost and time, or whatever a program tests."""

import json
import os
import re
from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta

from apex_refinery.common.text import decode_output
from apex_refinery.common.validation import (
    Count,
    Number,
    Positive,
    Scalar,
    Text,
    Texts,
    ValidationError,
    parse,
    refuse,
    under,
)
from apex_refinery.engine.cases.case import Check
from apex_refinery.engine.cases.fields import first_of, is_inner_name, read_command
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.check_types import patterns
from apex_refinery.engine.check_types.interface import CheckFields, CheckInput, CheckType, Ruling, quoted
from apex_refinery.engine.errors import InfrastructureError
from apex_refinery.engine.runners.interface import TrialReply
from apex_refinery.engine.values import as_text, bytes_from_json, to_json

_ANOTHER_SKILL = "; the case expects another skill"


class FileExists(CheckType):
    ability, reads_text = "files", False

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        pattern = patterns.of_glob(check.value)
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


class TokenLimit(_Limit):
    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        usage = given.reply.usage
        if usage.input_tokens is None or usage.output_tokens is None:
            raise InfrastructureError("the `tokens` check cannot be graded, because no tokens were reported")
        tokens = usage.input_tokens + usage.output_tokens
        return Ruling(tokens <= check.value, f"it used {tokens:,} tokens")


class _SkillFields(CheckFields):
    any: bool = False


class SkillUsed(CheckType):
    """At any point of the trial, whatever ran first. `not-` asks that none of the skills was used."""

    fields, ability, reads_text = _SkillFields, "skills", False

    def parse(self, fields: _SkillFields, source: CaseFile) -> Check:
        if isinstance(fields.value, dict):
            refuse(("value",), "a `skill-used` check with a pattern or counts", "Name the skill.")
        skills = parse(fields.value, Texts | None, "value")
        options = {"any": True} if fields.any else {}
        return fields.check(list(skills) if skills else None, **options).replace(needs_skill=True)

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        used, wanted = given.reply.skills_used, check.value or [given.variant.skill or ""]
        hits = [any(is_same_skill(name, it) for name in used) for it in wanted]
        holds = any(hits) if check.negated or check.options.get("any") else all(hits)
        wants_another = not check.negated and not any(
            is_same_skill(given.variant.skill or "", it) for it in wanted
        )
        return Ruling(holds, f"it used: {', '.join(used) or 'none'}{_ANOTHER_SKILL if wants_another else ''}")

    def advice(self, detail: str) -> str | None:
        if not detail.endswith(_ANOTHER_SKILL):
            return None
        return "A case expects another skill. An agent has that only if the runner sets `neighbours: true`."


def is_same_skill(used: str, wanted: str) -> bool:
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
        if not (before and after):
            return Ruling(False, "one of them was never called")
        return Ruling(before[0] < after[0])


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


class _CommandFields(CheckFields):
    files: Any = None
    timeout: Annotated[float, Meta(ge=0.01, lt=1e18)] | Positive = 60


class CommandPasses(CheckType):
    """Exit code 0 passes, and 1 fails."""

    fields, runs_code = _CommandFields, True

    def parse(self, fields: _CommandFields, source: CaseFile) -> Check:
        """Scripts beside the case file are copied into the check, so that the set's hash pins them."""
        words = [word.removeprefix("./") for word in read_command(fields.value, "value")]
        scripts = [
            word for word in words if is_inner_name(word) and os.path.isfile(source.path.parent / word)
        ]
        files = source.files(scripts, "value") | source.files(fields.files, "files")
        return fields.check(words, files=to_json(files), timeout=fields.timeout)

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        """In a folder of its own. The scripts are written last, so the subject cannot replace them."""
        from apex_refinery.engine.sandbox.launcher import Launch  # Lint must not pay for asyncio.

        scripts = {name: bytes_from_json(content) for name, content in check.options.get("files", {}).items()}
        messages = {"messages": to_json(given.conversation)} if "over" in check.options else {}
        stdin = json.dumps({"output": given.text, "prompt": given.prompt, **messages}).encode()
        files, executable = {**given.files, **scripts}, {*given.variant.executable, *scripts}
        launch = Launch(check.value, check.options.get("timeout", 60), stdin, files, executable)
        outcome = (await given.launcher.run(launch)).outcome
        # Python exits with 1 for any exception. Only a failed assertion fails the check.
        crashed = (
            outcome.stderr.startswith((b"Traceback (most", b'  File "'))
            and b"\nAssertionError" not in outcome.stderr
        )
        if outcome.exit_code not in (0, 1) or (outcome.exit_code and crashed):
            reason = decode_output(outcome.stderr.strip().rpartition(b"\n")[2])
            raise InfrastructureError(f"the check's command broke down (exit {outcome.exit_code}): {reason}")
        return Ruling(outcome.exit_code == 0, decode_output(outcome.stdout + outcome.stderr).strip())
