"""Results remembered per file. Deleting or damaging a cache changes only the speed."""

import marshal
import os
import stat
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from apex_refinery.common.files import unique_temporary_name, write_atomically
from apex_refinery.repository.git import Worktree

Value = TypeVar("Value")

# FAT keeps time in steps of two seconds. A file younger than that could change again unnoticed.
_COARSEST_TICK_NS = 2_100_000_000
_USUAL_FILE_BYTES = 16 * 1024
# The packages whose code a cached result can depend on: `checks`, what it imports, and the kinds.
_COMPUTING = ("widgets", "processes", "checks", "agents", "repository", "engine", "common")
_SIGNATURE = attrgetter("st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")


@cache
def _code_stamp() -> tuple[object, ...]:
    """Changes whenever the code that computed the results does, released or not."""
    package = Path(__file__).parents[1]
    return sys.hexversion, sum(_modified(f"{package}/{name}") for name in _COMPUTING)


def _modified(folder: str) -> int:
    entries = (it for it in os.scandir(folder) if it.name != "__pycache__")
    return sum(_modified(it.path) if it.is_dir() else it.stat().st_mtime_ns for it in entries)


def load(worktree: Worktree, name: str, key: object) -> Any:
    """What `save` stored under the same name and key, or None."""
    with suppress(OSError, ValueError, EOFError, TypeError):
        stored = memoryview((worktree.state_dir / "cache" / name).read_bytes())
        if zlib.crc32(stored[4:]).to_bytes(4) == stored[:4]:
            stamp, stored_key, value = marshal.loads(stored[4:])
            if (stamp, stored_key) == (_code_stamp(), key):
                return value
    return None


def save(worktree: Worktree, name: str, key: Any, value: Any) -> None:
    if not worktree.keeps_caches:
        return
    data = marshal.dumps((_code_stamp(), key, value))  # type: ignore[arg-type]
    with suppress(OSError):
        path = worktree.state_dir / "cache" / name
        write_atomically(path, zlib.crc32(data).to_bytes(4) + data, name=unique_temporary_name())


class FileCache(Generic[Value]):
    """A function of one file, recomputed when the file's size, times or inode change."""

    def __init__(
        self, worktree: Worktree, name: str, compute: Callable[[str], Value], key: object = None
    ) -> None:
        self._worktree, self._name, self._compute, self._key = worktree, name, compute, key
        self._prefix = f"{worktree.root}/"
        self._known: dict[str, tuple[int, Value]] = self._unpacked(load(worktree, name, key))
        self._learned = 0
        self._settled_before: int | None = None if worktree.keeps_caches else 0

    def get(self, path: str) -> Value:
        """The result for a path relative to the root. Raises OSError as `os.lstat` does."""
        status = os.lstat(self._prefix + path)
        signature = hash(_SIGNATURE(status))
        known = self._known.get(path)
        if known is not None and known[0] == signature:
            return known[1]
        settled = max(status.st_mtime_ns, status.st_ctime_ns) < self._horizon()
        value = self._compute(path)
        if settled and not stat.S_ISLNK(status.st_mode):
            self._known[path] = (signature, value)
            self._learned += 1 + status.st_size // _USUAL_FILE_BYTES
        return value

    def unchanged(self) -> dict[str, Value]:
        """Every remembered result that still holds. Far quicker than `get` for each."""
        found, prefix, lstat = {}, self._prefix, os.lstat
        for path, (signature, value) in self._known.items():
            try:
                if hash(_SIGNATURE(lstat(prefix + path))) == signature:
                    found[path] = value
            except OSError:
                continue
        return found

    def save(self) -> None:
        # Rewriting a large cache costs more than recomputing a few small files.
        if self._learned and self._learned * 500 >= len(self._known):
            present = {path: row for path, row in self._known.items() if os.path.lexists(self._prefix + path)}
            save(self._worktree, self._name, self._key, self._packed(present))
            self._learned = 0

    def _packed(self, known: dict[str, tuple[int, Value]]) -> object:
        return known

    def _unpacked(self, stored: Any) -> dict[str, tuple[int, Value]]:
        return stored or {}

    def _horizon(self) -> int:
        """Read from the file system's own clock, which on a network share is not this machine's."""
        if self._settled_before is None:
            folder = self._worktree.state_dir / "cache"
            try:
                folder.mkdir(parents=True, exist_ok=True)
                os.utime(folder)
                self._settled_before = folder.stat().st_mtime_ns - _COARSEST_TICK_NS
            except OSError:
                self._settled_before = 0
        return self._settled_before


class StructCache(FileCache[Value]):
    """For results that hold structs, which `marshal` cannot store."""

    def __init__(
        self, worktree: Worktree, name: str, compute: Callable[[str], Value], kind: Any, key: object = None
    ) -> None:
        self._kind = kind
        super().__init__(worktree, name, compute, key)

    def _packed(self, known: dict[str, tuple[int, Value]]) -> object:
        try:
            return msgspec.msgpack.encode(known)
        except (UnicodeEncodeError, OverflowError):
            return msgspec.msgpack.encode(dict(filter(_can_be_packed, known.items())))

    def _unpacked(self, stored: Any) -> dict[str, tuple[int, Value]]:
        with suppress(msgspec.DecodeError):
            if stored:
                return msgspec.msgpack.decode(stored, type=dict[str, tuple[int, self._kind]])  # type: ignore[name-defined]
        return {}


def _can_be_packed(row: object) -> bool:
    """Not a file name that is not UTF-8, nor a huge number. Such a result is computed each time."""
    with suppress(UnicodeEncodeError, OverflowError):
        return bool(msgspec.msgpack.encode(row))
    return False
