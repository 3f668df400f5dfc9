"""Widgets behind a helper command, here or over ssh. No text is ever part of a shell line."""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import re2

from apex_refinery.common import child_process
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.redaction import redact
from apex_refinery.common.schemas import parse_json
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode_output, one_line
from apex_refinery.common.validation import Fields, MaybeBlank, Text, Texts, ValidationError
from apex_refinery.engine.cases.fields import read_command
from apex_refinery.engine.runners.options import Seconds
from apex_refinery.widgets.conversation import as_sent
from apex_refinery.widgets.widget import (
    SYSTEM_WIDE,
    NoReply,
    OutcomeUnknown,
    PlayRequest,
    Widget,
    WidgetEntry,
    plain_word,
    require_content,
)

_LISTED = re2.compile(r"(.*?)\s*\|\s*id=(.+?)\s*\|\s*storageId=(.*?)\s*\|\s*([^|]+)")
_CONTRACT = "Correct the helper. docs/reference/widgets.md says what it must print."
_SSH_FAILED = 255
# It has no quote, backslash, `!` or line break that sh, csh or fish would read in its own way. The size
# comes first, so that a connection that drops half-way starts nothing.
_UNPACK_AND_RUN = (
    'folder=$(mktemp -d) || exit 1; clean() { rm -rf "$folder"; }; trap clean EXIT; '
    'trap "exit 1" HUP INT TERM PIPE; '
    'read -r size && cat >"$folder/input" && [ $(wc -c <"$folder/input") -eq "$size" ] || exit 1; '
    "while read -r size && IFS= read -r word; do "
    'case $size in word) ;; 0) word=$folder/$word; : >"$word";; '
    '*) word=$folder/$word; dd bs="$size" count=1 of="$word" 2>/dev/null || exit 1;; esac; '
    'set -- "$@" "$word"; done <"$folder/input"; "$@" </dev/null'
)


class SshOptions(Fields):
    host: Text
    options: Texts = Texts()


class FileArgument(Struct):
    """An argument that is replaced by the path of a temporary file with this content."""

    name: str
    content: bytes


Argument = str | FileArgument


class HelperCall(Struct):
    argv: list[str]
    stdin: bytes = b""


def _ssh_command(given: SshOptions | str) -> list[str]:
    """ssh keeps an option's first value, so the user's options come first."""
    ssh = SshOptions(given) if isinstance(given, str) else given
    return ["ssh", *ssh.options, "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=15", "--", ssh.host]


@contextmanager
def prepare_call(ssh: Sequence[str] | None, words: Sequence[Argument]) -> Iterator[HelperCall]:
    """ssh joins its arguments and hands them to the remote login shell, whichever that is. So the remote
    line is always the same script, and the command's words and files follow on its standard input.
    """
    if ssh:
        packed = b"".join(map(_packed, words))
        yield HelperCall([*ssh, f"sh -c '{_UNPACK_AND_RUN}'"], b"%d\n%s" % (len(packed), packed))
        return
    with tempfile.TemporaryDirectory(prefix="apex-widget-", ignore_cleanup_errors=True) as folder:
        for file in (it for it in words if isinstance(it, FileArgument)):
            Path(folder, file.name).write_bytes(file.content)
        yield HelperCall([it if isinstance(it, str) else str(Path(folder, it.name)) for it in words])


def _packed(word: Argument) -> bytes:
    if isinstance(word, str):
        return f"word\n{word}\n".encode()
    return f"{len(word.content)}\n{word.name}\n".encode() + word.content


class HelperOptions(Fields):
    kind: str
    command: Any = None
    ssh: Text | SshOptions | None = None
    env: MaybeBlank | None = None
    system_site: MaybeBlank = ""
    plays_drafts: bool = False
    timeout: Seconds = 120


