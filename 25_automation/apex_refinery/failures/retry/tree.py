"""The project's files: which there are, and which an attempt changed."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from apex_refinery.common import limits
from apex_refinery.failures.logs.diagnosis import Diagnosis
from apex_refinery.failures.logs.signs import Cause
from apex_refinery.failures.memory.local import STATE_OUTSIDE_GIT, LocalMemory
from apex_refinery.failures.retry.project import COGNITIVE_OS
from apex_refinery.repository.git import nul_split

Stamps = dict[str, tuple[int, int, int]]

_SKIPPED_FOLDERS = {
    *(".git", STATE_OUTSIDE_GIT, COGNITIVE_OS, "node_modules", "site-packages", "target", "__pycache__"),
    *(".venv", ".tox", ".pytest_cache", ".mypy_cache", ".ruff_cache"),
}
is_test = re.compile(
    r"(?:^|/)(?:tests?/|__tests__/|spec/|test[_.-][^/]*$|conftest\.py$)|[_.-](?:test|spec)\.\w+$|Tests?\.\w+$"
).search


def files_of(place: LocalMemory) -> list[str]:
    if place.worktree is None:
        return list(islice(_walk(place.root), limits.WATCHED_FILES))
    return _listed(place, "ls-files", "-z", "--cached", "--others", "--exclude-standard")


def stamps(place: LocalMemory) -> Stamps:
    found: Stamps = {}
    for path in files_of(place):
        with suppress(OSError):
            status = os.lstat(place.root / path)
            found[path] = (status.st_size, status.st_mtime_ns, status.st_ino)
    return found


def changed(before: Stamps, after: Stamps) -> tuple[str, ...]:
    return tuple(sorted({path for path, _ in before.items() ^ after.items()}))


def uncommitted(place: LocalMemory) -> tuple[str, ...]:
    """The best guess at what an agent touched while Apex was not watching."""
    if place.worktree is None or place.worktree.head() is None:
        return ()
    edited = _listed(place, "--no-optional-locks", "diff", "--name-only", "-z", "HEAD", "--")
    return (*edited, *_listed(place, "ls-files", "-z", "--others", "--exclude-standard"))


def blamed(place: LocalMemory, folder: Path, failure: Diagnosis, touched: set[str], task: str) -> Diagnosis:
    """Sets the cause to UNTOUCHED_CODE if the agent changed, and the task names, none of the error's files.

    An error that points only at tests is left as it is: tests show faults that lie elsewhere.
    """
    if not failure.files or failure.cause == Cause.MISSING_INFRASTRUCTURE:
        return failure
    places = {_from_root(place, folder, path) for path in failure.files} & set(files_of(place))
    named = (re.search(rf"(?i)(?<!\w){re.escape(Path(path).stem)}(?!\w)", task) for path in places)
    if all(map(is_test, places)) or places & touched or any(named):
        return failure
    return failure.replace(cause=Cause.UNTOUCHED_CODE)


def _from_root(place: LocalMemory, folder: Path, path: str) -> str:
    with suppress(ValueError, OSError):
        return (folder / path).resolve().relative_to(place.root).as_posix()
    return ""


def _listed(place: LocalMemory, *arguments: str) -> list[str]:
    assert place.worktree
    paths = nul_split(place.worktree.git(*arguments))
    return [path for path in paths if _SKIPPED_FOLDERS.isdisjoint(path.split("/")[:-1])]


def _walk(root: Path) -> Iterator[str]:
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(set(folders) - _SKIPPED_FOLDERS)
        yield from (Path(folder, name).relative_to(root).as_posix() for name in names)
