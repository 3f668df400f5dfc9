"""Runs on this machine. Each has an untracked folder, with the engine's log and a note of what it runs."""

import json
from collections.abc import Iterator
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from apex_refinery.common.files import write_atomically
from apex_refinery.common.structs import Struct
from apex_refinery.engine.human_queue.queue import Queue
from apex_refinery.engine.scheduler import journal
from apex_refinery.repository.git import Worktree

_NOTE, _FILED, _OPTIONS, _SETUP = "run.json", "filed", "options.json", "setup.json"
_Options = TypeVar("_Options", bound=Struct)


class RunNote(Struct):
    """Enough to plan the run again. It is resumed only if that gives the same fingerprint."""

    id: str
    skill: str
    hypothesis: str
    source: str
    overrides: dict[str, Any]
    fingerprint: str
    idempotency_key: str | None
    trials: int
    branch: str | None = None
    """The one that it was started on, and is filed on."""


def folder_of(worktree: Worktree, id: str) -> Path:
    return worktree.state_dir / "runs" / id


def write_note(worktree: Worktree, note: RunNote) -> None:
    write_atomically(folder_of(worktree, note.id) / _NOTE, json.dumps(note.as_dict()).encode(), durable=True)


def remember(worktree: Worktree, id: str, setup: Struct) -> None:
    """With this, the run's log still counts once its result is reverted or reset away."""
    data = json.dumps(msgspec.to_builtins(setup)).encode()
    write_atomically(folder_of(worktree, id) / _SETUP, data, durable=True)


def is_remembered(worktree: Worktree, id: str) -> bool:
    return (folder_of(worktree, id) / _SETUP).exists()


def remembered(worktree: Worktree, kind: type[_Options]) -> Iterator[tuple[Path, _Options]]:
    """The runs of every working tree of this clone, each with its folder."""
    git_dir, own = worktree.git_dir, f"{worktree.state_dir.name}/runs/*/{_SETUP}"
    common = git_dir.parents[1] if (git_dir / "commondir").exists() else git_dir
    for path in (*common.glob(own), *common.glob(f"worktrees/*/{own}")):
        with suppress(OSError, ValueError, msgspec.ValidationError):
            yield path.parent, msgspec.convert(json.loads(path.read_bytes()), kind)


def last_started(folder: Path) -> float:
    return (folder / _NOTE).stat().st_mtime


def keep_options(folder: Path, options: Struct) -> None:
    """An answer resumes a waiting run, with the options that it was started with."""
    write_atomically(folder / _OPTIONS, json.dumps(options.as_dict()).encode(), durable=True)


def kept_options(folder: Path, kind: type[_Options]) -> _Options:
    return msgspec.convert(json.loads((folder / _OPTIONS).read_bytes()), kind)


def has_new_answers(folder: Path) -> bool:
    return any(bundle.is_answered for bundle in Queue(folder).awaited())


def is_blind(folder: Path) -> bool:
    """Whether a person has been asked without being told which variant asks what."""
    return any(it.prompts[0].blind for it in Queue(folder).bundles())


def mark_filed(worktree: Worktree, id: str) -> None:
    """So that a run whose result is later reverted is not taken for one to resume."""
    (folder_of(worktree, id) / _FILED).touch()


def unfiled(worktree: Worktree, as_of: float = inf) -> Iterator[RunNote]:
    """Newest first. A run that was filed after `as_of` still counts."""
    paths = [it for it in worktree.state_dir.glob(f"runs/*/{_NOTE}") if not _was_filed(it.parent, as_of)]
    for path in sorted(paths, key=lambda it: it.stat().st_mtime, reverse=True):
        with suppress(ValueError, msgspec.ValidationError):
            yield msgspec.convert(json.loads(path.read_bytes()), RunNote)


def _was_filed(folder: Path, before: float) -> bool:
    return (folder / _FILED).exists() and (folder / _FILED).stat().st_mtime < before


def discard_if_unused(folder: Path) -> None:
    """A start that was refused before its first trial leaves no run behind."""
    if not (folder / journal.LOG).exists() and not journal.is_running(folder):
        (folder / _NOTE).unlink(missing_ok=True)
        (folder / _SETUP).unlink(missing_ok=True)
