"""Committing our own paths, and only those, with the user's hooks and signing in force.

Commits are made from a private index that starts as HEAD. Meanwhile we hold git's `index.lock`, as
`git commit` does, so HEAD cannot move under us. Our lock has a content of its own: after a kill it
can be told from any other, and only ours is removed.
"""

import errno
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import move_over
from apex_refinery.common.text import decode_output
from apex_refinery.repository.git import GitFailed, Worktree, nul_joined, raw_diff_rows
from apex_refinery.repository.journal import IN_TRANSACTION

_LOCK_CONTENT = b"apex holds this lock. If it was killed, any apex command releases it.\n"
_INDEX_WAIT_SECONDS = 3
# Auto-maintenance is off, because it would outlive us and keep the lock on git's input file.
_SETTINGS = ("-c", "core.safecrlf=false", "-c", "maintenance.auto=false", "-c", "i18n.commitEncoding=UTF-8")
# Each index flag, with the letters that `git ls-files -v` shows for it.
_MARKS = {"assume-unchanged": "hs", "skip-worktree": "Ss"}
_HOOKS = ("pre-commit", "prepare-commit-msg", "commit-msg")
# git has no exit code for a failed write. If its messages are translated, the free space is checked.
_NO_ROOM = re.compile(
    r"(?im)^(?:fatal|error): .*"
    r"(?:no space left|out of diskspace|quota exceeded|file too large|(?:unable to|couldn't) write)"
).search


