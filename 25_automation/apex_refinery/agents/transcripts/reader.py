"""Telling the agents apart by their rows, and finding where they keep a project's transcripts."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from apex_refinery.agents.claude_code import transcript as claude_code
from apex_refinery.agents.codex import transcript as codex
from apex_refinery.agents.pi import transcript as pi
from apex_refinery.agents.transcripts.events import Event, mapping, string
from apex_refinery.agents.transcripts.rows import Row, rows_of
from apex_refinery.common.structs import Struct

_READERS = {"claude-code": claude_code, "codex": codex, "pi": pi}
_OPENING_ROWS = 200
# Claude Code shortens a longer folder name.
_NAME_CHARACTERS = 200


class TranscriptPosition(Struct):
    agent: str
    file: str
    line: int | None = None
    at: str = ""

    def __str__(self) -> str:
        return f"{self.agent} {self.file}" + (f":{self.line}" if self.line else "")


def events_in(path: Path, last_bytes: int | None = None) -> Iterator[tuple[TranscriptPosition, Event]]:
    has_main_thread = False
    for line, row in rows_of(path, last_bytes):
        agent = _agent_of(row)
        # Older versions of Claude Code write a sub-agent's rows among the user's.
        if agent and not (has_main_thread and row.get("isSidechain")):
            has_main_thread = not row.get("isSidechain")
            place = TranscriptPosition(agent, path.name, line, string(row.get("timestamp")))
            yield from ((place, event) for event in _READERS[agent].events_of(row))


def is_transcript(path: Path) -> bool:
    return any(_agent_of(row) for _, row in rows_of(path))


def transcripts_of(project: Path) -> list[Path]:
    """Those of conversations that began in the project, oldest first."""
    dashed = re.sub(r"[^A-Za-z0-9]", "-", str(project))[:_NAME_CHARACTERS]
    found = [
        *_home("CLAUDE_CONFIG_DIR", ".claude").glob(f"projects/{dashed}*/**/*.jsonl"),
        *_home("CODEX_HOME", ".codex").glob("sessions/**/rollout-*.jsonl"),
        *_home("PI_CODING_AGENT_DIR", ".pi/agent").glob("sessions/*/*.jsonl"),
    ]
    return sorted((it for it in found if _began_in(it, project)), key=lambda it: it.stat().st_mtime_ns)


def _agent_of(row: Row) -> str | None:
    for name, reader in _READERS.items():
        if reader.recognises(row):
            return name
    return None


def _home(variable: str, usual: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / usual).expanduser()


def _began_in(path: Path, project: Path) -> bool:
    with suppress(OSError, ValueError):
        for _, row in islice(rows_of(path), _OPENING_ROWS) if path.is_file() else ():
            if folder := string(row.get("cwd") or mapping(row.get("payload")).get("cwd")):
                return Path(folder).resolve().is_relative_to(project)
    return False
