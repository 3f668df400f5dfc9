"""A blind review in progress: the seed of its shuffles and its unfiled picks, in an untracked file."""

import secrets
from pathlib import Path

import msgspec

from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import write_atomically
from apex_refinery.common.structs import Struct
from apex_refinery.engine.graders.human import Rating
from apex_refinery.repository.git import Worktree


class Picks(Struct):
    seed: str
    ratings: tuple[Rating, ...] = ()


def load(worktree: Worktree, experiment: str) -> Picks:
    """The first call fixes the order of every sheet. The caller holds the lock."""
    path = _location(worktree, experiment)
    if not path.exists():
        save(worktree, experiment, Picks(secrets.token_hex(16)))
    try:
        return msgspec.json.decode(path.read_bytes(), type=Picks)
    except (ValueError, msgspec.DecodeError):
        raise ApexError(f"{path} is damaged.", "Delete it. Only picks not yet filed are lost.") from None


def save(worktree: Worktree, experiment: str, picks: Picks) -> None:
    write_atomically(_location(worktree, experiment), msgspec.json.encode(picks), durable=True)


def _location(worktree: Worktree, experiment: str) -> Path:
    return worktree.state_dir / "reviews" / f"{experiment}.json"
