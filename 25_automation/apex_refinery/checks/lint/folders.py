"""What a skill's folder holds, and which folders lint stays out of."""

import os
import unicodedata
from collections.abc import Container

from apex_refinery.checks.lint import rules
from apex_refinery.common.findings import Finding
from apex_refinery.common.paths import prefix_of

ENTRY = "SKILL.md"
NEVER_ENTERED = frozenset({".git", ".hg", ".svn", "node_modules", "__pycache__", "site-packages", ".tox"})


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


class FolderContents:
    """The files of one skill, as paths from its folder. It stays empty for a single-file skill."""

    def __init__(self, folder: str) -> None:
        self.prefix = prefix_of(folder)
        self.files: list[str] = []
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
