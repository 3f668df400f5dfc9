"""What a skill's folder holds, and what lint stays out of, such as the paths that git ignores."""

import os
import unicodedata
from collections.abc import Container, Iterable

from apex_refinery.checks.lint import rules
from apex_refinery.common import child_process, limits
from apex_refinery.common.findings import Finding
from apex_refinery.common.git_variables import environment_without_git_variables
from apex_refinery.common.paths import ancestors, prefix_of, real_path

ENTRY = "SKILL.md"
NEVER_ENTERED = frozenset({".git", ".hg", ".svn", "node_modules", "__pycache__", "site-packages", ".tox"})

# core.fsmonitor names a command from the repository's settings, which lint must not run.
# It is set to nothing, because git before 2.36 takes `false` for a command.
_LIST_FILES = ("git", "-c", "core.fsmonitor=", "ls-files", "-z")
_IGNORED = ("--others", "--ignored", "--exclude-standard", "--directory")
_SECONDS = 120


class FolderContents:
    """The files of one skill, as paths from its folder. It stays empty for a single-file skill."""

    def __init__(self, folder: str) -> None:
        self.prefix = prefix_of(folder)
        self.files: list[str] = []
        self.links: set[str] = set()
        # Folders that are or may hold other skills.
        self.nested: list[str] = []
        self.problems: list[Finding] = []
        self._paths = {"."}
        self._unlisted: list[str] = []
        self._ignored: list[str] = []

    def fill(self, real_prefix: str, ignored: Container[str]) -> None:
        pending = [""]
        for inner in pending:
            try:
                entries = scan(self.prefix + inner)
            except OSError as error:
                self.problems.append(unchecked((self.prefix + inner).rstrip("/"), error))
                entries = {}
            if inner and ENTRY in entries:
                self.nested.append(self.prefix + inner[:-1])
                self._unlisted.append(inner)
                continue
            for name, entry in entries.items():
                if name in NEVER_ENTERED:
                    self._unlisted.append(f"{inner}{name}/")
                elif real_prefix + inner + name in ignored:
                    self._ignored.append(f"{inner}{name}/")
                elif self._add(inner + name, entry):
                    pending.append(f"{inner}{name}/")

    def _add(self, path: str, entry: os.DirEntry[str]) -> bool:
        """Note one entry, and say whether it is a folder to enter."""
        if entry.is_symlink():
            try:
                entry.stat()
            except OSError as error:
                self.problems.append(unchecked(self.prefix + path, error))
                return False
            self.links.add(path)
        self._paths.add(unicodedata.normalize("NFC", path))
        if entry.is_file():
            self.files.append(path)
        elif entry.is_dir() and entry.is_symlink():
            self.nested.append(self.prefix + path)
            self._unlisted.append(path + "/")
        return entry.is_dir(follow_symlinks=False)

    def has(self, path: str) -> bool:
        """Case-sensitive on every file system. Unicode normalisation is ignored."""
        if path in self._paths:
            return True
        return f"{path}/".startswith(tuple(self._unlisted)) and os.path.exists(self.prefix + path)

    def other_case(self, path: str) -> str | None:
        return min((known for known in self._paths if known.lower() == path.lower()), default=None)

    def why_missing(self, path: str) -> str:
        if f"{path}/".startswith(tuple(self._ignored)):
            return "leads to a path that git ignores, so a clone lacks it"
        return "differs in case from the file's name" if self.other_case(path) else "leads to nothing"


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


def scan(folder: str) -> dict[str, os.DirEntry[str]]:
    """A folder's entries by name. A virtual environment counts as empty."""
    with os.scandir(folder or ".") as found:
        entries = {entry.name: entry for entry in found}
    return {} if "pyvenv.cfg" in entries or "conda-meta" in entries else entries


def entry_among(entries: dict[str, os.DirEntry[str]]) -> str | None:
    """The name under which a folder holds its SKILL.md."""
    if ENTRY in entries:
        return ENTRY
    return min((name for name in entries if name.lower() == "skill.md"), default=None)


def unchecked(path: str, error: OSError) -> Finding:
    return rules.UNCHECKED_PATH.at(path, f"It cannot be read: {(error.strerror or str(error)).lower()}.")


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
