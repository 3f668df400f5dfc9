"""Finding the skills at or below the paths that a user names. Each is counted once."""

import os
import posixpath
import stat
from collections import deque
from collections.abc import Iterable, Iterator

from apex_refinery.agents.interface import AGENTS
from apex_refinery.checks.lint import config, folders, rules, suppressions
from apex_refinery.checks.lint.config import LintConfig
from apex_refinery.checks.lint.folders import ENTRY, NEVER_ENTERED, IgnoredPaths
from apex_refinery.common import frontmatter, layout
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.findings import Finding
from apex_refinery.common.paths import ancestors, prefix_of, real_path, relative
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import read_text
from apex_refinery.repository.subjects.kinds import KINDS, SubjectKind, kind_of_entry
from apex_refinery.repository.subjects.skill_kinds import SKILL_FOLDER

_INSTRUCTION_SUFFIXES = (".md", ".mdc", ".mdx", ".markdown", ".txt", ".prompt")


class LintTarget(Struct):
    """One subject, of any kind."""

    entry: str
    linter: str
    real_prefix: str
    config: LintConfig


class SearchFolder(Struct):
    path: str
    real: str
    config: LintConfig


def entry_for(file: str) -> str | None:
    """The entry file of the subject that a named file is, or is part of."""
    entries = (KINDS[name].entry_of(file) for name in reversed(list(KINDS)))
    return next(filter(None, entries), file if file.lower().endswith(_INSTRUCTION_SUFFIXES) else None)


def linked_skill_file(path: str) -> Iterator[Finding]:
    """Nothing is wrong in the folder of an agent that follows such links."""
    rule = rules.LINKED_SKILL_FILE
    following = (it for it in AGENTS.values() if it.lint_profile.levels.get(rule.name) == "off")
    if not any(f"/{it.project_folder}/" in real_path(posixpath.dirname(path) or ".") for it in following):
        yield rule.at(path, "It is a symbolic link, and Codex skips such a skill.", 1)


def _is_entry(file: str) -> bool:
    return kind_of_entry(file).entry_of(file) == file


