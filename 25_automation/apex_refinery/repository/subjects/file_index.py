"""The files of a working tree or a commit, sorted out for finding subjects."""

import os
import posixpath
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property

from apex_refinery.common import layout, limits
from apex_refinery.common.files import content_hash
from apex_refinery.common.globs import glob_matcher
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.subjects.sources import LINK, FileSource
from apex_refinery.repository.subjects.subject import counts_in_digest, identity


class FileIndex:
    def __init__(self, repository: Repository, source: FileSource) -> None:
        self.repository, self.source = repository, source
        self.excludes = glob_matcher(repository.settings.skills.exclude)

    def lists(self, path: str) -> bool:
        return path in self._listed

    def has(self, path: str) -> bool:
        """Whether the file is listed and has not been deleted."""
        return path in self._listed and self.source.fingerprint(path) is not None

    def follow(self, path: str) -> str | None:
        """Where a symbolic link leads inside the repository. Reads no link that git does not list."""
        for _ in range(limits.SYMLINK_HOPS + 1):
            fingerprint = self.source.fingerprint(path)
            if fingerprint is None or not fingerprint.startswith(LINK):
                return path
            path = posixpath.normpath(posixpath.join(posixpath.dirname(path), fingerprint[len(LINK) :]))
            if path.startswith(("/", "../")) or path == "..":
                return None
        return None

    @cached_property
    def _links_by_target(self) -> dict[str | None, list[str]]:
        links: dict[str | None, list[str]] = {}
        for link in self.source.links:
            if (target := self.follow(link)) != link:
                links.setdefault(target, []).append(identity(link))
        return links

    def links_to_outside_skills(self) -> list[str]:
        root = self.repository.root
        loose = (path for path in self.files_by_skill[None] if not self.is_governance(path))
        links = (
            path for path in loose if os.path.islink(root / path) and os.path.isfile(root / path / "SKILL.md")
        )
        return [path for path in links if not (root / path).resolve().is_relative_to(root)]

    def is_governance(self, path: str) -> bool:
        return path.startswith(self._governance)

    @cached_property
    def _governance(self) -> tuple[str, ...]:
        """The places that Apex creates or writes."""
        kinds = self.repository.catalog.values()
        places = [kind.folder for kind in kinds if not kind.optional] + [
            it.registry for it in kinds if it.registry
        ]
        created = (*layout.required_files(), layout.MEMORY, layout.VENDOR, layout.ORIGINALS)
        places += map(self.repository.at, (*created, layout.TRACEABILITY, layout.ADOPTED_VIEWS))
        return (*places, layout.SETTINGS, layout.WORKFLOW, layout.CLAUDE_COMMANDS)

    @cached_property
    def skill_entries(self) -> dict[str, str]:
        """Each skill's SKILL.md, by folder."""
        named = [path for path in self.source.paths if path[-9:].lower() in ("/skill.md", "skill.md")]
        entries: dict[str, str] = {}
        # Copies of a skill that are kept beside the experiments are variants, not skills.
        # Nor are Codex's copies of Apex's commands, which it can only take as skills.
        copies = (f"{self.repository.catalog['experiment'].folder}/", f"{layout.CODEX_SKILLS}/")
        for path in sorted(named, reverse=True):  # So that `SKILL.md` wins over `skill.md`.
            is_copy = path.startswith(copies) and not self._is_linked_to(path)
            fingerprint = None if is_copy else self.source.fingerprint(path)
            if fingerprint is None or (fingerprint.startswith(LINK) and self._is_alias(path)):
                continue
            # A page of documentation can be called skill.md too.
            if path.endswith("SKILL.md") or self._has_skill_header(path):
                entries[path[:-9]] = path
        return dict(reversed(entries.items()))

    def _is_linked_to(self, path: str) -> bool:
        """A copy that a link leads to can be loaded by an agent, and is a skill like any other."""
        return any(it and f"{path}/".startswith(f"{it}/") for it in self._links_by_target)

    def _has_skill_header(self, path: str) -> bool:
        header = self.source.header(path)
        return bool(header.name and header.description)

    def _is_alias(self, link: str) -> bool:
        target = self.follow(link)
        return target is not None and posixpath.basename(target).lower() == "skill.md"

    def skill_folder_of(self, path: str) -> str | None:
        while path:
            path = path.rpartition("/")[0]
            if path in self.skill_entries:
                return path
        return None

    @cached_property
    def files_by_skill(self) -> dict[str | None, list[str]]:
        """Paths by the folder of their innermost skill, and under None those that are in no skill."""
        files: dict[str | None, list[str]] = {folder: [] for folder in (*self.skill_entries, None)}
        owners = dict(files)
        for path in self.source.paths:
            folder = path.rpartition("/")[0]
            owner = owners.get(folder)
            if owner is None:
                owner = owners[folder] = files[self.skill_folder_of(path)]
            owner.append(path)
        if "" in files:  # The whole repository is one skill, but its records are no part of it.
            files[""] = [path for path in files[""] if not self.is_governance(path)]
        return files

    @cached_property
    def _loose_files(self) -> list[str]:
        return sorted([*self.files_by_skill[None], *self.files_by_skill.get("", [])])

    def _loose_files_in(self, folder: str) -> list[str]:
        files = self._loose_files
        return files[bisect_left(files, f"{folder}/") : bisect_left(files, f"{folder}0")]

    @cached_property
    def _listed(self) -> frozenset[str]:
        return frozenset(self.source.paths)

    @cached_property
    def _recorded_files(self) -> set[str]:
        changes = self.repository.records.changes.values()
        return {it.path for change in changes for it in change.accepts if it.kind == "file"}

    @cached_property
    def named_files(self) -> list[str]:
        """Single instruction files: those that the settings include, and those once recorded by name."""
        recorded, globs = self._recorded_files, self.repository.settings.skills.include
        if not (recorded or globs):
            return []
        includes = glob_matcher(globs)
        return [
            it
            for it in self._loose_files
            if (includes.match(it) or identity(it) in recorded) and self.has(it)
        ]

    def hashes(self, prefix: str, files: list[str]) -> dict[str, str]:
        """What a digest covers of `files`, by their names below `prefix`."""
        hashes, start, fingerprint_of = {}, len(prefix), self.source.fingerprint
        for file in files:
            name = file[start:]
            if counts_in_digest(name) and (fingerprint := fingerprint_of(file)):
                hashes[name] = fingerprint
                if fingerprint.startswith(LINK):
                    hashes.update(self._link_hashes(name, file, fingerprint))
        return hashes

    def _link_hashes(self, name: str, link: str, fingerprint: str) -> Iterator[tuple[str, str]]:
        """A link counts as its text, and as the shared files that it brings in from outside any skill."""
        yield name, content_hash(fingerprint.encode(errors="surrogateescape"))
        target = self.follow(link)
        if target is None or target == "." or link.startswith(f"{target}/"):
            return
        for file in [target] if self.lists(target) else self._loose_files_in(target):
            shared = counts_in_digest(file) and not self.is_governance(file)
            if shared and (found := self.source.fingerprint(file)):
                yield f"{name}/{file[len(target) + 1 :]}", found
