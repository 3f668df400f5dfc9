"""Where subjects are read from: the working tree, or a commit."""

import hashlib
import os
import re
import stat
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple, Protocol, TypeVar, cast

from apex_refinery.common import limits, yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.files import content_hash, file_hash
from apex_refinery.common.text import decode, one_line, read_bytes
from apex_refinery.repository import cache
from apex_refinery.repository.cache import FileCache
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.history import History
from apex_refinery.repository.subjects.file_list import start_listing

Value = TypeVar("Value")

LINK = "link:"
UNREADABLE = "unreadable"
_DESCRIPTION_WIDTH = 1024


class SubjectHeader(NamedTuple):
    """What a subject's entry file says about itself. A broken file says nothing."""

    name: str = ""
    title: str = ""
    description: str = ""
    playbook: str = ""


class FileSource(Protocol):
    @property
    def paths(self) -> list[str]: ...

    @property
    def links(self) -> set[str]:
        """The symbolic links that git tracks."""

    def fingerprint(self, path: str) -> str | None:
        """A file's hash, `LINK` and a symbolic link's target, or None if it is not there."""

    def read(self, path: str) -> bytes: ...

    def header(self, path: str) -> SubjectHeader: ...

    def is_executable(self, path: str) -> bool: ...


class WorkingFiles:
    def __init__(
        self, worktree: Worktree, listing: Callable[[], str] | None = None, leave_out: Sequence[str] = ()
    ) -> None:
        """The tracked files in the folders `leave_out` are not listed."""
        self._worktree, self._leave_out = worktree, leave_out
        self._wait_for_listing = listing or start_listing(worktree)
        self._hashes = FileCache(worktree, "hashes", partial(_fingerprint, worktree))
        self._unchanged: dict[str, str | None] = {}

    @cached_property
    def _listing(self) -> str:
        # The files are compared with the cache first, while git is still listing them.
        self._unchanged = self._hashes.unchanged()
        listing = "\0" + self._wait_for_listing()
        for folder in self._leave_out:  # git sorts the tracked files, so a folder's are all together.
            if (first := listing.find(f"\t{folder}/")) >= 0:
                end = listing.find("\0", listing.rfind(f"\t{folder}/"))
                listing = listing[: listing.rfind("\0", 0, first)] + listing[end:]
        return listing

    @cached_property
    def paths(self) -> list[str]:
        listed = re.split(r"\0(?:\? |[^\t]+\t)", self._listing[:-1])[1:]
        return list(dict.fromkeys(listed)) if "\0M " in self._listing else listed

    def _tagged(self, tag: str, mode: str) -> set[str]:
        return set(re.findall(rf"\0{tag} {mode} [^\t]+\t([^\0]+)", self._listing))

    @cached_property
    def not_checked_out(self) -> set[str]:
        """Tracked files that a sparse checkout leaves out."""
        return {path for path in self._tagged("S", r"\d+") if not os.path.lexists(self._worktree.root / path)}

    @cached_property
    def links(self) -> set[str]:
        return self._tagged(".", "120000") if " 120000 " in self._listing else set()

    @cached_property
    def _links_stored_as_files(self) -> set[str]:
        """Where there are no symbolic links, git writes each one as a file that holds its target."""
        has_none = self.links and self._worktree.ask("config", "--bool", "core.symlinks") == "false"
        return self.links if has_none else set()

    @cached_property
    def _seen(self) -> dict[str, str | None]:
        for path in self._links_stored_as_files:
            self._unchanged.pop(path, None)
        return self._unchanged

    def remembered(self, name: str, key: str, compute: Callable[[], Value]) -> Value:
        """The result of `compute`, which may read the listing and any file that it takes a fingerprint of."""
        stored = cache.load(self._worktree, name, key)
        listing = hashlib.sha256("\0".join(self.paths).encode(errors="surrogateescape")).digest()
        if stored and stored[0] == listing:
            doubtful = stored[1].items() - self._seen.items()
            if all(self.fingerprint(path) == fingerprint for path, fingerprint in doubtful):
                return cast(Value, stored[2])
        value = compute()
        cache.save(self._worktree, name, key, (listing, self._seen, value))
        return value

    def fingerprint(self, path: str) -> str | None:
        seen = self._seen
        if path not in seen:
            seen[path] = self._fresh_fingerprint(path)
        return seen[path]

    def forget(self) -> None:
        """Look at each file again when it is next asked for."""
        self._seen = {}

    def _fresh_fingerprint(self, path: str) -> str | None:
        try:
            if path in self._links_stored_as_files and not (self._worktree.root / path).is_symlink():
                return LINK + os.fsdecode(self.read(path))
            return self._hashes.get(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, Unreadable):
            return UNREADABLE

    def read(self, path: str) -> bytes:
        return _read(self._worktree, path)

    @cached_property
    def _headers(self) -> FileCache[tuple[str, ...]]:
        read = partial(_read, self._worktree)
        return FileCache(self._worktree, "headers", lambda path: tuple(_read_header(read, path)))

    def header(self, path: str) -> SubjectHeader:
        try:
            return SubjectHeader(*self._headers.get(path))
        except OSError:
            return SubjectHeader()

    @cached_property
    def _executable_by_index(self) -> set[str] | None:
        """None where the file system's modes are reliable."""
        has_no_modes = os.name == "nt" or self._worktree.ask("config", "--bool", "core.fileMode") == "false"
        return self._tagged(".", "100755") if has_no_modes else None

    def is_executable(self, path: str) -> bool:
        if self._executable_by_index is not None:
            return path in self._executable_by_index
        return bool(os.stat(self._worktree.root / path).st_mode & stat.S_IXUSR)

    def save_caches(self) -> None:
        self._hashes.save()
        if "_headers" in vars(self):
            self._headers.save()


