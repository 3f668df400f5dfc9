"""The graders of `claude plugin eval`, as checks, and the transcripts that its cases name."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from apex_refinery.common.validation import Fields, MaybeBlank, Text, ValidationError, parse, refuse
from apex_refinery.engine.cases.case import Check, Message, conversation_text
from apex_refinery.engine.cases.fields import first_key, first_of, one_or_more, refuse_other_keys, type_name
from apex_refinery.engine.cases.source import CaseFile, opened
from apex_refinery.engine.check_types.table import read_check
from apex_refinery.engine.values import as_text

_OWN_KEYS = {
    "regex": ("pattern", "flags", "match", "target"),
    "tool_used": ("tool", "input_match", "min", "max"),
    "tool_order": ("before", "after"),
    "file_exists": ("path", "exists"),
    "llm": ("criteria", "focus", "target"),
    "baseline": ("criteria", "baseline_file"),
}
# For each target that is no text of the reply: the check of a `regex` grader, and what a judge is told.
_ACTIVITY = {
    "trace": ("trace-regex", "Judge the whole session, with its tool calls."),
    "files": ("file-names-regex", "Judge only the names of the files that were created."),
    "mock_calls": ("mock-calls-regex", "Judge only the calls of MCP tools, with their inputs and answers."),
}
_REFERENCE_CHARACTERS = 40_000


class _GraderFields(Fields, forbid_unknown_fields=False):
    match: MaybeBlank = "contains"
    exists: bool = True
    criteria: MaybeBlank | None = None
    arm: Literal["with-only", "both"] | None = None


def read_grader(written: Any, body: str, source: CaseFile, case_folder: Path) -> Check:
    kind = type_name(written)
    if kind not in _OWN_KEYS:
        refuse(("type",), f"the grader type `{kind}`", f"Use one of: {', '.join(_OWN_KEYS)}.")
    known = (*_OWN_KEYS[kind], "type", "name", "weight", "arm", "description", "criterion")
    refuse_other_keys(written, known, "Remove it.", f" on a `{kind}` grader")
    grader, key = parse(written, _GraderFields), first_key(written, "target", "focus")
    native, target = _as_native_check(written, grader, body), written.get(key)
    if kind == "baseline":
        reference = source.locate(written.get("baseline_file"), ("baseline_file",), case_folder)
        native["value"] = _against_reference(native["value"], read_transcript(reference, source.root))
    elif isinstance(target, str) and target in _ACTIVITY:
        name, guidance = _ACTIVITY[target]
        if kind == "regex":
            native["type"] = native["type"].replace("regex", name)
        else:
            native["value"] = f"{parse(native['value'], Text, 'criteria')}\n\n{guidance}"
    else:
        native["select"] = _selector(target, key)
    check = read_check(native | {"weight": written.get("weight")}, source)
    if grader.arm or target == "mock_calls":
        return check.replace(needs_skill=grader.arm != "both")
    return check


def _as_native_check(written: dict[str, Any], grader: _GraderFields, body: str) -> dict[str, Any]:
    kind = written["type"]
    if kind == "regex":
        return {
            "value": written.get("pattern") or body,
            "flags": written.get("flags"),
            **_match(grader.match),
        }
    if kind == "file_exists":
        name = "file-exists" if grader.exists else "not-file-exists"
        return {"type": name, "value": first_of(written, Text, "path")}
    if kind in ("llm", "baseline"):
        return {"type": "llm-rubric", "value": body if grader.criteria is None else grader.criteria}
    fields = {"value" if key == "tool" else key: written.get(key) for key in _OWN_KEYS[kind]}
    return {"type": kind.replace("_", "-"), **fields}


def _match(match: str) -> dict[str, Any]:
    mode, _, number = match.partition(":")
    if mode == "count" and number.strip().isdecimal():
        return {"type": "regex", "count": int(number)}
    wanted = parse(match, Literal["contains", "not_contains"], "match") == "contains"
    return {"type": "regex" if wanted else "not-regex"}


def _selector(target: object, key: str) -> dict[str, str] | None:
    if target in (None, "last_message"):
        return None
    if not (isinstance(target, dict) and target.get("source") == "file"):
        refuse(
            (key,), f"grading `{target}`", f"Grade a file, or one of: last_message, {', '.join(_ACTIVITY)}."
        )
    return {"file": parse(target.get("path"), Text, key, "path")}


def _against_reference(criteria: str, reference: tuple[Message, ...]) -> str:
    text, half = conversation_text(reference), _REFERENCE_CHARACTERS // 2
    if len(text) > _REFERENCE_CHARACTERS:
        text = f"{text[:half]}\n\n[The middle is left out.]\n\n{text[-half:]}"
    return (
        f"The answer is at least as good as the reference session below, by these criteria: "
        f"{criteria or 'overall quality'}\n\nReference session:\n{text}"
    )


def read_transcript(path: Path, root: Path) -> tuple[Message, ...]:
    """A Claude Code session as turns. Tool calls and their results become part of the assistant's text."""
    turns: list[Message] = []
    with opened(path, root) as source:
        for role, text in _blocks(parse(source.parsed(), list[dict[str, Any]])):
            earlier = f"{turns.pop().content}\n\n" if turns and turns[-1].role == role else ""
            turns.append(Message(role, earlier + parse(text, Text)))
        if not turns:
            raise ValidationError((), "it holds no messages", "Name the transcript of a session.")
    return tuple(turns)


def _blocks(rows: list[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    for row in (row for row in rows if not (row.get("isMeta") or row.get("isSidechain"))):
        message = row.get("message", row)
        role = message.get("role") if isinstance(message, dict) else None
        if role not in ("user", "assistant") or row.get("type", role) != role:
            continue
        for part, _ in one_or_more(message.get("content")):
            block = part if isinstance(part, dict) else {"text": part}
            if block.get("type") == "tool_use":
                yield "assistant", f"[Called {block.get('name')}: {as_text(block.get('input'))}]"
            elif block.get("type") == "tool_result":
                yield "assistant", f"[Result: {as_text(block.get('content'))}]"
            elif as_text(block.get("text", "")).strip():
                yield role, as_text(block["text"])
