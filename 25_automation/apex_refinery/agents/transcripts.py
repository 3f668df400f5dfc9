"""Finding the transcripts of any agent, and reading one of any size in bounded memory."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from apex_refinery.agents.events import Event, Row, string
from apex_refinery.agents.interface import AGENTS, TranscriptFormat
from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode_output

_DECODER = json.JSONDecoder(strict=False)
_OPENING_ROWS = 200


def rows_of(path: Path, last_bytes: int | None = None) -> Iterator[tuple[int, Row]]:
    """Each row with its line number. Skips lines that are not JSON objects, such as a half-written one."""
    with path.open("rb") as file:
        number = _skip(file, path.stat().st_size - last_bytes) if last_bytes else 0
        while line := file.readline(limits.TRANSCRIPT_ROW_BYTES):
            number += 1
            is_whole = line.endswith(b"\n") or len(line) < limits.TRANSCRIPT_ROW_BYTES
            try:
                row = _DECODER.decode(decode_output(line if is_whole else _shortened(_chunks(line, file))))
            except (ValueError, RecursionError):
                continue
            if row and isinstance(row, dict):
                yield number, row


def _skip(file: BinaryIO, size: int) -> int:
    lines = 0
    while size > 0 and (chunk := file.read(min(size, limits.MEGABYTE))):
        lines, size = lines + chunk.count(b"\n"), size - len(chunk)
    return lines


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


class TranscriptPosition(Struct):
    agent: str
    file: str
    line: int | None = None
    at: str = ""

    def __str__(self) -> str:
        return f"{self.agent} {self.file}" + (f":{self.line}" if self.line else "")


def events_in(path: Path, last_bytes: int | None = None) -> Iterator[tuple[TranscriptPosition, Event]]:
    formats, has_main_thread = [(name, it.transcripts()) for name, it in AGENTS.items()], False
    for line, row in rows_of(path, last_bytes):
        for agent, format in formats:
            if format.recognises(row):
                is_from_sub_agent = format.is_from_sub_agent(row)
                # A sub-agent's rows count in a file of their own, but not among the user's.
                if not (has_main_thread and is_from_sub_agent):
                    has_main_thread = not is_from_sub_agent
                    place = TranscriptPosition(agent, path.name, line, string(row.get("timestamp")))
                    yield from ((place, event) for event in format.events_of(row))
                break


def is_transcript(path: Path) -> bool:
    formats = [agent.transcripts() for agent in AGENTS.values()]
    return any(format.recognises(row) for _, row in rows_of(path) for format in formats)


def transcripts_of(project: Path) -> list[Path]:
    """The transcripts of conversations that began in the project, oldest first."""
    found = (
        path
        for agent in AGENTS.values()
        for path in agent.home().glob(agent.transcripts().glob(project))
        if _began_in(project, path, agent.transcripts())
    )
    return sorted(found, key=lambda it: it.stat().st_mtime_ns)


def _began_in(project: Path, path: Path, format: TranscriptFormat) -> bool:
    with suppress(OSError, ValueError):
        for _, row in islice(rows_of(path), _OPENING_ROWS) if path.is_file() else ():
            if folder := string(format.working_folder(row)):
                return Path(folder).resolve().is_relative_to(project)
    return False
