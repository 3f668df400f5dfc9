"""Checks by pattern on a trial's calls and files, for suites that were written for another agent."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

from apex_refinery.common.text import decode_output
from apex_refinery.common.validation import Count, MaybeBlank, Scalar, Text, Texts, ValidationError
from apex_refinery.engine.cases.case import Check
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.check_types import patterns
from apex_refinery.engine.check_types.behaviour import is_same_skill
from apex_refinery.engine.check_types.interface import CheckFields, CheckInput, CheckType, Ruling
from apex_refinery.engine.check_types.text import MatchesRegex
from apex_refinery.engine.runners.interface import ToolCall
from apex_refinery.engine.values import as_text

# What Claude Code, Codex, Pi and Copilot call the same tool.
_SAME_TOOLS = (
    ("bash", "shell", "powershell", "command_execution"),
    ("read", "view"),
    ("edit", "multiedit", "file_change"),
    ("write", "create", "file_change"),
    ("glob", "find"),
    ("agent", "task"),
    ("webfetch", "web_fetch"),
    ("websearch", "web_search"),
)


def _names_of(tool: str) -> set[str]:
    name = tool.lower()
    return {name}.union(*(names for names in _SAME_TOOLS if name in names))


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)
    else:
        yield as_text(value)


class _CallFields(CheckFields, kw_only=True):
    value: Text
    input_match: Texts = Texts()
    min: Count = 1
    max: Count | None = None


class ToolMatches(CheckType):
    fields, ability, reads_text = _CallFields, "tools", False

    def parse(self, fields: _CallFields, source: CaseFile) -> Check:
        if fields.max is not None and fields.max < fields.min:
            reason = f"no trial can pass, because `min` is {fields.min}"
            raise ValidationError(("max",), reason, "Add `min: 0`.")
        inputs = [patterns.validated(it, "input_match") for it in fields.input_match]
        name = patterns.validated(fields.value, "value")
        return fields.check(name, input_match=inputs, min=fields.min, max=fields.max)

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        def matches(call: ToolCall) -> bool:
            texts = [as_text(call.input), *_texts_in(call.input)]
            return any(patterns.matches(check.value, name, "i") for name in _names_of(call.name)) and all(
                any(patterns.matches(pattern, text) for text in texts)
                for pattern in check.options["input_match"]
            )

        calls, most = sum(map(matches, given.reply.tool_calls)), check.options["max"]
        return Ruling(check.options["min"] <= calls and (most is None or calls <= most), f"calls: {calls}")


class _SequenceFields(CheckFields, kw_only=True):
    value: Texts
    mode: Literal["exact", "in_order", "any_order", "only"] = "in_order"


class ToolSequence(CheckType):
    fields, ability, reads_text = _SequenceFields, "tools", False

    def parse(self, fields: _SequenceFields, source: CaseFile) -> Check:
        return fields.check(list(fields.value), mode=fields.mode)

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        called = [call.name for call in given.reply.tool_calls]
        return _compared(called, check, lambda used, wanted: wanted.lower() in _names_of(used))


class SkillSequence(ToolSequence):
    ability = "skills"

    def parse(self, fields: _SequenceFields, source: CaseFile) -> Check:
        return super().parse(fields, source).replace(needs_skill=True)

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        return _compared(given.reply.skills_used, check, is_same_skill)


def _compared(used: Sequence[str], check: Check, same: Callable[[str, str], bool]) -> Ruling:
    wanted, remaining = check.value, iter(used)
    rules: dict[str, Callable[[], bool]] = {
        "exact": lambda: len(used) == len(wanted) and all(map(same, used, wanted)),
        "in_order": lambda: all(any(same(it, name) for it in remaining) for name in wanted),
        "any_order": lambda: all(
            sum(same(it, name) for it in used) >= times for name, times in Counter(wanted).items()
        ),
        "only": lambda: all(any(same(it, name) for name in wanted) for it in used),
    }
    return Ruling(rules[check.options["mode"]](), f"it used: {', '.join(used) or 'none'}")


class _FileMatchFields(CheckFields, kw_only=True):
    value: Text
    pattern: Scalar | None = None
    flags: MaybeBlank = ""


class FileMatches(CheckType):
    """Unlike `file-exists`, it also sees the files that the trial was given."""

    fields, ability, reads_text = _FileMatchFields, "files", False

    def parse(self, fields: _FileMatchFields, source: CaseFile) -> Check:
        if fields.pattern is None:
            return fields.check(fields.value)
        pattern = patterns.validated(fields.pattern, "pattern", fields.flags)
        return fields.check(fields.value, pattern=pattern, flags=fields.flags)

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        glob, options = patterns.of_glob(check.value.rstrip("/")), check.options
        # The skill's own files are no work of the subject's, unless it changed them.
        files = {name: it for name, it in given.files.items() if given.variant.files.get(name) != it}
        names = [name for name in files if re.fullmatch(glob if options else f"{glob}(?:/.*)?", name)]
        if not (names and options):
            return Ruling(bool(names), f"it matches: {', '.join(names[:10]) or 'no file'}")
        texts = (decode_output(files[name]) for name in names)
        return Ruling(any(patterns.matches(options["pattern"], it, options["flags"]) for it in texts))


class _RegexOverActivity(MatchesRegex):
    reads_text = False

    def lines(self, given: CheckInput) -> Iterator[object]:
        raise NotImplementedError

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        return await super().grade(check, given.replace(text="\n".join(map(as_text, self.lines(given)))))

    def describe(self, check: Check) -> None:
        return None

    def expected_texts(self, check: Check) -> list[str]:
        return []


class FileNamesRegex(_RegexOverActivity):
    ability = "files"

    def lines(self, given: CheckInput) -> Iterator[object]:
        return iter(sorted(given.reply.files))


class MockCallsRegex(_RegexOverActivity):
    ability = "tools"

    def lines(self, given: CheckInput) -> Iterator[object]:
        for call in given.reply.tool_calls:
            if call.name.startswith("mcp"):
                yield {"tool": call.name, "input": call.input, "output": _result_of(call)}


class TraceRegex(_RegexOverActivity):
    """Over one line of JSON for each message, in the shape that Claude Code prints."""

    ability = "tools"

    def lines(self, given: CheckInput) -> Iterator[object]:
        for call in given.reply.tool_calls:
            yield _message("assistant", type="tool_use", name=call.name, input=call.input)
            yield _message("user", type="tool_result", content=_result_of(call))
        for turn in given.conversation:
            if turn.role == "assistant":
                yield _message("assistant", type="text", text=turn.content)


def _result_of(call: ToolCall) -> str:
    return call.result or ""


def _message(role: str, **block: Any) -> dict[str, Any]:
    return {"type": role, "message": {"role": role, "content": [block]}}
