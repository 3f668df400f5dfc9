"""The journal of a run's calls and traces. A trial resumes by replaying its stored replies, at no cost."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from apex_refinery.common.structs import Struct
from apex_refinery.engine.runners.interface import ToolCall, TrialReply
from apex_refinery.engine.scheduler import journal
from apex_refinery.engine.scheduler.secrets import Scrubber
from apex_refinery.engine.trial import Usage
from apex_refinery.engine.values import text_or_none, to_json

STEPS = "steps.jsonl"


class StoredReply(Struct):
    output: str
    seconds: float
    usage: Sequence[Any]
    """The fields of `Usage`, in order."""
    files: dict[str, str]
    tool_calls: list[dict[str, Any]]
    truncated: bool
    failure: str | None

    @classmethod
    def of(cls, reply: TrialReply, scrubber: Scrubber) -> "StoredReply":
        """Redacts it. A binary file cannot be redacted, so it is left out."""
        texts = {name: text_or_none(data) for name, data in reply.files.items()}
        return cls(
            scrubber.text(reply.output),
            reply.seconds,
            reply.usage.as_tuple(),
            {scrubber.text(name): scrubber.text(it) for name, it in texts.items() if it is not None},
            scrubber.document(to_json(reply.tool_calls)),
            reply.truncated,
            reply.failure and scrubber.text(reply.failure),
        )

    def as_reply(self) -> TrialReply:
        files = {name: text.encode() for name, text in self.files.items()}
        calls = tuple(ToolCall(**call) for call in self.tool_calls)
        reply = TrialReply(self.output, self.seconds, Usage(*self.usage), files, calls)
        return reply.replace(truncated=self.truncated, failure=self.failure)


def read_entries(folder: Path, kind: str) -> dict[tuple[Any, ...], Any]:
    """Each `reply` or `trace`, by its `at` key. A later entry replaces an earlier one."""
    return {tuple(it["at"]): it[kind] for it in journal.entries(folder / STEPS) if kind in it}
