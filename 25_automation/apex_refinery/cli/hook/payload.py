"""A hook's payload, of which any field may be missing or of another type."""

import os

from apex_refinery.common import checkout_link


class Payload:
    def __init__(self, fields: object) -> None:
        self.fields = mapping(fields)
        self.event, self.tool, self.prompt = map(self.text, ("hook_event_name", "tool_name", "prompt"))
        self.folder = self.text("cwd") if os.path.isdir(self.text("cwd")) else os.getcwd()

    def text(self, key: str) -> str:
        value = self.fields.get(key)
        return value if isinstance(value, str) else ""

    @property
    def governed_root(self) -> str | None:
        return checkout_link.governed_root(self.folder)

    @property
    def transcript(self) -> str | None:
        """A sub-agent has its own transcript. Only a regular file counts, as reading a pipe would block."""
        path = os.path.expanduser(self.text("transcript_path"))
        if agent := self.text("agent_id"):
            path = os.path.join(path.removesuffix(".jsonl"), "subagents", f"agent-{agent}.jsonl")
        return path if os.path.isfile(path) else None

    @property
    def loaded_skill(self) -> str | None:
        """The skill that the agent has just loaded, or that the user typed."""
        if self.event == "UserPromptSubmit" and self.prompt.startswith("/"):
            return self.prompt.split(maxsplit=1)[0][1:]
        name = mapping(self.fields.get("tool_input")).get("skill")
        is_load = (self.event, self.tool) == ("PostToolUse", "Skill")
        return name.lstrip("/") if is_load and isinstance(name, str) else None


def mapping(value: object) -> dict[str, object]:
    return value if isinstance(value, dict) else {}


def state_dir(root: str) -> str:
    """`Worktree.state_dir`, without starting git."""
    git = os.path.join(root, ".git")
    if os.path.isfile(git):
        with open(git, "rb") as file:
            git = os.path.join(root, os.fsdecode(file.readline().removeprefix(b"gitdir:").strip()))
    return os.path.join(git, "apex")


def stamp_of(path: str) -> int:
    return os.stat(path).st_mtime_ns if os.path.exists(path) else 0
