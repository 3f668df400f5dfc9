"""What a retry reads from its project: the phase, the prompt template, and which files changed."""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from apex_refinery.common import layout, limits, yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.redaction import redact
from apex_refinery.common.text import one_line, read_text
from apex_refinery.failures.diagnosis import Cause, Diagnosis
from apex_refinery.failures.memory.local import STATE_OUTSIDE_GIT, LocalMemory
from apex_refinery.repository.git import nul_split
from apex_refinery.repository.repository import Repository

COGNITIVE_OS = ".cognitive-os"
DEFAULT_PHASE = "reconstruction"
UNATTENDED_PHASES = (DEFAULT_PHASE, "stabilization")
_PHASE_FILES = ("cognitive-os.yaml", f"{COGNITIVE_OS}/cognitive-os.yaml")
_FOLDER_MODULES = ("__init__", "index", "mod")
Stamps = dict[str, tuple[int, int, int]]
_SKIPPED_FOLDERS = {
    *(".git", STATE_OUTSIDE_GIT, COGNITIVE_OS, "node_modules", "site-packages", "target", "__pycache__"),
    *(".venv", ".tox", ".pytest_cache", ".mypy_cache", ".ruff_cache"),
}
is_test = re.compile(
    r"(?:^|/)(?:tests?/|__tests__/|spec/|test[_.-][^/]*$|conftest\.py$)|[_.-](?:test|spec)\.\w+$|Tests?\.\w+$"
).search


def phase_of(place: LocalMemory, given: str | None) -> str:
    phase = given or next(filter(None, (_phase_in(place.root / name) for name in _PHASE_FILES)), None)
    if not phase and place.worktree and place.is_governed:
        phase = Repository(place.worktree).settings.phase
    return one_line(redact(phase or DEFAULT_PHASE), 80).lower()


def prompt_template(place: LocalMemory) -> tuple[str, str]:
    """The template's path and text."""
    if not (place.worktree and place.is_governed):
        return layout.RETRY_PROMPT, layout.shipped_text(layout.RETRY_PROMPT)
    repository = Repository(place.worktree)
    path = repository.at(layout.RETRY_PROMPT)
    return path, repository.text_or_shipped(path)


def _phase_in(path: Path) -> str | None:
    """The least deeply nested `phase`. An unreadable file might say `production`, so it gives no default."""
    try:
        pending = deque([yaml_io.load(read_text(path))])
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, Unreadable):
        return f"unknown ({path.name} cannot be read)"
    while pending:
        if isinstance(section := pending.popleft(), dict):
            if section.get("phase") is not None:
                return str(section["phase"])
            pending.extend([section.get("project"), *(it for key, it in section.items() if key != "project")])
    return None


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
    if not failure.files or failure.cause in (Cause.MISSING_INFRASTRUCTURE, Cause.MISSING_DEPENDENCY):
        return failure
    places = {_from_root(place, folder, path) for path in failure.files} & set(files_of(place))
    named = (re.search(rf"(?i)(?<!\w){re.escape(Path(path).stem)}(?!\w)", task) for path in places)
    if all(map(is_test, places)) or places & touched or any(named):
        return failure
    return failure.replace(cause=Cause.UNTOUCHED_CODE)


def uses_any(place: LocalMemory, folder: Path, files: Iterable[str], touched: set[str]) -> bool:
    """Whether one of the error's files names a changed module, as a caller's import does."""
    modules = {it.parent.name if it.stem in _FOLDER_MODULES else it.stem for it in map(Path, touched)}
    for path in filter(None, (_from_root(place, folder, it) for it in files)):
        with suppress(OSError, Unreadable):
            if modules.intersection(re.findall(r"[\w-]+", read_text(place.root / path))):
                return True
    return False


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
