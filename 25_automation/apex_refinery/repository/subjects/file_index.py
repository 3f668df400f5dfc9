"""The files of a working tree or a commit, sorted out for finding subjects."""

import os
import posixpath
from bisect import bisect_left
from collections.abc import Collection, Iterator
from functools import cached_property

from apex_refinery.common import layout, limits
from apex_refinery.common.agent_table import AGENTS
from apex_refinery.common.files import content_hash
from apex_refinery.common.globs import glob_matcher
from apex_refinery.repository.catalog import RECORD_KINDS
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.subjects.sources import LINK, FileSource
from apex_refinery.repository.subjects.subject import counts_in_digest, identity


class FileIndex:
    def __init__(self, repository: Repository, source: FileSource) -> None:
        self.repository, self.source = repository, source
        self.excludes = glob_matcher(repository.settings.skills.exclude)

    @cached_property
    def _listed(self) -> frozenset[str]:
        return frozenset(self.source.paths)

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

    def aliases(self, path: str, without: Collection[str] = ()) -> dict[str, str]:
        """Its other paths, by the tracked symbolic link that leads to it or to a folder above it."""
        found: dict[str, str] = {}
        pending = [path] if self._links_by_target else []
        while pending:
            place = head = pending.pop()
            while head != ".":
                rest = place[len(head) :]
                for link in self._links_by_target.get(head, ()):
                    if link not in found and link not in without:
                        found[link] = link + rest
                        pending.append(link + rest)
                head = posixpath.dirname(head) or "."
        return found

    def links_to_outside_skills(self) -> list[str]:
        root = self.repository.root
        loose = (path for path in self.files_by_skill[None] if not self.is_governance(path))
        links = (it for it in loose if os.path.islink(root / it) and os.path.isfile(root / it / "SKILL.md"))
        return [path for path in links if not (root / path).resolve().is_relative_to(root)]

    def is_governance(self, path: str) -> bool:
        return path.startswith(self._governance)

    def is_written_by_apex(self, path: str) -> bool:
        """A record, a view, or one of Apex's own copies. Not a user's file that lies among them."""
        if not self.is_governance(path):
            return False
        records = (self.repository.catalog[kind] for kind in RECORD_KINDS)
        return path.startswith(self._created) or any(it.matcher().match(path) for it in records)

    @cached_property
    def _governance(self) -> tuple[str, ...]:
        """The places that Apex creates or writes."""
        return (
            *(kind.folder for kind in self.repository.catalog.values() if not kind.optional),
            *self._created,
        )

    @cached_property
    def _created(self) -> tuple[str, ...]:
        places = [kind.registry for kind in self.repository.catalog.values() if kind.registry]
        places += [agent.command_copies for agent in AGENTS.values() if agent.command_copies]
        created = (*layout.required_files(), layout.MEMORY, layout.VENDOR, layout.ORIGINALS)
        places += map(self.repository.at, (*created, layout.TRACEABILITY, layout.ADOPTED_VIEWS))
        return (*places, layout.SETTINGS, layout.WORKFLOW)

    @cached_property
    def skill_entries(self) -> dict[str, str]:
        """Each skill's SKILL.md, by folder."""
        named = [path for path in self.source.paths if path[-9:].lower() in ("/skill.md", "skill.md")]
        entries: dict[str, str] = {}
        # Copies of a skill that are kept beside the experiments are variants, not skills.
        # Nor are the files that `apex install` writes.
        installed = (f"{agent.apex_skills}/" for agent in AGENTS.values() if agent.apex_skills)
        copies = (f"{self.repository.catalog['experiment'].folder}/", *installed)
        for path in sorted(named, reverse=True):  # So that `SKILL.md` wins over `skill.md`.
            is_copy = path.startswith(copies) and not self._is_linked_to(path)
            if not is_copy and self._is_skill_file(path):
                entries[path[:-9]] = path
        return dict(reversed(entries.items()))

    def _is_linked_to(self, path: str) -> bool:
        """A copy that a link leads to can be loaded by an agent, and is a skill like any other."""
        return any(it and f"{path}/".startswith(f"{it}/") for it in self._links_by_target)

    def _is_skill_file(self, path: str) -> bool:
        """Not a link to another skill's file, nor a page of documentation that is called skill.md."""
        fingerprint = self.source.fingerprint(path)
        if fingerprint is None:
            return False
        if fingerprint.startswith(LINK) and posixpath.basename(self.follow(path) or "").lower() == "skill.md":
            return False
        return path.endswith("SKILL.md") or bool(
            (header := self.source.header(path)).name and header.description
        )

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
