"""The files of a branch's merge base."""

from collections.abc import Container

from apex_refinery.repository.subjects.sources import UNREADABLE, CommittedFiles
from apex_refinery.repository.workspace import Workspace

# Beyond that, it pays to import the library that reads all objects through one process.
_READS_WORTH_A_PROCESS_EACH = 10


class MergeBaseFiles(CommittedFiles):
    """Most files are as the working tree has them, which is far quicker to read than git's objects."""

    def __init__(self, workspace: Workspace, commit: str, changed: Container[str], *only: str) -> None:
        super().__init__(workspace.repository.worktree, commit, *only)
        self._worktree = workspace.repository.worktree
        self._present, self._changed = workspace.files, changed
        self._contents: dict[str, bytes] = {}

    def _is_on_disk(self, path: str) -> bool:
        is_same = path in self._tree and path not in self._changed and path not in self.links
        return is_same and self._present.fingerprint(path) not in (None, UNREADABLE)

    def fingerprint(self, path: str) -> str | None:
        return self._present.fingerprint(path) if self._is_on_disk(path) else super().fingerprint(path)

    def read(self, path: str) -> bytes:
        if self._is_on_disk(path):
            return self._present.read(path)
        if path not in self._contents:
            self._contents[path] = self._from_git(path)
        return self._contents[path]

    def _from_git(self, path: str) -> bytes:
        if len(self._contents) >= _READS_WORTH_A_PROCESS_EACH:
            return super().read(path)
        return self._worktree.git("cat-file", "blob", self._tree[path].id).encode(errors="surrogateescape")
