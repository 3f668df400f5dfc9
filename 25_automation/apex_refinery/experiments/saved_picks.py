"""Blind picks that are not filed yet. They are untracked, and belong to the person who made them."""

import hashlib
import secrets
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import UNSET, UnsetType

from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import write_atomically
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.engine.graders.human import Rating
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.record_types import ReviewRecord
from apex_refinery.repository.workspace import Workspace


class _Stored(Struct):
    seed: str
    ratings: tuple[Rating, ...] = ()
    reviewer: str | UnsetType | None = UNSET
    """The first release did not say. Such picks go to whoever rates next."""


class SavedPicks:
    """One person's picks in one experiment, and the seed of their shuffles."""

    def __init__(self, worktree: Worktree, experiment: str, reviewer: str | None) -> None:
        self._reviewer, self._file = reviewer, _folder(worktree) / f"{experiment}.json"
        stored = _read(self._file)
        if stored and stored.reviewer not in (UNSET, reviewer):
            own = hashlib.sha256((reviewer or "").encode()).hexdigest()[:12]
            self._file = _folder(worktree) / f"{experiment}.{own}.json"
            stored = _read(self._file)
        self.is_new = stored is None
        self.seed, self.ratings = (stored.seed, stored.ratings) if stored else (secrets.token_hex(16), ())

    def keep(self, ratings: tuple[Rating, ...]) -> None:
        self.ratings = ratings
        stored = _Stored(self.seed, ratings, self._reviewer)
        write_atomically(self._file, msgspec.json.encode(stored), durable=True)


def reviewer_of(worktree: Worktree) -> str | None:
    author = worktree.author()
    return one_line(redact(author)) if author else None


def unfiled_picks(workspace: Workspace) -> Iterator[tuple[str, int]]:
    """Each experiment in which the present git identity has some, with their number."""
    repository, records = workspace.repository, workspace.records
    begun = {it.stem for it in _folder(repository.worktree).glob("*.json")} & records.experiments.keys()
    reviewer = reviewer_of(repository.worktree) if begun else None
    for id in sorted(begun):
        picks = {(it.case, it.round) for it in SavedPicks(repository.worktree, id, reviewer).ratings}
        own = (it for it in records.reviews.values() if (it.experiment, it.reviewer) == (id, reviewer))
        for review in own if picks else ():
            picks -= {(it.case, it.round) for it in repository.read_record(ReviewRecord, review.id).ratings}
        if picks:
            yield id, len(picks)


def _folder(worktree: Worktree) -> Path:
    return worktree.state_dir / "reviews"


def _read(file: Path) -> _Stored | None:
    try:
        return msgspec.json.decode(file.read_bytes(), type=_Stored)
    except FileNotFoundError:
        return None
    except (ValueError, msgspec.DecodeError):
        raise ApexError(f"{file} is damaged.", "Delete it. Only picks not yet filed are lost.") from None
