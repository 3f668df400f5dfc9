"""What git ignores, asked of git itself."""

import os
from collections.abc import Iterable

from apex_refinery.common import child_process, limits
from apex_refinery.common.git_variables import environment_without_git_variables
from apex_refinery.common.paths import ancestors, real_path

# core.fsmonitor names a command from the repository's settings, which lint must not run.
# It is set to nothing, because git before 2.36 takes `false` for a command.
_LIST_FILES = ("git", "-c", "core.fsmonitor=", "ls-files", "-z")
_IGNORED = ("--others", "--ignored", "--exclude-standard", "--directory")
_SECONDS = 120


class IgnoredPaths:
    """The ignored files and folders below some folders, by real path. Outside a repository there are none.

    Listing them makes git walk the whole tree. Tracked paths are never ignored and are quick to list, so
    the walk is put off until an untracked path is looked up.
    """

    def __init__(self, folders: Iterable[str]) -> None:
        self._roots = _one_root_per_repository(folders)
        self._tracked: set[str] = set()
        self._ignored: set[str] | None = None
        for file in self._list():
            path = file
            while path and path not in self._tracked:
                self._tracked.add(path)
                path = path.rpartition("/")[0]

    def __contains__(self, real: object) -> bool:
        if real in self._tracked:
            return False
        if self._ignored is None:
            listed = {path.removesuffix("/./").rstrip("/") for path in self._list(*_IGNORED)}
            # Only the topmost, so that a user who names an ignored folder gets what is in it.
            self._ignored = {path for path in listed if path.rpartition("/")[0] not in listed}
        return real in self._ignored

    def _list(self, *options: str) -> list[str]:
        return [f"{root.rstrip('/')}/{path}" for root in self._roots for path in _ask_git(root, options)]


def _one_root_per_repository(folders: Iterable[str]) -> list[str]:
    by_repository: dict[str, list[str]] = {}
    for folder in {os.path.realpath(folder) for folder in folders}:
        *_, top = ancestors(folder)
        if os.path.lexists(os.path.join(top, ".git")):
            by_repository.setdefault(top, []).append(folder)
    return [real_path(os.path.commonpath(group)) for group in by_repository.values()]


def _ask_git(folder: str, options: tuple[str, ...]) -> list[str]:
    env = environment_without_git_variables()
    try:
        listed = child_process.run(
            [*_LIST_FILES, *options], cwd=folder, env=env, timeout=_SECONDS, output_limit=limits.RECORD_BYTES
        )
    except child_process.CannotStart:
        return []
    return os.fsdecode(listed.stdout).split("\0")[:-1] if listed.succeeded else []