class Committer:
    def __init__(self, worktree: Worktree) -> None:
        self._worktree = worktree
        self._folder = worktree.state_dir / "commit"
        self._private_index = self._folder / "next"
        self._index = worktree.git_dir / "index"
        self._index_lock = worktree.git_dir / "index.lock"
        self._is_prepared = False
        # With nothing staged, the private index can become the user's, which saves a pass over it.
        self._mirrors_real_index = False

    @contextmanager
    def holding_the_index(self) -> Iterator[None]:
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            self._take_index_lock()
            yield
        finally:
            self.release()

    def commit(
        self, paths: list[str], message: str, *, skip_if_empty: bool = False, executable: Sequence[str] = ()
    ) -> str | None:
        """Commit `paths` as the working tree has them. Returns the commit, if there was a difference."""
        if not self._is_prepared:
            self._start_from_head()
        self._stage(paths, executable)
        if skip_if_empty and not self._git("diff", "--cached", "--name-only", "--no-renames"):
            return None
        try:
            self._git("commit", "--quiet", "--cleanup=whitespace", "--file=-", stdin=message.encode())
        except GitFailed as error:
            self._mirrors_real_index = False
            raise self._explained(error) from None
        self._drop_what_hooks_staged(set(paths))
        return self._worktree.head()

    def update_real_index(self, paths: list[str], executable: Sequence[str]) -> None:
        """Make the user's index agree about the paths that we committed. The rest of it is untouched."""
        if not self._mirrors_real_index:
            self._copy_index()
            self._stage(paths, executable)
        move_over(self._private_index, self._index)

    def release(self) -> None:
        """Remove our locks and scratch files, once any git that we started has ended."""
        self._wait_for_orphans()
        if _content_of(self._index_lock) == _LOCK_CONTENT:
            self._index_lock.unlink()
        shutil.rmtree(self._folder, ignore_errors=True)
        self._is_prepared = self._mirrors_real_index = False

    def release_after_kill(self) -> None:
        self._wait_for_orphans()
        if _content_of(self._index_lock) == _LOCK_CONTENT and self._private_index.exists():
            self._remove_own_ref_locks()
        self.release()

    def _drop_what_hooks_staged(self, own: set[str]) -> None:
        """A hook that ends in `git add -u` would put the user's edits where a revert destroys them."""
        listed = ("diff-tree", "-r", "-z", "--root", "--no-commit-id", "--no-renames", "HEAD", "--")
        changes = raw_diff_rows(self._worktree.git(*listed))
        if restored := [f"{row[0]} {row[2]}\t{path}" for row, path in changes if path not in own]:
            self._mirrors_real_index = False
            self._git("update-index", "-z", "--index-info", stdin=nul_joined(restored))
            self._git("commit", "--quiet", "--amend", "--no-edit", "--no-verify", "--allow-empty")

    def _start_from_head(self) -> None:
        if self._worktree.head():
            self._copy_index()
            try:
                self._git("diff-index", "--cached", "--quiet", "--ignore-submodules=none", "HEAD", "--")
                self._mirrors_real_index = True
            except GitFailed:
                self._git("read-tree", "--reset", "-i", "HEAD")
        self._is_prepared = True

    def _git(self, *arguments: str, stdin: bytes = b"") -> str:
        environment = {"GIT_INDEX_FILE": str(self._private_index), IN_TRANSACTION: "1"}
        # git inherits this locked file, so the lock lasts as long as git does, even if we are killed.
        with open(self._folder / "input", "w+b") as file:
            _lock_until_closed(file)
            file.write(stdin)
            file.seek(0)
            try:
                return self._worktree.git(*_SETTINGS, *arguments, stdin=file, env=environment)
            except GitFailed as error:
                # A full disk is temporary, so as an OSError it leaves the action for the next command.
                if _NO_ROOM(error.output) or (error.output and not shutil.disk_usage(self._folder).free):
                    reason = f"git could not write ({' '.join(error.output.split())})"
                    raise OSError(errno.ENOSPC, reason, str(self._worktree.git_dir)) from None
                raise

    def _stage(self, paths: list[str], executable: Sequence[str]) -> None:
        # git would skip a file that it is told to assume unchanged, and drop one marked skip-worktree.
        marked = self._marked(set(paths))
        for mark, files in marked.items():
            self._update(files, f"--no-{mark}")
        self._update(paths, "--add", "--remove")
        # With `core.fileMode` off, as on Windows, git takes no new file for executable.
        self._update(self._present(executable), "--chmod=+x")
        for mark, files in marked.items():
            self._update(self._present(files), f"--{mark}")

    def _marked(self, paths: set[str]) -> dict[str, list[str]]:
        listing = "\0" + self._git("ls-files", "-v", "-z")
        found = {mark: re.findall(rf"\0[{tags}] ([^\0]+)", listing) for mark, tags in _MARKS.items()}
        return {mark: [path for path in files if path in paths] for mark, files in found.items()}

    def _present(self, paths: Sequence[str]) -> list[str]:
        return [path for path in paths if os.path.lexists(self._worktree.root / path)]

    def _update(self, paths: list[str], *options: str) -> None:
        if paths:
            self._git("update-index", *options, "-z", "--stdin", stdin=nul_joined(paths))

    def _copy_index(self) -> None:
        # The copy keeps git's record of file times, which spares it from hashing every file.
        self._private_index.unlink(missing_ok=True)
        if self._index.exists():
            shutil.copy2(self._index, self._private_index)

    def _take_index_lock(self) -> None:
        token = self._folder / "token"
        token.write_bytes(_LOCK_CONTENT)
        if not _wait_until(lambda: _create_from(token, self._index_lock), _INDEX_WAIT_SECONDS):
            raise ApexError(
                f"Another git process holds {self._index_lock}.",
                "Wait for it to end. If none is running, delete that file. Then rerun.",
            )

    def _wait_for_orphans(self) -> None:
        if not _wait_until(lambda: not _is_in_use(self._folder / "input"), limits.LOCK_WAIT_SECONDS):
            raise ApexError(
                "A `git commit` that an interrupted apex command started is still running.",
                "Let it end, or end it, then rerun.",
            )

    def _remove_own_ref_locks(self) -> None:
        """A branch's lock is ours if it names a commit of exactly the tree that we were committing."""
        branch = self._worktree.branch()
        head_lock = self._worktree.git_dir / "HEAD.lock"
        located = branch and self._worktree.ask("rev-parse", "--git-path", f"refs/heads/{branch}.lock")
        lock = self._worktree.root / located if located else head_lock
        commit = decode_output(_content_of(lock) or b"").strip()
        (self._folder / "next.lock").unlink(missing_ok=True)
        tree = commit.isalnum() and self._worktree.ask("rev-parse", "-q", "--verify", f"{commit}^{{tree}}")
        if tree and tree == self._git("write-tree").strip():
            head_lock.unlink(missing_ok=True)
            lock.unlink(missing_ok=True)

    def _explained(self, error: GitFailed) -> ApexError:
        hooks = self._worktree.root / (self._worktree.ask("rev-parse", "--git-path", "hooks") or "")
        has_hook = any(os.access(hooks / name, os.X_OK) for name in _HOOKS)
        who = "A commit hook rejected" if has_hook and "fatal:" not in error.output else "git refused"
        return ApexError(
            f"{who} the commit" + (f":\n{error.output}" if error.output else "."),
            "Fix that and rerun (`commit.message` in apex.yaml sets the message), "
            "or pass --no-commit and commit by hand.",
        )


def _wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (is_met := condition()) and time.monotonic() <= deadline:
        time.sleep(0.05)
    return is_met


def _content_of(lock: Path) -> bytes | None:
    try:
        with open(lock, "rb") as file:
            return file.read(len(_LOCK_CONTENT) + 1)
    except FileNotFoundError:
        return None


def _create_from(token: Path, lock: Path) -> bool:
    """Create `lock` with its content in one step, where the file system has hard links."""
    try:
        try:
            os.link(token, lock)
        except FileExistsError:
            raise
        except OSError:
            with open(lock, "xb") as file:
                file.write(token.read_bytes())
    except FileExistsError:
        return False
    return True


if sys.platform == "win32":

    def _lock_until_closed(file: IO[bytes]) -> None:
        """Windows refuses by itself to delete a file that a process has open."""

    def _is_in_use(path: Path) -> bool:
        try:
            path.unlink(missing_ok=True)
        except PermissionError:
            return True
        return False

else:
    import fcntl

    def _lock_until_closed(file: IO[bytes]) -> None:
        fcntl.flock(file, fcntl.LOCK_EX)

    def _is_in_use(path: Path) -> bool:
        try:
            with open(path, "rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False