class SkillSearch:
    """Stops at each skill's folder, which a parallel worker lists later."""

    def __init__(self, ignored: IgnoredPaths, profile: str | None) -> None:
        self.problems: list[Finding] = []
        self.excluded = 0
        self._ignored, self._profile = ignored, profile
        self._entry_suffixes = tuple(suffix for kind in KINDS.values() for suffix in kind.entry_suffixes)
        self._seen: set[str] = set()
        self._configs: dict[str, LintConfig] = {}
        self._found: list[LintTarget] = []
        self._pending: deque[SearchFolder] = deque()
        # Links wait until the real folders are done, so that a skill is reported where it really is.
        self._links: deque[tuple[str, LintConfig]] = deque()

    def under(self, paths: Iterable[str]) -> list[LintTarget]:
        """The skills at or below these folders and entry files, except those found before."""
        for path in paths:
            settings = self._nearest_config(path if os.path.isdir(path) else os.path.dirname(path))
            if os.path.islink(path):
                self._links.append((path, settings))
            else:
                self._take(path, settings)
        while self._pending or self._links:
            if self._pending:
                self._visit(self._pending.popleft())
            else:
                self._follow(*self._links.popleft())
        found, self._found = self._found, []
        return found

    def _nearest_config(self, folder: str) -> LintConfig:
        for above in ancestors(folder or "."):
            if os.path.isfile(path := os.path.join(above, layout.SETTINGS)):
                return self._load(relative(path))
        return LintConfig(os.getcwd()).with_profile(self._profile)

    def _load(self, path: str) -> LintConfig:
        if path not in self._configs:
            self._configs[path] = config.load(path).with_profile(self._profile)
        return self._configs[path]

    def _is_new(self, real: str) -> bool:
        seen = real in self._seen
        self._seen.add(real)
        return not seen

    def _take(self, path: str, settings: LintConfig) -> None:
        if os.path.isdir(path) and not kind_of_entry(path).is_folder:
            self._pending.append(SearchFolder(path, real_path(path), settings))
        elif self._is_new(real_path(path)):
            real_prefix = prefix_of(real_path(posixpath.dirname(path) or "."))
            self._add(path, kind_of_entry(path), real_prefix, settings)

    def _add(self, entry: str, kind: SubjectKind, real_prefix: str, settings: LintConfig) -> None:
        if settings.excludes(entry):
            self.excluded += 1
        else:
            # A search that starts above the working directory may come back down through it.
            entry = relative(entry) if entry.startswith("../") else entry
            self._found.append(LintTarget(entry, kind.linter, real_prefix, settings))

    def _follow(self, link: str, settings: LintConfig) -> None:
        try:
            is_folder = stat.S_ISDIR(os.stat(link).st_mode)
        except OSError as error:
            if _is_entry(link):
                self._take(link, settings)
            elif "skills" in os.path.abspath(link).split(os.sep)[-2:]:
                self.problems.append(folders.unchecked(link, error))
            return
        if link.endswith(f"/{ENTRY}") and real_path(link) in self._seen and not settings.excludes(link):
            # The skill is linted where it really is, which says nothing of this link to it.
            levels = suppressions.levels_for(settings.settings_for(link, ()), [])
            self.problems += suppressions.apply_levels(linked_skill_file(link), levels)
        if not (is_folder and _leads_upward(link)):
            self._take(link, settings)

    def _visit(self, place: SearchFolder) -> None:
        if not self._is_new(place.real):
            return
        try:
            entries = folders.scan(place.path)
        except OSError as error:
            self.problems.append(folders.unchecked(place.path, error))
            return
        prefix, real_prefix = prefix_of(place.path), prefix_of(place.real)
        if layout.SETTINGS in entries:
            place = place.replace(config=self._load(prefix + layout.SETTINGS))
        entry = folders.entry_among(entries)
        if entry and _is_a_skill(prefix + entry):
            self._take_file(entries[entry], place)
            return
        for name in sorted(entries):
            if name not in NEVER_ENTERED and real_prefix + name not in self._ignored:
                self._child(entries[name], place, prefix + name, real_prefix + name)

    def _child(self, entry: os.DirEntry[str], parent: SearchFolder, path: str, real: str) -> None:
        if entry.is_dir(follow_symlinks=False):
            if not _is_certainly_a_skill(path):
                self._pending.append(SearchFolder(path, real, parent.config))
            elif f"{real}/{ENTRY}" not in self._ignored and self._is_new(f"{real}/{ENTRY}"):
                self._add(f"{path}/{ENTRY}", SKILL_FOLDER, f"{real}/", parent.config)
        elif entry.name.endswith(self._entry_suffixes) and _is_entry(path):
            if kind_of_entry(path).is_complete(path, parent.real):
                self._take_file(entry, parent)
        elif entry.is_symlink() and (os.path.isdir(path) or not os.path.exists(path)):
            self._links.append((path, parent.config))

    def _take_file(self, entry: os.DirEntry[str], place: SearchFolder) -> None:
        path = prefix_of(place.path) + entry.name
        if entry.is_symlink():
            self._links.append((path, place.config))
        else:
            self._take(path, place.config)


def _is_certainly_a_skill(folder: str) -> bool:
    """A quick test without a listing. It says no on a case-insensitive file system, such as macOS's."""
    return (
        _is_regular(f"{folder}/{ENTRY}")
        and not os.access(f"{folder}/{layout.SETTINGS}", os.F_OK)
        and not os.access(f"{folder}/skill.md", os.F_OK)
    )


def _is_regular(path: str) -> bool:
    try:
        return stat.S_ISREG(os.lstat(path).st_mode)
    except OSError:
        return False


def _is_a_skill(entry: str) -> bool:
    """A `skill.md` may be a page of documentation, unless it has a description or lies among skills."""
    if entry.endswith(ENTRY):
        return not os.path.isdir(entry)
    if os.path.abspath(entry).split(os.sep)[-3:-2] == ["skills"]:
        return True
    try:
        return {"name", "description"} <= frontmatter.metadata(read_text(entry)).keys()
    except (OSError, Unreadable):
        return False


def _leads_upward(link: str) -> bool:
    """Following a link to a folder above it would search everything else there."""
    return prefix_of(real_path(posixpath.dirname(link) or ".")).startswith(prefix_of(real_path(link)))
