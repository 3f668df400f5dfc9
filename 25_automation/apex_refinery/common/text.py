"""Bytes to text, and text that is safe to show."""

import codecs
import os
import re
import stat
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import webencodings

from apex_refinery.common import limits
from apex_refinery.common.errors import OverLimit, Unreadable

# Control characters, line separators, direction overrides, and halves of surrogate pairs.
_INVISIBLE = (
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069"
    r"\ud800-\udfff\ufeff\ufffe\uffff]"
)


def read_bytes(path: str | os.PathLike[str], limit: int = limits.TEXT_FILE_BYTES) -> bytes:
    """A regular file's content. A pipe or device would block, so it is refused."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise Unreadable("it is not a regular file")
    if status.st_size > limit:
        raise OverLimit(f"it holds {status.st_size:,} bytes, and the limit is {limit:,}")
    with open(path, "rb", buffering=0) as file:
        return file.read()


class DecodedFile(NamedTuple):
    text: str
    """With its own line ends, and without the byte-order mark."""
    encoding: str
    mark: str
    """The byte-order mark as a character, or empty if the file has none."""

    def encode(self, text: str) -> bytes:
        """`text` in this file's encoding, with its byte-order mark."""
        return (self.mark + text).encode(self.encoding)


class Utf32Text(Unreadable):
    """Refused, because its byte-order mark would be taken for UTF-16's."""


def decode_file(data: bytes, errors: str = "strict") -> DecodedFile:
    """UTF-8, or the UTF-16 that a byte-order mark names. Raises Unreadable."""
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        raise Utf32Text("it is UTF-32 text, and only UTF-8 and UTF-16 can be read", 1)
    try:
        text, encoding = _decode(data, errors)
    except UnicodeDecodeError as error:
        reason = f"it is not {error.encoding.upper()} text (byte {error.object[error.start]:#04x})"
        raise Unreadable(reason, error.object.count(b"\n", 0, error.start) + 1) from None
    return DecodedFile(text, encoding, "\ufeff" if data.startswith("\ufeff".encode(encoding)) else "")


def decode(data: bytes, errors: str = "strict") -> str:
    """A file's text, with LF line ends. Raises Unreadable."""
    text = decode_file(data, errors).text
    return text.replace("\r\n", "\n") if "\r" in text else text


def decode_output(data: bytes) -> str:
    """For logs and a program's output: a bad byte becomes U+FFFD, and line ends stay. Never raises."""
    return _decode(data, "replace")[0]


def _decode(data: bytes, errors: str) -> tuple[str, str]:
    text, encoding = webencodings.decode(data, webencodings.UTF8, errors)
    return text, encoding.codec_info.name


def read_text(path: str | os.PathLike[str], limit: int = limits.TEXT_FILE_BYTES) -> str:
    return decode(read_bytes(path, limit))


def visible(text: str) -> str:
    """Spell out the characters that could move a cursor or reorder what a reader sees."""
    if text.isprintable():
        return text
    return re.sub(_INVISIBLE, lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str, width: int | None = None) -> str:
    line = visible(" ".join(text.split()))
    return line if width is None or len(line) <= width else line[: width - 1].rstrip() + "…"


def slug(name: str, width: int = 40) -> str:
    """A file-name stem that is the same, and allowed, on every file system."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    stem = re.sub(r"[^a-z0-9]+", "-", plain.lower())[:width].strip("-")
    reserved_on_windows = re.fullmatch(r"con|prn|aux|nul|com\d|lpt\d", stem)
    return f"{stem}-skill".lstrip("-") if reserved_on_windows or not stem else stem


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: Sequence[str], most: int) -> str:
    more = f", and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
