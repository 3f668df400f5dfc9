"""The rows of a JSON Lines file of any size, in bounded memory."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from apex_refinery.agents.events import Row
from apex_refinery.common import limits
from apex_refinery.common.text import decode_output

_DECODER = json.JSONDecoder(strict=False)


def rows_of(path: Path, last_bytes: int | None = None) -> Iterator[tuple[int, Row]]:
    """Each row with its line number. Skips lines that are not JSON objects, such as a half-written one."""
    with path.open("rb") as file:
        number = _skip(file, path.stat().st_size - last_bytes) if last_bytes else 0
        while line := file.readline(limits.TRANSCRIPT_ROW_BYTES):
            number += 1
            is_whole = line.endswith(b"\n") or len(line) < limits.TRANSCRIPT_ROW_BYTES
            if row := _parsed(line if is_whole else _shortened(_chunks(line, file))):
                yield number, row


def _skip(file: BinaryIO, size: int) -> int:
    lines = 0
    while size > 0 and (chunk := file.read(min(size, limits.MEGABYTE))):
        lines, size = lines + chunk.count(b"\n"), size - len(chunk)
    return lines


def _parsed(line: bytes) -> Row | None:
    try:
        row = _DECODER.decode(decode_output(line))
    except (ValueError, RecursionError):
        return None
    return row if isinstance(row, dict) else None


def _chunks(start: bytes, file: BinaryIO) -> Iterator[bytes]:
    """The rest of a line. No chunk ends in the middle of `\\"` or `\\\\`."""
    chunk = start
    while chunk:
        if (len(chunk) - len(chunk.rstrip(b"\\"))) % 2:
            chunk += file.read(1)
        yield chunk
        chunk = b"" if chunk.endswith(b"\n") else file.readline(limits.TRANSCRIPT_ROW_BYTES)


def _shortened(chunks: Iterator[bytes]) -> bytes:
    """The same JSON with the middle of each long string left out. Empty if that is still too long."""
    kept, piece, in_string = bytearray(), b"", False
    for chunk in chunks:
        if len(kept) + len(piece) > limits.TRANSCRIPT_ROW_BYTES:
            continue
        *closed, rest = chunk.replace(b"\\\\", b"\\u005c").replace(b'\\"', b"\\u0022").split(b'"')
        for part in closed:
            kept += (_ends(piece + part) if in_string else piece + part) + b'"'
            piece, in_string = b"", not in_string
        piece = _ends(piece + rest) if in_string else piece + rest
    return bytes(kept + piece) if len(kept) + len(piece) <= limits.TRANSCRIPT_ROW_BYTES else b""


def _ends(text: bytes) -> bytes:
    if len(text) <= 3 * limits.TEXT_END_BYTES:
        return text
    head = text[: limits.TEXT_END_BYTES]
    # An escape takes up to six bytes, and half of one is invalid.
    escape = head.find(b"\\", -5)
    return (head if escape < 0 else head[:escape]) + b"\\n[...]\\n" + text[-limits.TEXT_END_BYTES :]
