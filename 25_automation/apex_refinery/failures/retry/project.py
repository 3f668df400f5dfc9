"""What a project says about retries: its phase, and its prompt template."""

from collections import deque
from pathlib import Path
from typing import Any

from apex_refinery.common import layout, yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.redaction import redact
from apex_refinery.common.text import one_line, read_text
from apex_refinery.failures.memory.local import LocalMemory
from apex_refinery.repository.repository import Repository

COGNITIVE_OS = ".cognitive-os"
DEFAULT_PHASE = "reconstruction"
UNATTENDED_PHASES = (DEFAULT_PHASE, "stabilization")
_PHASE_FILES = ("cognitive-os.yaml", f"{COGNITIVE_OS}/cognitive-os.yaml")


def phase_of(place: LocalMemory, given: str | None) -> str:
    stated = (_phase_in(place.root / name) for name in _PHASE_FILES)
    phase = given or next(filter(None, stated), None) or _configured_phase(place) or DEFAULT_PHASE
    return one_line(redact(phase), 80).lower()


def prompt_template(place: LocalMemory) -> tuple[str, str]:
    """The template's path and text."""
    if not (place.worktree and place.is_governed):
        return layout.RETRY_PROMPT, layout.shipped_text(layout.RETRY_PROMPT)
    repository = Repository(place.worktree)
    path = repository.at(layout.RETRY_PROMPT)
    return path, repository.text_or_shipped(path)


def _configured_phase(place: LocalMemory) -> str | None:
    return Repository(place.worktree).settings.phase if place.worktree and place.is_governed else None


def _phase_in(path: Path) -> str | None:
    """An unreadable file might say `production`, so it must not give the default phase."""
    try:
        return _shallowest_phase(yaml_io.load(read_text(path)))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, Unreadable):
        return f"unknown ({path.name} cannot be read)"


def _shallowest_phase(document: Any) -> str | None:
    pending = deque([document])
    while pending:
        if isinstance(section := pending.popleft(), dict):
            if section.get("phase") is not None:
                return str(section["phase"])
            pending.extend([section.get("project"), *(it for key, it in section.items() if key != "project")])
    return None
