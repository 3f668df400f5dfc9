"""What git ignores, asked of git itself."""

import os
from collections.abc import Iterable

from apex_refinery.base import limits
from apex_refinery.checks.lint.folders import ancestors

# The monitor is a command from the repository's own settings, and lint runs none of those.
_LIST = "git -c core.fsmonitor=false ls-files -z --others --ignored --exclude-standard --directory"
# A git hook inherits these, and they would not hold in another folder.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
_SECONDS = 120


def real_path(path: str) -> str:
    return os.path.realpath(path).replace(os.sep, "/")


def ignored_under(folders: Iterable[str]) -> frozenset[str]:
    """The real paths of the topmost ignored files and folders. Outside a repository there are none."""
    by_repository: dict[str, list[str]] = {}
    for folder in {os.path.realpath(folder) for folder in folders}:
        *_, top = ancestors(folder)
        if os.path.lexists(os.path.join(top, ".git")):
            by_repository.setdefault(top, []).append(folder)
    return frozenset(path for group in by_repository.values() for path in _ask_git(os.path.commonpath(group)))


def _ask_git(folder: str) -> list[str]:
    from apex_refinery.base import process

    env = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
    try:
        listed = process.run(
            _LIST.split(), cwd=folder, env=env, timeout=_SECONDS, output_limit=limits.RECORD_BYTES
        )
    except process.CannotStart:
        return []
    paths = os.fsdecode(listed.stdout).split("\0")[:-1] if listed.succeeded else []
    prefix = real_path(folder).rstrip("/")
    return [f"{prefix}/{path.rstrip('/')}" for path in paths]
