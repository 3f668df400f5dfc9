"""Conversations in the rows that Claude Code writes. `transcripts/` holds recordings of the real thing."""

import json
import uuid
from datetime import UTC, datetime

from support import PROJECT

RECORDED = PROJECT / "tests/failures/capture/transcripts"
CORRECTION = "No, I told you to use the customer's name."


class Talk:
    def __init__(self, path, at=None):
        self.path, self.at = path, at
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()

    def row(self, type, content, **more):
        stamp = {"uuid": str(uuid.uuid4()), "timestamp": self.at or datetime.now(UTC).isoformat()}
        with self.path.open("a") as file:
            print(json.dumps({"type": type, "message": {"content": content}, **stamp, **more}), file=file)
        return self

    def user(self, content, **more):
        return self.row("user", content, **more)

    def agent(self, text):
        return self.row("assistant", [{"type": "text", "text": text}])

    def call(self, name, id="call", **arguments):
        return self.row("assistant", [{"type": "tool_use", "id": id, "name": name, "input": arguments}])

    def result(self, text, id="call", is_error=True):
        return self.user([{"type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error}])

    def using(
        self,
        skill="greet",
        prompt="Greet the customer.",
        instructions="Run `lookup` or `login`.",
        folder=None,
    ):
        self.user(prompt).call("Skill", "load", skill=skill)
        self.result(f"Launching skill: {skill}", "load", is_error=False)
        return self.user(
            f"Base directory for this skill: {folder or f'/none/{skill}'}\n\n{instructions}", isMeta=True
        )

    def interrupted(self):
        return self.user([{"type": "text", "text": "[Request interrupted by user]"}])

    def corrected(self, text=CORRECTION, **using):
        return self.using(**using).agent("Hey you.").user(text).agent("Hello, Ada.")

    def failing(self, command, output):
        return self.call("Bash", command=command).result(output)


def found_in(repo, *arguments):
    mistakes = repo.apex("capture", *arguments, "--dry-run", "--json").json["mistakes"]
    return [(it["skill"], it["kind"], it["text"]) for it in mistakes]


def inbox_of(repo):
    return repo.apex("capture", "--inbox", "--json").json["mistakes"]
