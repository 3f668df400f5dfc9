"""Reading git history. Plain `check` never needs it."""

import os
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from apex_refinery.common.command_lines import in_batches
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.git_variables import REDIRECTING
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode
from apex_refinery.repository import cache
from apex_refinery.repository.git import Worktree, nul_split, raw_diff_rows

if TYPE_CHECKING:
    from git import Git

# Variables that every commit hook inherits. The blob reader overrides or ignores them.
_HARMLESS = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX"}


class Blob(Struct):
    mode: str
    id: str


class History:
    def __init__(self, worktree: Worktree) -> None:
        self._worktree = worktree

    @cached_property
    def _reader(self) -> "Git | None":
        """GitPython reads all blobs through one process, but cannot unset an inherited variable."""
        if not REDIRECTING.isdisjoint(os.environ.keys() - _HARMLESS):
            return None
        try:
            from git import Git
        except ImportError:  # As when GIT_PYTHON_GIT_EXECUTABLE names no git.
            return None
        reader = Git(self._worktree.root)
        reader.update_environment(GIT_DIR=str(self._worktree.git_dir), GIT_WORK_TREE=str(self._worktree.root))
        return reader

    def git(self, *arguments: str) -> str:
        """Run git with paths that are taken literally, not as patterns."""
        return self._worktree.git("--literal-pathspecs", *arguments)

    def commit(self, reference: str) -> str | None:
        revision = f"{reference}^{{commit}}"
        return self._worktree.ask("rev-parse", "-q", "--verify", "--end-of-options", revision)

    def merge_base(self, commit: str) -> str:
        # While a merge is being resolved, the working tree descends from both of its sides.
        merged = filter(None, [self.commit("MERGE_HEAD")])
        base = self._worktree.ask("merge-base", commit, "HEAD", *merged)
        if base is None:
            raise ApexError(
                "The base and HEAD have no commit in common in this clone.",
                "Fetch the history: `git fetch --unshallow`, or `fetch-depth: 0` in GitHub Actions.",
            )
        return base

    def tree(self, commit: str, *paths: str) -> dict[str, Blob]:
        """The files at or below `paths`, by path from the root."""
        listed = (self.git("ls-tree", "-r", "-z", commit, "--", *batch) for batch in in_batches(paths))
        rows = (row.split("\t", 1) for row in nul_split("".join(listed)))
        fields = ((path, description.split()) for description, path in rows)
        return {path: Blob(mode, id) for path, (mode, type, id) in fields if type == "blob"}

    def read(self, blob_id: str) -> bytes:
        if len(blob_id) == 40 and self._reader:  # It knows SHA-1 names only.
            # A partial clone that cannot reach its remote lacks the blob. git says so below.
            with suppress(ValueError, OSError):
                _, _, size, data = self._reader.get_object_data(blob_id)
                if len(data) == size:  # It hands on whatever git wrote before dying of a damaged object.
                    return bytes(data)
        return self.git("cat-file", "blob", blob_id).encode(errors="surrogateescape")

    def text(self, commit: str, path: str) -> str | None:
        blob = self.tree(commit, path).get(path)
        try:
            return decode(self.read(blob.id)) if blob else None
        except Unreadable:
            return None

    def touching(self, *paths: str) -> list[str]:
        """The commits behind HEAD that changed these paths, newest first."""
        if self.commit("HEAD") is None:
            return []
        return self.git("rev-list", "--full-history", "HEAD", "--", *paths).split()

    def deleted(self, folder: str) -> dict[str, str]:
        """The last blob of each file that `folder` once held and the working tree lacks."""
        head = self.commit("HEAD")
        if head is None:
            return {}
        once_held = self._deleted_in_commits(head, folder)
        for tip in filter(None, (head, self.commit("MERGE_HEAD"))):
            once_held |= {path: blob.id for path, blob in self.tree(tip, folder).items()}
        root = self._worktree.root
        return {path: blob for path, blob in once_held.items() if not os.path.lexists(f"{root}/{path}")}

    def _deleted_in_commits(self, head: str, folder: str) -> dict[str, str]:
        # Deepening a shallow clone reveals older commits, so its scans are not remembered.
        is_whole = self._worktree.ask("rev-parse", "--is-shallow-repository") == "false"
        scanned, known = (is_whole and cache.load(self._worktree, "deleted", folder)) or (None, {})
        if scanned and self._worktree.ask("merge-base", "--is-ancestor", scanned, head) is None:
            scanned, known = None, {}
        listed = self.git(
            *("log", "--format=", "--raw", "-z", "--no-abbrev", "--no-renames", "--no-show-signature"),
            *("--diff-filter=D", "--full-history", "--diff-merges=separate", "--no-follow"),
            *(f"{scanned}..{head}" if scanned else head, "--", folder),
        )
        found = known | {path: row[2] for row, path in reversed(raw_diff_rows(listed))}  # The newest wins.
        if is_whole and scanned != head:
            cache.save(self._worktree, "deleted", folder, (head, found))
        return found
