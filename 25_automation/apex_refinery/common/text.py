"""Bytes to text, and text that is safe to show."""

import codecs
import os
import re
import stat
import unicodedata

from apex_refinery.common import limits
from apex_refinery.common.errors import OverLimit, Unreadable

# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
# Control characters, line separators, direction overrides, and halves of surrogate pairs.
_INVISIBLE = (
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069"
    r"\ud800-\udfff\ufeff\ufffe\uffff]"
)
_READ_BYTES = os.O_RDONLY | getattr(os, "O_BINARY", 0)


def read_bytes(path: str | os.PathLike[str], limit: int = limits.TEXT_FILE_BYTES) -> bytes:
    """A regular file's content. A pipe or device would block, so it is refused."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise Unreadable("it is not a regular file")
    if status.st_size > limit:
        raise OverLimit(f"it holds {status.st_size:,} bytes, and the limit is {limit:,}")
    # A file object would make three more system calls.
    descriptor = os.open(path, _READ_BYTES)
    try:
        data = os.read(descriptor, status.st_size + 1)
        # One read is nearly always all of it, unless the file is changing or on a network.
        while len(data) != status.st_size and len(data) <= limit and (more := os.read(descriptor, 1 << 16)):
            data += more
        return data
    finally:
        os.close(descriptor)


def encoding_of(data: bytes) -> tuple[bytes, str]:
    """The byte-order mark, if any, and the encoding that it names."""
    if data[:1] not in b"\xef\xfe\xff\0":
        return b"", "utf-8"
    return next((known for known in _BYTE_ORDER_MARKS if data.startswith(known[0])), (b"", "utf-8"))


def decode(data: bytes) -> str:
    """Text with LF line ends, from UTF-8 or whatever a byte-order mark names."""
    mark, encoding = encoding_of(data)
    body = data[len(mark) :]
    try:
        text = body.decode(encoding)
    except UnicodeDecodeError as error:
        line = body.count(b"\n", 0, error.start) + 1
        raise Unreadable(f"it is not {encoding.upper()} text (byte {body[error.start]:#04x})", line) from None
    return text.replace("\r\n", "\n") if "\r" in text else text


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
