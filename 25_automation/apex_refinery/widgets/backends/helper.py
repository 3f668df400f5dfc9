"""Widgets behind a helper command, here or over ssh."""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path

from apex_refinery.common import child_process
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.node import Node
from apex_refinery.common.redaction import redact
from apex_refinery.common.schemas import parse_json
from apex_refinery.common.text import one_line
from apex_refinery.common.validation import ValidationError
from apex_refinery.engine.cases.checks import read_command
from apex_refinery.widgets.backends.ssh import SSH_FAILED, Attached, Word, prepared, read_ssh
from apex_refinery.widgets.conversation import as_sent
from apex_refinery.widgets.environments import plain_word
from apex_refinery.widgets.widget import (
    SYSTEM_WIDE,
    NoReply,
    PlayRequest,
    Unanswered,
    Widget,
    WidgetEntry,
    require_content,
)

_LISTED = re.compile(r"(.*?)\s*\|\s*id=(.+?)\s*\|\s*storageId=(.*?)\s*\|\s*([^|]+)")
_CONTRACT = "Correct the helper. docs/widgets.md says what it must print."


class Helper:
    key_names: tuple[str, ...] = ()

    def __init__(self, options: Node, name: str, root: Path) -> None:
        options.only("kind", "command", "ssh", "env", "system_site", "plays_drafts", "timeout")
        self._ssh = read_ssh(options.get("ssh")) if options.get("ssh").present else None
        self._command = [*read_command(options.get("command")), "--env", options.get("env").text(name)]
        if not "".join(self._command).isprintable():
            options.get("command").fail("it holds a line break or control character", "Put it in a script.")
        if self._command[0] == "{python}" and not self._ssh:
            self._command[0] = sys.executable
        self._root, self._system_site = root, options.get("system_site").text("")
        self._running: dict[object, Callable[[], None]] = {}
        self.plays_drafts = options.get("plays_drafts").flag(False)
        self.timeout = options.get("timeout").number(120, least=0.01)

    def entries(self, site: str) -> list[WidgetEntry]:
        """Other lines, such as a heading, are passed over."""
        lines = self._run("list", "--site", site).split("\n")
        return [_entry(line.strip(), site) for line in lines if "id=" in line and "|" in line]

    def read(self, entry: WidgetEntry) -> Widget:
        try:
            return Widget.of(entry, Node(parse_json(self._run("show", *_naming(entry.site, entry)))))
        except (Unreadable, ValidationError) as error:
            raise ApexError(f"What the helper's `show` printed cannot be used: {error}.", _CONTRACT) from None

    def patch(self, widget: Widget, instructions: str) -> None:
        entry = widget.entry
        site = self._system_site if entry.system_wide and self._system_site else entry.site
        self._run("patch-instructions", *_naming(site, entry), *_instructions(instructions))

    def play(self, entry: WidgetEntry, play: PlayRequest) -> str:
        conversation = Attached("conversation.json", json.dumps(as_sent(play.turns)).encode())
        words: list[Word] = [*_naming(entry.site, entry), "--conversation", conversation]
        words += ["--model", plain_word("model", play.model)] if play.model else []
        words += [] if play.draft is None else _instructions(play.draft)
        return require_content(self._run("play", *words).replace("\r\n", "\n").removesuffix("\n"))

    def stop(self) -> None:
        for end in list(self._running.values()):
            end()

    def _run(self, verb: str, *words: Word) -> str:
        with prepared(self._ssh, [*self._command, verb, *words]) as call:
            ticket = object()
            try:
                outcome = child_process.run(
                    call.argv,
                    timeout=self.timeout,
                    cwd=self._root,
                    stdin=call.stdin,
                    on_start=lambda end: self._running.update({ticket: end}),
                )
            finally:
                self._running.pop(ticket, None)
        if not outcome.succeeded or outcome.truncated:
            raise self._failure(verb, outcome)
        return outcome.stdout.decode("utf-8-sig", "replace")

    def _failure(self, verb: str, outcome: child_process.CommandResult) -> ApexError:
        ending = redact((outcome.stderr or outcome.stdout).decode(errors="replace")).strip().splitlines()[-5:]
        said = one_line(" ".join(ending), 500)
        if outcome.timed_out:
            remedy = "Rerun, or raise the environment's `timeout`."
            return Unanswered(f"The helper's `{verb}` took over {self.timeout:g} seconds.", remedy)
        if self._ssh and outcome.exit_code == SSH_FAILED:
            remedy = f"Check that `ssh {self._ssh[-1]}` logs in without asking anything."
            return Unanswered(f"ssh failed during `{verb}`. {said}".strip(), remedy)
        if outcome.succeeded:
            return NoReply(f"The helper's `{verb}` printed too much.", _CONTRACT)
        remedy = "Run the helper by hand to see why." + " Or try another --model." * (verb == "play")
        return NoReply(f"The helper's `{verb}` exited with {outcome.exit_code}. {said}".strip(), remedy)


def _entry(line: str, site: str) -> WidgetEntry:
    fields = _LISTED.fullmatch(line)
    if fields is None:
        raise ApexError(
            f"The helper's `list` printed a line of another form: {one_line(line, 200)}", _CONTRACT
        )
    title, id, storage_id, owner = fields.groups()
    return WidgetEntry(id, title or id, site, owner == SYSTEM_WIDE, storage_id or id)


def _naming(site: str, entry: WidgetEntry) -> list[Word]:
    return ["--site", plain_word("site", site), "--id", plain_word("id", entry.id)]


def _instructions(text: str) -> list[Word]:
    return ["--instructions-file", Attached("instructions.txt", text.encode())]
