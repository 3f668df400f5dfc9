"""A proposal's edit: what turns a subject's exact bytes into the proposed ones.

The subject's digest pins the starting bytes, so a hunk needs no context and never repeats the lines
that it removes. An edit can therefore take a secret out of a skill without storing it.
"""

import base64
import posixpath
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import PureWindowsPath
from typing import NamedTuple

from apex_refinery.common.diff import LineMatcher, lines_of, unified_hunks
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.files import canonical, content_hash
from apex_refinery.common.redaction import redact
from apex_refinery.common.text import decode_file
from apex_refinery.repository.record_types import Edit, FileEdit, Hunk
from apex_refinery.repository.subjects.kinds import kind_of
from apex_refinery.repository.subjects.subject import Subject, counts_in_digest, digest_of


class ProposedFile(NamedTuple):
    """A file as the edit would leave it. No data means that it is deleted."""

    data: bytes | None
    executable: bool = False


Reader = Callable[[str], bytes]


def describe_edit(source: str, subject: Subject, read: Reader, proposed: Mapping[str, ProposedFile]) -> Edit:
    """The edit that makes `proposed` from `subject`, whose files `read` gives by name."""
    files: list[FileEdit] = []
    diffs: list[str] = []
    hashes = dict(subject.hashes)
    for name, (data, executable) in sorted(proposed.items()):
        before = canonical(read(name)) if name in subject.hashes else None
        if before == (None if data is None else canonical(data)):
            continue
        require_inside(subject, name, before)
        file = _file_edit(name, before, None if data is None else canonical(data))
        if executable and before is None:
            file = file.replace(executable=True)
        after = apply_file_edit(file, before)
        hashes.pop(name, None)
        hashes.update({} if after is None else {name: content_hash(after)})
        files.append(file)
        diffs += unified_diff(name, before, after)
    if not files:
        raise ApexError("The edit changes nothing in the skill.", "Check the edit, or leave it out.")
    return Edit(source=source, digest=digest_of(hashes), diff="".join(diffs), files=files)


class SecretInEdit(ApexError):
    """Storing the secret would leak it, and redacting it would ship text that nobody wrote."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"The edit adds something to {name} that looks like a secret, or that was redacted as one.",
            "Name a variable such as $DB_PASSWORD in its place. "
            "If it is no secret, edit the skill itself and use `apex record`.",
        )


def require_no_secret(name: str, added: str) -> None:
    if redact(added) != added:
        raise SecretInEdit(name)


def adds_a_placeholder(before: bytes | None, after: bytes | None) -> bool:
    """Whether the file gains the text that stands for a redacted secret."""
    old, new = ((as_text(data or b"")[0] or "").count("[REDACTED:") for data in (before, after))
    return new > old


def apply_file_edit(file: FileEdit, before: bytes | None) -> bytes | None:
    """The file's bytes after the edit, with the line ends that digests use."""
    if file.change == "delete":
        return None
    if file.base64 is not None:
        return base64.b64decode(file.base64)
    lines = lines_of(as_text(canonical(before or b""))[0] or "")
    for hunk in reversed(file.hunks or ()):
        lines[hunk.line - 1 : hunk.line - 1 + hunk.removes] = [hunk.inserts]
    return "".join(lines).encode(file.encoding or "utf-8")


def as_text(data: bytes) -> tuple[str | None, str]:
    """Text that encodes back to exactly `data`, and its encoding. Binary data has no text."""
    with suppress(Unreadable):
        text, encoding, mark = decode_file(data)
        return (None if encoding == "utf-8" and "\0" in text else mark + text), encoding
    for encoding in ("utf-32-le", "utf-32-be"):  # Stored edits count the lines of such files too.
        with suppress(UnicodeDecodeError):
            if (text := data.decode(encoding)).startswith("\ufeff"):
                return text, encoding
    return (None if b"\0" in data else data.decode("latin-1")), "latin-1"


def require_inside(subject: Subject, name: str, before: bytes | None) -> None:
    # A record made anywhere may be applied on Windows, where `..\` and `C:` lead outside too.
    as_on_windows = PureWindowsPath(name)
    is_plain = posixpath.normpath(name) == name and not (as_on_windows.anchor or ".." in as_on_windows.parts)
    is_linked = f"{name}/" in subject.hashes or any(name.startswith(f"{own}/") for own in subject.hashes)
    may_add = kind_of(subject).is_folder and counts_in_digest(name) and not name.lower().endswith("/skill.md")
    if not is_plain or is_linked or (before is None and not may_add):
        raise ApexError(
            f"The edit touches {name}, which is not part of {subject.path}.",
            "A proposal edits one skill's own files: not its eval cases, a nested skill or a linked file.",
        )


def _file_edit(name: str, before: bytes | None, after: bytes | None) -> FileEdit:
    if after is None:
        return FileEdit(path=name, change="delete")
    file = FileEdit(path=name, change="add" if before is None else "modify")
    text, encoding = as_text(after)
    if text is None:
        if redact(after.decode("latin-1")) != after.decode("latin-1"):
            raise ApexError(f"The binary file {name} holds a secret.", "Leave it out of the edit.")
        return file.replace(base64=base64.b64encode(after).decode())
    old, new = lines_of(as_text(before or b"")[0] or ""), lines_of(text)
    hunks = [
        Hunk(line=start + 1, removes=end - start, inserts="".join(new[new_start:new_end]))
        for tag, start, end, new_start, new_end in LineMatcher(old, new).get_opcodes()
        if tag != "equal"
    ]
    for hunk in hunks:
        require_no_secret(name, hunk.inserts)
    if adds_a_placeholder(before, after):
        raise SecretInEdit(name)
    return file.replace(hunks=hunks, encoding=None if encoding == "utf-8" else encoding)


def unified_diff(name: str, before: bytes | None, after: bytes | None) -> Iterator[str]:
    """For reviewers only. The hunks are what gets applied."""
    old, new = (as_text(data or b"")[0] for data in (before, after))
    yield "--- /dev/null\n" if before is None else f"--- a/{name}\n"
    yield "+++ /dev/null\n" if after is None else f"+++ b/{name}\n"
    if old is None or new is None:
        yield f"Binary file, {len(before or b''):,} bytes before and {len(after or b''):,} after\n"
        return
    yield from (line.rstrip() + "\n" for line in unified_hunks(lines_of(redact(old)), lines_of(redact(new))))