class CommittedFiles:
    def __init__(self, worktree: Worktree, commit: str, *only: str) -> None:
        self._history = History(worktree)
        self._tree = self._history.tree(commit, *only)
        self.paths = list(self._tree)
        self.links = {path for path, blob in self._tree.items() if blob.mode == "120000"}

    def fingerprint(self, path: str) -> str | None:
        if path not in self._tree:
            return None
        data = self.read(path)
        return LINK + os.fsdecode(data) if self._tree[path].mode == "120000" else content_hash(data)

    def read(self, path: str) -> bytes:
        return self._history.read(self._tree[path].id)

    def header(self, path: str) -> SubjectHeader:
        return _read_header(self.read, path)

    def is_executable(self, path: str) -> bool:
        return self._tree[path].mode == "100755"


def _fingerprint(worktree: Worktree, path: str) -> str | None:
    file = f"{worktree.root}/{path}"
    mode = os.lstat(file).st_mode
    if stat.S_ISLNK(mode):
        return LINK + os.readlink(file).replace(os.sep, "/")
    return file_hash(file) if stat.S_ISREG(mode) else None


def _read(worktree: Worktree, path: str) -> bytes:
    return read_bytes(f"{worktree.root}/{path}", limits.EDIT_BYTES)


def _read_header(read: Callable[[str], bytes], path: str) -> SubjectHeader:
    from apex_refinery.common import frontmatter
    from apex_refinery.common.redaction import redact

    is_yaml = path.endswith((".yaml", ".yml"))
    try:
        text = decode(read(path))
        fields = yaml_io.load(text) if is_yaml else frontmatter.metadata(text)
    except (OSError, Unreadable):
        return SubjectHeader()

    def first(*keys: str) -> str:
        values = (fields.get(key) for key in keys) if isinstance(fields, dict) else ()
        found = next((str(value) for value in values if isinstance(value, str | int)), "")
        return one_line(redact(found), _DESCRIPTION_WIDTH)

    if is_yaml:
        purpose = first("purpose", "description")
        return SubjectHeader(first("id"), first("title", "name"), purpose, first("playbook"))
    return SubjectHeader(first("name"), "", first("description"))
