"""What a run's processes have done, call by call. A trial resumes by playing again from these, at no cost."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from apex_refinery.engine.runners.interface import ToolCall, TrialReply
from apex_refinery.engine.scheduler import journal
from apex_refinery.engine.scheduler.secrets import Scrubber
from apex_refinery.engine.trial import Usage
from apex_refinery.engine.values import text_or_none, to_json

STEPS = "steps.jsonl"


def kept(reply: TrialReply, scrubber: Scrubber) -> dict[str, Any]:
    """Redacted. A binary file cannot be, so it is left out."""
    texts = {name: text_or_none(data) for name, data in reply.files.items()}
    return {
        "output": scrubber.text(reply.output),
        "seconds": reply.seconds,
        "usage": list(reply.usage.as_tuple()),
        "files": {scrubber.text(name): scrubber.text(it) for name, it in texts.items() if it is not None},
        "tool_calls": scrubber.document(to_json(reply.tool_calls)),
        "truncated": reply.truncated,
        "failure": reply.failure and scrubber.text(reply.failure),
    }


def restored(stored: Mapping[str, Any]) -> TrialReply:
    files = {name: text.encode() for name, text in stored["files"].items()}
    calls = tuple(ToolCall(**call) for call in stored["tool_calls"])
    return TrialReply(**{**stored, "usage": Usage(*stored["usage"]), "files": files, "tool_calls": calls})


def read_entries(folder: Path, kind: str) -> dict[tuple[Any, ...], Any]:
    """Each `reply` or `trace`, by its place. A later one replaces an earlier."""
    return {tuple(it["at"]): it[kind] for it in journal.entries(folder / STEPS) if kind in it}
