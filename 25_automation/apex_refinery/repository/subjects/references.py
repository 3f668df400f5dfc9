"""The files of the repository that one file sends an agent to."""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from apex_refinery.common import limits
from apex_refinery.common.errors import Unreadable
from apex_refinery.repository import cache
from apex_refinery.repository.subjects import mentions
from apex_refinery.repository.subjects.edits import as_text
from apex_refinery.repository.subjects.file_index import FileIndex
from apex_refinery.repository.subjects.mentions import DATA, PROSE, SCRIPTS, How, Mention
from apex_refinery.repository.subjects.sources import LINK
from apex_refinery.repository.subjects.subject import identity

_APPLICATION = re.compile(r"(?:\A|/)(?:src|app|apps|pkg|cmd|internal|packages|tests?)/|\Alib/")
# Every project has these, so a skill that names one means that of the project it is used in.
_PROJECT_PAGE = re.compile(
    r"(?i)(?:readme|change(?:log|s)|contributing|licen[cs]e|security|claude|agents|gemini|todo)(?:\.\w+)?\Z"
)
_MODULE_ENDINGS = (".js", ".mjs", ".cjs", ".ts", "/index.js", "/index.ts")


def is_project_page(name: str) -> bool:
    return bool(_PROJECT_PAGE.match(name))


class References:
    def __init__(self, index: FileIndex, deleted: Iterable[str]) -> None:
        """The `deleted` files count as present, so that what led to one still does."""
        self._index = index
        self._listed = {*index.source.paths, *deleted}
        self.paths = sorted(self._listed)
        # On macOS and Windows a path finds its file in any letter case.
        self._folded = {identity(path).casefold(): path for path in self.paths}
        names = {name for path in self._folded for name in path.split("/")}
        self._names = names | {name.rpartition(".")[0] for name in names}
        self._known: dict[str, list[Mention]] = cache.load(index.repository.worktree, "mentions", None) or {}
        self._first_links: dict[str, str | None] = {}
        self._used: dict[str, list[Mention]] = {}

    def save(self) -> None:
        if self._used.keys() - self._known.keys():
            cache.save(self._index.repository.worktree, "mentions", None, self._used)

    def read(self, path: str) -> bytes:
        """Nothing for a file that is gone, or cannot be read."""
        real = self._index.follow(path)
        with suppress(OSError, Unreadable):
            if real and self._index.has(real):
                return self._index.source.read(real)
        return b""

    def below(self, folder: str) -> list[str]:
        if folder in ("", "."):
            return self.paths
        return self.paths[bisect_left(self.paths, f"{folder}/") : bisect_left(self.paths, f"{folder}0")]

    def at(self, place: str) -> list[str]:
        """The file at `place`, or those below it, with the symbolic links on the way."""
        real, links = self.resolved(place)
        return [*links, *([real] if real in self._listed else self.below(real))]

    def resolved(self, place: str) -> tuple[str, list[str]]:
        """Where a path leads, and the symbolic links that it passes."""
        links: list[str] = []
        place = posixpath.normpath(place)
        while len(links) <= limits.SYMLINK_HOPS and (link := self._first_link(place)):
            target = str(self._index.source.fingerprint(link))[len(LINK) :]
            place = posixpath.normpath(posixpath.join(posixpath.dirname(link), target) + place[len(link) :])
            links.append(link)
        return place, links

    def _first_link(self, place: str) -> str | None:
        """Remembered by folder too, since most paths share theirs."""
        if place not in self._first_links:
            if place in self._listed:
                fingerprint = self._index.lists(place) and self._index.source.fingerprint(place)
                found = place if str(fingerprint).startswith(LINK) else None
            else:
                folder = place.rpartition("/")[0]
                found = self._first_link(folder) if folder else None
            self._first_links[place] = found
        return self._first_links[place]

    def of_file(self, path: str, skill: str | None, plugin: str | None) -> Iterator[str]:
        """`skill` and `plugin` are the folders that hold the file."""
        # A plugin's skill is installed without the rest of the repository.
        root = None if plugin and skill else ""
        bases = [it for it in (posixpath.dirname(path), skill, plugin, root) if it is not None]
        return self.of_mentions(self._mentions(path), path, list(dict.fromkeys(bases)), plugin or "")

    def of_mentions(
        self, found: Iterable[Mention], origin: str, bases: Sequence[str], home: str
    ) -> Iterator[str]:
        """Each path is tried from each of `bases`. Below `home`, if it is a plugin, all code ships."""
        for written, how in found:
            if identity(written.rstrip("/").rpartition("/")[2]).casefold() not in self._names:
                continue
            is_generic = how != "anchored" and is_project_page(written.removeprefix("./"))
            for base in bases[:1] if is_generic else bases:
                real, links = self.resolved(posixpath.join(base, written))
                files = self._files_named(real, written, how, origin)
                if loaded := [it for it in files if _is_loaded(it, written, how, origin, home)]:
                    yield from (*links, *loaded)

    def _files_named(self, place: str, written: str, how: How, origin: str) -> list[str]:
        if file := place if place in self._listed else self._folded.get(identity(place).casefold()):
            return [file]
        if how == "code":
            return [place + it for it in _MODULE_ENDINGS if place + it in self._listed]
        is_meant = how in ("link", "anchored") or (how == "read" and written.endswith("/"))
        if not is_meant or place == "." or origin.startswith(f"{place}/"):
            return []
        return [it for it in self.below(place) if how == "anchored" or it.lower().endswith(PROSE)]

    def _mentions(self, path: str) -> list[Mention]:
        name, fingerprint = posixpath.basename(path).lower(), self._index.source.fingerprint(path)
        is_prose = name.endswith((*PROSE, ".yaml", ".yml"))
        is_code = name.endswith((*SCRIPTS, "hooks.json", "mcp.json", "lsp.json", "monitors.json"))
        if not fingerprint or fingerprint.startswith(LINK) or not (is_prose or is_code or "." not in name):
            return []
        key = f"{is_prose:d}{fingerprint}"
        found = self._used.get(key, self._known.get(key))
        if found is None:
            text = as_text(self.read(path))[0] or ""
            found = mentions.in_prose(text) if is_prose else mentions.in_code(text)
        self._used[key] = found
        return found


def _is_loaded(path: str, written: str, how: How, origin: str, home: str) -> bool:
    """Whether naming the file in this way makes it instructions or a tool, not a thing to work on."""
    if how in ("anchored", "run"):
        return True
    is_prose, is_beside = path.lower().endswith(PROSE), posixpath.dirname(path) == posixpath.dirname(origin)
    is_in_plugin = home and path.startswith(f"{home}/")
    if not (is_prose or is_in_plugin) and _APPLICATION.search(path):
        return False
    if how == "link":
        return True
    if is_project_page(written):
        return False
    is_specific = "/" in written or is_beside
    if how == "code":
        return is_specific and (written.startswith("../") or not path.endswith(DATA) or bool(is_in_plugin))
    if is_prose:
        return is_specific or how == "read"
    is_case_file = "/evals/" in f"/{path}" or path.endswith("tests/routing.json")
    is_script = path.endswith(SCRIPTS) and "/scripts/" in f"/{path}"
    return how == "read" and is_specific and (is_script or path.endswith(DATA)) and not is_case_file
