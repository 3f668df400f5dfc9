"""The journal of an action in progress, from which the next command finishes or undoes it."""

import json
import os
import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import TEMPORARY_NAME, file_hash, write_atomically
from apex_refinery.repository.git import Worktree

# Set for git and its hooks while we commit. A hook that runs apex must not wait for our own lock.
IN_TRANSACTION = "APEX_IN_TRANSACTION"


def inside_own_commit() -> bool:
    return IN_TRANSACTION in os.environ


@dataclass
class Journal:
    summary: str
    commit: bool
    views_message: str | None
    """None where the action leaves the views alone."""
    files: dict[str, str | None] = field(default_factory=dict)
    """The hash of each file that is written, and None for one that is removed."""
    originals: list[str] = field(default_factory=list)
    """The files that existed before. A copy of each is kept until the action ends."""
    change_path: str | None = None
    new_folders: list[str] = field(default_factory=list)
    untracked: list[str] = field(default_factory=list)
    executable: list[str] = field(default_factory=list)
    branch: str | None = None
    previous_branch: str | None = None
    discards: list[str] = field(default_factory=list)
    """Folders of Apex's untracked state to delete after the commit point."""

    @staticmethod
    def location(worktree: Worktree) -> Path:
        return worktree.state_dir / "journal.json"

    @classmethod
    def pending(cls, worktree: Worktree) -> "Journal | None":
        path = cls.location(worktree)
        try:
            return cls(**json.loads(path.read_bytes()))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError):
            raise ApexError(
                f"The journal of an interrupted command is damaged: {path}",
                "Delete it, then look at `git status` and run `apex check`.",
            ) from None

    @staticmethod
    def _copies(worktree: Worktree) -> Path:
        return worktree.state_dir / "originals"

    def open(self, worktree: Worktree) -> None:
        for number, path in enumerate(self.originals):
            _copy(worktree.root / path, self._copies(worktree) / str(number))
        write_atomically(self.location(worktree), json.dumps(asdict(self)).encode(), durable=True)

    def close(self, worktree: Worktree) -> None:
        # The copies go first: they may hold redacted text, and only the journal leads back to them.
        shutil.rmtree(self._copies(worktree), ignore_errors=True)
        self.location(worktree).unlink(missing_ok=True)

    @property
    def tracked(self) -> list[str]:
        return [path for path in self.files if path not in self.untracked]

    def altered(self, worktree: Worktree) -> list[str]:
        """Our files that are absent, or do not hold what we wrote."""
        return [path for path, hash in self.files.items() if _hash_of(worktree.root / path) != hash]

    def reached_commit_point(self, worktree: Worktree) -> bool:
        if self.commit and self.change_path:
            return worktree.ask("cat-file", "-e", f"HEAD:{self.change_path}") is not None
        return not self.altered(worktree)

    def undo(self, worktree: Worktree, *, keep_altered: bool) -> None:
        """After a kill, somebody may have edited a file since: `keep_altered` leaves those."""
        kept = self.altered(worktree) if keep_altered else []
        for path in self.files:
            with suppress(NotADirectoryError):
                (worktree.root / path).with_name(TEMPORARY_NAME).unlink(missing_ok=True)
                if path not in kept and path not in self.originals:
                    (worktree.root / path).unlink(missing_ok=True)
        for number, path in enumerate(self.originals):
            copy, file = self._copies(worktree) / str(number), worktree.root / path
            if path not in kept and copy.exists() and _hash_of(file) != file_hash(copy):
                _copy(copy, file)
        for folder in sorted(self.new_folders, reverse=True):
            with suppress(OSError):
                os.rmdir(worktree.root / folder)
        if self.branch:
            previous = f"refs/heads/{self.previous_branch}"
            start = worktree.ask("rev-parse", "-q", "--verify", previous)
            if worktree.branch() == self.branch and worktree.head() == start:
                worktree.git("symbolic-ref", "HEAD", previous)
            if start and worktree.branch() != self.branch:
                worktree.ask("update-ref", "-d", f"refs/heads/{self.branch}", start)


def _hash_of(file: Path) -> str | None:
    return file_hash(file) if file.is_file() else None


def _copy(source: Path, target: Path) -> None:
    write_atomically(target, source.read_bytes(), durable=True, mode=source.stat().st_mode)
