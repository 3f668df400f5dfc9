"""A folder that holds a repository and a home: what it looks like, and putting it back as it was."""

import os
import re
import shutil
from typing import NamedTuple

# Times, digests, random ids and durations differ from run to run.
_CHANCE = re.compile(rb"\d{8}[T-]\d{6}\d*|\d{4}-\d\d-\d\d(?:[T ][\d:.+]+)?|[0-9a-f]{7,}|\d+\.\d+(?:e-?\d+)?")
_CALLS = "calls.jsonl"  # The widget service's log.


def steady(text):
    return _CHANCE.sub(b"#", text.encode()).decode()


class Seen(NamedTuple):
    files: list[tuple[str, str]]
    """Everything outside `.git`."""
    status: list[str]
    commits: list[str]
    staged: str


class World:
    def __init__(self, folder, repo):
        self.folder, self.repo = folder, repo
        self._kept = {path: (mark, _read(path)) for path, mark in _walk(folder)}
        self._texts = {}

    def restore(self):
        """In place and only what differs, which keeps absolute paths true and caches warm."""
        present = dict(_walk(self.folder))
        for path in sorted(present.keys() - self._kept.keys(), reverse=True):
            (shutil.rmtree if present[path] is None else os.unlink)(path)
        for path, (mark, data) in self._kept.items():
            if mark is None:
                os.makedirs(path, exist_ok=True) if path not in present else None
            elif present.get(path) != mark:
                with open(path, "wb") as file:
                    file.write(data)
                os.chmod(path, mark[0])
                self._kept[path] = _mark(os.lstat(path)), data

    def files(self):
        found = _walk(self.folder, skipping=".git")
        return sorted(
            self._described(path, mark) for path, mark in found if mark and not path.endswith(_CALLS)
        )

    def look(self):
        git = self.repo.git
        return Seen(
            self.files(),
            sorted(steady(git("--no-optional-locks", "status", "--porcelain", "-buall")).split("\n")),
            steady(git("log", "--all", "--topo-order", "--format=%s%d")).split("\n"),
            git("show", ":staged", check=False).stdout,
        )

    def own_state(self):
        """Apex's untracked files, but for its caches."""
        found = _walk(self.repo.root / ".git/apex", skipping="cache")
        return sorted(self._described(path, mark) for path, mark in found if mark)

    def has_journal(self):
        return (self.repo.root / ".git/apex/journal.json").exists()

    def git_locks(self):
        found = _walk(self.repo.root / ".git", skipping="objects")
        return [path for path, _ in found if path.endswith(".lock") and "/.git/apex/" not in path]

    def _described(self, path, mark):
        if (path, mark) not in self._texts:
            lines = sorted(_CHANCE.sub(b"#", _read(path)).decode(errors="replace").split("\n"))
            name = steady(os.path.relpath(path, self.folder))
            self._texts[path, mark] = name, "\n".join([f"mode {mark[0]:o}", *lines])
        return self._texts[path, mark]


def _walk(folder, skipping=None):
    for entry in os.scandir(folder) if os.path.isdir(folder) else ():
        if entry.name == skipping:
            continue
        if entry.is_dir():
            yield entry.path, None
            yield from _walk(entry.path, skipping)
        else:
            yield entry.path, _mark(entry.stat())


def _mark(status):
    return status.st_mode, status.st_size, status.st_ino, status.st_ctime_ns


def _read(path):
    if os.path.isdir(path):
        return None
    with open(path, "rb") as file:
        return file.read()
