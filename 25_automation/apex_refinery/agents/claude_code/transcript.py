"""Claude Code's transcripts."""

import re
from collections.abc import Iterator
from pathlib import Path

from apex_refinery.agents import events
from apex_refinery.agents.events import Event, Row, SkillLoaded, UserPrompt, mapping, string, text_of
from apex_refinery.agents.interface import TranscriptFormat

_SKILL_FOLDER = "Base directory for this skill: "
_INTERRUPTION = "[Request interrupted by user"
_REFUSALS = ("The user doesn't want to", "Permission to use", "Permission for this", _INTERRUPTION)
# What follows is what the user typed when refusing a tool.
_FEEDBACK = r"(?is)(?:the user said|the following reason for the rejection):(.*?)(?:\n\nNote: |\Z)"
# Claude Code writes these itself: when the user accepts a plan, asks to discuss a question, or resumes.
_STOCK = ("Implement the following plan:", "The user wants to clarify")
_RESUMED = "Continue from where you left off."
# These look like typed skills.
_BUILT_IN = ("/init", "/compact", "/clear", "/model")
# Claude Code shortens a longer folder name.
_NAME_CHARACTERS = 200


def _recognises(row: Row) -> bool:
    if row.get("type") == "attachment":
        return mapping(row.get("attachment")).get("type") == "queued_command"
    return row.get("type") in ("user", "assistant") and isinstance(row.get("message"), dict)


def _events_of(row: Row) -> Iterator[Event]:
    if row["type"] == "attachment":
        return _of_queued(row, row["attachment"])
    content = row["message"].get("content")
    if row["type"] == "assistant":
        return _of_assistant(row, content)
    results = [it for it in events.blocks(content) if it.get("type") == "tool_result"]
    return _of_results(row, results) if results else _of_user(row, text_of(content))


def _of_queued(row: Row, queued: Row) -> Iterator[Event]:
    is_typed = mapping(queued.get("origin")).get("kind", "human") == "human"
    if is_typed and queued.get("commandMode", "prompt") == "prompt":
        id, is_from_user = string(row.get("uuid")), not row.get("isSidechain")
        yield UserPrompt(text_of(queued.get("prompt")), id, is_from_user, is_queued=True)


def _of_assistant(row: Row, content: object) -> Iterator[Event]:
    if row["message"].get("model") == "<synthetic>":
        yield from [events.ModelFailed()] if row.get("isApiErrorMessage") else ()
        return
    if skill := string(row.get("attributionSkill")):
        yield SkillLoaded(skill)
    if text := text_of(content):
        yield events.AgentReply(text)
    for call in (it for it in events.blocks(content) if it.get("type") == "tool_use"):
        id, arguments = string(call.get("id")), mapping(call.get("input"))
        yield events.ToolCalled(id, events.action_of(call.get("name"), arguments))
        if call.get("name") == "Skill" and (skill := string(arguments.get("skill")).lstrip("/")):
            yield SkillLoaded(skill, call=id)


def _of_results(row: Row, results: list[Row]) -> Iterator[Event]:
    for result in results:
        call = string(result.get("tool_use_id"))
        text = text_of(result.get("content")) if result.get("is_error") else None
        if text is None or not (row.get("toolDenialKind") or text.startswith(_REFUSALS)):
            yield events.ToolReturned(call, text)
            continue
        yield events.ToolReturned(call, "")
        said = found[1].strip() if (found := re.search(_FEEDBACK, text)) else ""
        if said and not said.startswith(_STOCK):
            yield UserPrompt(said, call, not row.get("isSidechain"), is_refusal=True)


def _of_user(row: Row, text: str) -> Iterator[Event]:
    id, is_from_user = string(row.get("uuid") or row.get("sessionId")), not row.get("isSidechain")
    if row.get("isMeta") and text.startswith(_SKILL_FOLDER):
        folder = text.partition("\n")[0].removeprefix(_SKILL_FOLDER).strip().rstrip("/\\")
        yield from events.loaded_by_reading(f"{folder}/SKILL.md")
        yield events.InstructionsShown(text.partition("\n")[2].partition("\n\nARGUMENTS: ")[0])
    elif row.get("isMeta"):  # A command's own text follows it in this way.
        yield from () if text.lstrip().startswith("<") else [events.InstructionsShown(text)]
    elif row.get("isCompactSummary"):
        return
    elif text.startswith(_INTERRUPTION):
        yield events.Interrupted()
    elif text.lstrip().startswith("<command-") and (name := _tagged("command-name", text)):
        skill = "" if name in _BUILT_IN else name.lstrip("/")
        yield UserPrompt(_tagged("command-args", text) or name, id, is_from_user, skill)
        yield from [SkillLoaded(skill)] if skill else ()
    elif text != _RESUMED:
        yield UserPrompt(text, id, is_from_user and not text.startswith(_STOCK))


def _tagged(tag: str, text: str) -> str:
    return text.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0].strip()


def _glob(project: Path) -> str:
    dashed = re.sub(r"[^A-Za-z0-9]", "-", str(project))[:_NAME_CHARACTERS]
    return f"projects/{dashed}*/**/*.jsonl"


FORMAT = TranscriptFormat(_glob, _recognises, _events_of, is_from_sub_agent=lambda it: it.get("isSidechain"))
