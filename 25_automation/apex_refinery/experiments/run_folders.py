"""Runs in progress. Each has an untracked folder, with the engine's log and a note of what it runs."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from apex_refinery.store.files import write_atomically
from apex_refinery.store.git import Worktree
from apex_refinery.trials.scheduling import journal

_NOTE, _FILED = "run.json", "filed"


class RunNote(NamedTuple):
    """Enough to plan the run again. It is resumed only if that gives the same fingerprint."""

    id: str
    skill: str
    hypothesis: str
    source: str
    overrides: dict[str, Any]
    fingerprint: str
    idempotency_key: str | None
    trials: int


def folder_of(worktree: Worktree, id: str) -> Path:
    return worktree.state_dir / "runs" / id


def write_note(worktree: Worktree, note: RunNote) -> None:
    write_atomically(folder_of(worktree, note.id) / _NOTE, json.dumps(note._asdict()).encode(), durable=True)


def last_started(folder: Path) -> float:
    return (folder / _NOTE).stat().st_mtime


def mark_filed(worktree: Worktree, id: str) -> None:
    """So that a run whose result is later reverted is not taken for one to resume."""
    (folder_of(worktree, id) / _FILED).touch()


def unfiled(worktree: Worktree) -> Iterator[RunNote]:
    """Newest first."""
    paths = [it for it in worktree.state_dir.glob(f"runs/*/{_NOTE}") if not it.with_name(_FILED).exists()]
    for path in sorted(paths, key=lambda it: it.stat().st_mtime, reverse=True):
        with suppress(ValueError, TypeError):
            yield RunNote(**json.loads(path.read_bytes()))


def discard_if_unused(folder: Path) -> None:
    """A start that was refused before its first trial leaves no run behind."""
    if not (folder / journal.LOG).exists() and not journal.is_running(folder):
        (folder / _NOTE).unlink(missing_ok=True)
