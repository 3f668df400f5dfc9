"""A blind review in progress: the seed of its shuffles and its unfiled picks, in an untracked file."""

import json
import secrets
from pathlib import Path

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
        stored = json.loads(path.read_bytes())
        return Picks(stored["seed"], tuple(Rating(**rating) for rating in stored["ratings"]))
    except (ValueError, KeyError, TypeError):
        raise ApexError(f"{path} is damaged.", "Delete it. Only picks not yet filed are lost.") from None


def save(worktree: Worktree, experiment: str, picks: Picks) -> None:
    stored = {"seed": picks.seed, "ratings": [rating.as_dict() for rating in picks.ratings]}
    write_atomically(_location(worktree, experiment), json.dumps(stored).encode(), durable=True)


def _location(worktree: Worktree, experiment: str) -> Path:
    return worktree.state_dir / "reviews" / f"{experiment}.json"
