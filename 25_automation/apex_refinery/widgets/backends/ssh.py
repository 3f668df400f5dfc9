"""Running a command with files, here or over ssh. No text is ever part of a shell line.

ssh joins its arguments and hands them to the remote login shell, whichever that is. So the remote line is
always the same script, and the command's words and files follow on its standard input.
"""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from apex_refinery.common.structs import Struct
from apex_refinery.common.validation import Fields, Text, Texts

SSH_FAILED = 255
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


def ssh_command(given: SshOptions | str) -> list[str]:
    """ssh keeps an option's first value, so the user's options come first."""
    ssh = SshOptions(given) if isinstance(given, str) else given
    return ["ssh", *ssh.options, "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=15", "--", ssh.host]


@contextmanager
def prepare_call(ssh: Sequence[str] | None, words: Sequence[Argument]) -> Iterator[HelperCall]:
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
