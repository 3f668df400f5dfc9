"""Reading a transcript of any agent, and finding the transcripts of a project."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from apex_refinery.agents.events import Event, string
from apex_refinery.agents.interface import AGENTS, TranscriptFormat
from apex_refinery.agents.transcripts.rows import rows_of
from apex_refinery.common.structs import Struct

_OPENING_ROWS = 200


class TranscriptPosition(Struct):
    agent: str
    file: str
    line: int | None = None
    at: str = ""

    def __str__(self) -> str:
        return f"{self.agent} {self.file}" + (f":{self.line}" if self.line else "")


def events_in(path: Path, last_bytes: int | None = None) -> Iterator[tuple[TranscriptPosition, Event]]:
    formats, has_main_thread = _formats().items(), False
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
    formats = _formats().values()
    return any(format.recognises(row) for _, row in rows_of(path) for format in formats)


def transcripts_of(project: Path) -> list[Path]:
    """The transcripts of conversations that began in the project, oldest first."""
    found = (
        path
        for agent, format in _formats().items()
        for path in AGENTS[agent].home().glob(format.glob(project))
        if _began_in(project, path, format)
    )
    return sorted(found, key=lambda it: it.stat().st_mtime_ns)


def _formats() -> dict[str, TranscriptFormat]:
    return {name: agent.transcripts() for name, agent in AGENTS.items()}


def _began_in(project: Path, path: Path, format: TranscriptFormat) -> bool:
    with suppress(OSError, ValueError):
        for _, row in islice(rows_of(path), _OPENING_ROWS) if path.is_file() else ():
            if folder := string(format.working_folder(row)):
                return Path(folder).resolve().is_relative_to(project)
    return False