class HelperBackend:
    key_names: tuple[str, ...] = ()

    def __init__(self, options: HelperOptions, name: str, root: Path) -> None:
        self._ssh = _ssh_command(options.ssh) if options.ssh else None
        env = name if options.env is None else options.env
        self._command = [*read_command(options.command, "command"), "--env", env]
        if not "".join(self._command).isprintable():
            reason = "it holds a line break or control character"
            raise ValidationError(("command",), reason, "Put it in a script.")
        if self._command[0] == "{python}" and not self._ssh:
            self._command[0] = sys.executable
        self._root, self._system_site = root, options.system_site
        self._running: dict[object, Callable[[], None]] = {}
        self.plays_drafts, self.timeout = options.plays_drafts, options.timeout

    def entries(self, site: str) -> list[WidgetEntry]:
        """Other lines, such as a heading, are ignored."""
        lines = self._run("list", "--site", site).split("\n")
        return [_entry(line.strip(), site) for line in lines if "id=" in line and "|" in line]

    def read(self, entry: WidgetEntry) -> Widget:
        try:
            return Widget.parse(entry, parse_json(self._run("show", *_widget_flags(entry.site, entry))))
        except (Unreadable, ValidationError) as error:
            raise ApexError(f"What the helper's `show` printed cannot be used: {error}.", _CONTRACT) from None

    def patch(self, widget: Widget, instructions: str) -> None:
        entry = widget.entry
        site = self._system_site if entry.system_wide and self._system_site else entry.site
        self._run("patch-instructions", *_widget_flags(site, entry), *_instructions_flag(instructions))

    def play(self, entry: WidgetEntry, play: PlayRequest) -> str:
        conversation = FileArgument("conversation.json", json.dumps(as_sent(play.turns)).encode())
        words: list[Argument] = [*_widget_flags(entry.site, entry), "--conversation", conversation]
        words += ["--model", plain_word("model", play.model)] if play.model else []
        words += [] if play.draft is None else _instructions_flag(play.draft)
        return require_content(self._run("play", *words).replace("\r\n", "\n").removesuffix("\n"))

    def stop(self) -> None:
        for end in list(self._running.values()):
            end()

    def _run(self, verb: str, *words: Argument) -> str:
        with prepare_call(self._ssh, [*self._command, verb, *words]) as call:
            call_id = object()
            try:
                outcome = child_process.run(
                    call.argv,
                    timeout=self.timeout,
                    cwd=self._root,
                    stdin=call.stdin,
                    on_start=lambda end: self._running.update({call_id: end}),
                )
            finally:
                self._running.pop(call_id, None)
        if not outcome.succeeded or outcome.truncated:
            raise self._failure(verb, outcome)
        return decode_output(outcome.stdout)

    def _failure(self, verb: str, outcome: child_process.CommandResult) -> ApexError:
        lines = redact(decode_output(outcome.stderr or outcome.stdout)).strip().splitlines()
        output = one_line(" ".join(lines[-5:]), 500)
        if outcome.timed_out:
            remedy = "Rerun, or raise the environment's `timeout`."
            return OutcomeUnknown(f"The helper's `{verb}` took over {self.timeout:g} seconds.", remedy)
        if self._ssh and outcome.exit_code == _SSH_FAILED:
            remedy = f"Check that `ssh {self._ssh[-1]}` logs in without asking anything."
            return OutcomeUnknown(f"ssh failed during `{verb}`. {output}".strip(), remedy)
        if outcome.succeeded:
            return NoReply(f"The helper's `{verb}` printed too much.", _CONTRACT)
        remedy = "Run the helper by hand to see why." + " Or try another --model." * (verb == "play")
        return NoReply(f"The helper's `{verb}` exited with {outcome.exit_code}. {output}".strip(), remedy)


def _entry(line: str, site: str) -> WidgetEntry:
    fields = _LISTED.fullmatch(line)
    if fields is None:
        raise ApexError(
            f"The helper's `list` printed a line of another form: {one_line(line, 200)}", _CONTRACT
        )
    title, id, storage_id, owner = fields.groups()
    return WidgetEntry(id, title or id, site, owner == SYSTEM_WIDE, storage_id or id)


def _widget_flags(site: str, entry: WidgetEntry) -> list[Argument]:
    return ["--site", plain_word("site", site), "--id", plain_word("id", entry.id)]


def _instructions_flag(text: str) -> list[Argument]:
    return ["--instructions-file", FileArgument("instructions.txt", text.encode())]
